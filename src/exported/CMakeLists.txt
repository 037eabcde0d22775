# What an exported library needs besides its program and the system's shared libraries, as one object.
add_library(treadle_exported OBJECT entry.cc)
target_link_libraries(treadle_exported PRIVATE treadle_runtime)

set(folder ${PROJECT_BINARY_DIR}/python/treadle)
set(object ${folder}/treadle-export-${CMAKE_SYSTEM_PROCESSOR}.o)
set(inputs $<TARGET_OBJECTS:treadle_exported> $<TARGET_FILE:treadle_runtime> $<TARGET_FILE:treadle_support>)
file(MAKE_DIRECTORY ${folder})
add_custom_command(OUTPUT ${object} DEPENDS treadle_exported treadle_runtime treadle_support ${inputs} VERBATIM
                   COMMAND ${CMAKE_CXX_COMPILER} --target=${CMAKE_SYSTEM_PROCESSOR}-linux-gnu -fuse-ld=lld-22 -r -nostdlib
                   -u treadle_exported_call -u treadle_exported_error -u __wrap___cxa_atexit
                   -o ${object} ${inputs} -lc_nonshared -lgcc)
add_custom_target(treadle_export_object ALL DEPENDS ${object})
