treadle_layer(cli USES diagnose report LINKS -l:libminizip.a -l:libz.a EXCLUDE runner.cc)

# It takes the archives without their own dependencies, so the link fails if what it uses of them needs LLVM.
add_executable(treadle_runner runner.cc)
foreach(layer cli compiler import graph)
  target_link_libraries(treadle_runner PRIVATE $<TARGET_FILE:treadle_${layer}>)
endforeach()
target_link_libraries(treadle_runner PRIVATE treadle_runtime -l:libminizip.a -l:libz.a)
set_target_properties(treadle_runner PROPERTIES OUTPUT_NAME treadle-run
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python/treadle/bin)
