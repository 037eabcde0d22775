treadle_tests(rewrite rewrite interp)
