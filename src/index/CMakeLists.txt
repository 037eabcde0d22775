treadle_layer(index USES support)
