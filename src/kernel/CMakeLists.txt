treadle_layer(kernel USES index)
