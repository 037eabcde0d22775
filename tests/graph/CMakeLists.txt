treadle_tests(graph graph)
