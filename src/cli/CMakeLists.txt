treadle_layer(cli USES diagnose report LINKS -l:libminizip.a -l:libz.a EXCLUDE runner.cc)

# Of the archives, it uses nothing that needs LLVM.
add_executable(treadle_runner runner.cc)
target_link_libraries(treadle_runner PRIVATE treadle_cli)
set_target_properties(treadle_runner PROPERTIES OUTPUT_NAME treadle-run
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python/treadle/bin)
