treadle_layer(lower USES plan runtime)
target_compile_options(treadle_lower PRIVATE -Wno-deprecated-declarations)
