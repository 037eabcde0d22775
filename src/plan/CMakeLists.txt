treadle_layer(plan USES graph kernel)
# libstdc++ 12 calls a deprecated function of its own in std::stable_sort.
target_compile_options(treadle_plan PRIVATE -Wno-deprecated-declarations)
