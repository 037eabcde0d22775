treadle_layer(pjrt USES compiler report diagnose runtime)
