treadle_layer(pjrt USES compiler runtime)
