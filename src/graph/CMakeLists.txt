treadle_layer(graph USES index)
