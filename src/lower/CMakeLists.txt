treadle_layer(lower USES plan runtime triton)
# libstdc++ 12 calls a deprecated function of its own in std::stable_sort.
target_compile_options(treadle_lower PRIVATE -Wno-deprecated-declarations)
