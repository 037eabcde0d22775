treadle_layer(graph USES support)
