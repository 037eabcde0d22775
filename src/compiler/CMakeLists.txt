if(TARGET treadle_import)
  treadle_layer(compiler USES import interp rewrite)
endif()
