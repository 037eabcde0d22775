treadle_layer(support)
target_link_libraries(treadle_support PUBLIC fmt::fmt-header-only Threads::Threads)
target_compile_definitions(treadle_support PUBLIC TREADLE_VERSION="${PROJECT_VERSION}")
