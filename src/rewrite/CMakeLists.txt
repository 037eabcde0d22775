treadle_layer(rewrite USES graph interp)
