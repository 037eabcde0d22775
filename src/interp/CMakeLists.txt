treadle_layer(interp USES graph runtime)
