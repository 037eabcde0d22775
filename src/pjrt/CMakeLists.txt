if(TARGET treadle_compiler)
  treadle_layer(pjrt USES compiler runtime)
endif()
