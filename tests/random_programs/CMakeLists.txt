treadle_tests(random_programs compiler interp)
