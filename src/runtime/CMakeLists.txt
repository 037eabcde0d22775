treadle_layer(runtime USES support LINKS ${CMAKE_DL_LIBS})
