treadle_layer(lower USES plan runtime triton)
