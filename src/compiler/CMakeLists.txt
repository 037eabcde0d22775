treadle_layer(compiler USES import interp rewrite lower codegen)
