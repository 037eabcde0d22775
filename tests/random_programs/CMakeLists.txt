if(NOT TARGET treadle_compiler)
  return()
endif()
treadle_tests(random_programs compiler interp)
