treadle_layer(plan USES graph kernel)
target_compile_options(treadle_plan PRIVATE -Wno-deprecated-declarations)
