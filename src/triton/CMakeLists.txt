treadle_layer(triton USES kernel)
