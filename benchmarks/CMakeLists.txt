add_library(limits MODULE limits.cc)
set_target_properties(limits PROPERTIES CXX_VISIBILITY_PRESET default)
# The freedoms that Treadle's default numerics take too.
target_compile_options(limits PRIVATE -O3 -march=native -mprefer-vector-width=512 -ffp-contract=fast -fno-math-errno
                       -fassociative-math -fno-signed-zeros -fno-trapping-math)
