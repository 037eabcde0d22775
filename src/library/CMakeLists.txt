# The Python package. The build tree holds a working copy of it: put build/python on PYTHONPATH.
set(staging ${PROJECT_BINARY_DIR}/python)

add_library(treadle SHARED c_api.cc exports.cc)
target_include_directories(treadle PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(treadle PRIVATE treadle_pjrt treadle_cli)
target_link_options(treadle PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,defs
                    LINKER:-z,pack-relative-relocs LINKER:-z,nodelete LINKER:--wrap=__cxa_atexit)
set_target_properties(treadle PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${staging}/treadle
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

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
add_custom_target(treadle_package ALL DEPENDS treadle treadle_command treadle_runner treadle_export_object ${modules})
