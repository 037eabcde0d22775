add_library(limits MODULE limits.cc)
set_target_properties(limits PROPERTIES CXX_VISIBILITY_PRESET default)
# The freedoms that Treadle's default numerics take too.
target_compile_options(limits PRIVATE -O3 -march=native -mprefer-vector-width=512 -ffp-contract=fast -fno-math-errno
                       -fassociative-math -fno-signed-zeros -fno-trapping-math)

add_executable(gemm_peers EXCLUDE_FROM_ALL gemm_peers.cc)
target_link_libraries(gemm_peers PRIVATE treadle_runtime ${CMAKE_DL_LIBS})
