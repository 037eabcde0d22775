treadle_tests(kernel compiler interp)
target_compile_options(kernel_test PRIVATE -O1)  # It checks millions of values.
