# The Python package. The build tree holds a working copy of it: put build/python on PYTHONPATH.
set(staging ${PROJECT_BINARY_DIR}/python)

add_library(treadle SHARED c_api.cc exports.cc)
target_include_directories(treadle PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(treadle PRIVATE treadle_pjrt treadle_cli)
target_link_options(treadle PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,defs
                    LINKER:-z,pack-relative-relocs LINKER:-z,nodelete LINKER:--wrap=__cxa_atexit)
set_target_properties(treadle PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${staging}/treadle
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# What an exported library needs besides its program and the system's shared libraries, as one object.
set(export_object ${staging}/treadle/treadle-export-x86_64.o)
add_library(treadle_exported_program OBJECT exported_program.cc)
target_link_libraries(treadle_exported_program PRIVATE treadle_runtime)
set(export_inputs $<TARGET_OBJECTS:treadle_exported_program> $<TARGET_FILE:treadle_runtime>
    $<TARGET_FILE:treadle_support>)
add_custom_command(OUTPUT ${export_object} DEPENDS treadle_exported_program treadle_runtime treadle_support
                   ${export_inputs} VERBATIM
                   COMMAND ${CMAKE_CXX_COMPILER} -r -nostdlib -fuse-ld=lld-22 -o ${export_object}
                   -u treadle_exported_call -u treadle_exported_error -u __wrap___cxa_atexit ${export_inputs}
                   -lc_nonshared -lgcc)

add_executable(treadle_command launcher.cc)
target_link_libraries(treadle_command PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(treadle_command PROPERTIES OUTPUT_NAME treadle RUNTIME_OUTPUT_DIRECTORY ${staging}/treadle/bin)

file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/python ${PROJECT_SOURCE_DIR}/python/*.py
     ${PROJECT_SOURCE_DIR}/python/*.cuh)
foreach(module IN LISTS modules)
  add_custom_command(OUTPUT ${staging}/${module} DEPENDS ${PROJECT_SOURCE_DIR}/python/${module}
                     COMMAND ${CMAKE_COMMAND} -E copy ${PROJECT_SOURCE_DIR}/python/${module} ${staging}/${module})
endforeach()
list(TRANSFORM modules PREPEND ${staging}/)
add_custom_target(treadle_package ALL DEPENDS treadle treadle_command treadle_runner ${export_object} ${modules})
