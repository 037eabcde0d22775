treadle_layer(runtime USES support LINKS ${CMAKE_DL_LIBS} -l:libz.a)
# Wide vectors pass by value only between functions that are always inlined (simd.h).
target_compile_options(treadle_runtime PRIVATE -Wno-psabi)
