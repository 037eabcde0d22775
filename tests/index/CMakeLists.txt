treadle_tests(index index)
