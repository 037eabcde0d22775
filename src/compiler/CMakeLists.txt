treadle_layer(compiler USES import interp rewrite shard lower codegen)
# Stored machine code is valid only for the build that made it.
target_link_options(treadle_compiler INTERFACE LINKER:--build-id)
