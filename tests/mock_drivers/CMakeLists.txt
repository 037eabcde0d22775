# Stand-ins for the vendors' libraries, under their names.
add_library(mock_gpus OBJECT mock_gpus.cc)
add_library(mock_cuda SHARED cuda.cc $<TARGET_OBJECTS:mock_gpus>)
add_library(mock_hip SHARED hip.cc $<TARGET_OBJECTS:mock_gpus>)
set_target_properties(mock_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
set_target_properties(mock_hip PROPERTIES OUTPUT_NAME amdhip64 SOVERSION 7)
set_target_properties(mock_gpus mock_cuda mock_hip PROPERTIES COMPILE_FLAGS -O0)
