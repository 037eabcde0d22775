treadle_layer(report USES compiler)
