# cmake -S examples/embedding -B /tmp/embedding -DCMAKE_PREFIX_PATH=PREFIX && cmake --build /tmp/embedding
cmake_minimum_required(VERSION 3.16)
project(treadle_embedding LANGUAGES C CXX)

find_package(treadle 0.1 REQUIRED)

add_executable(from_c from_c.c)
add_executable(from_cpp from_cpp.cc)
target_compile_features(from_cpp PRIVATE cxx_std_17)
target_link_libraries(from_c PRIVATE treadle::treadle)
target_link_libraries(from_cpp PRIVATE treadle::treadle)
