treadle_layer(plan USES graph kernel)
