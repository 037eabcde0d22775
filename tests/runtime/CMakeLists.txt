treadle_tests(runtime runtime)
