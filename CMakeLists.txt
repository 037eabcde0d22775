cmake_minimum_required(VERSION 3.25)

# Not from $CXX, which Python's build tools set to the compiler that built Python.
if(NOT CMAKE_CXX_COMPILER)
  find_program(CMAKE_C_COMPILER clang-22)
  find_program(CMAKE_CXX_COMPILER clang++-22)
  if(NOT CMAKE_CXX_COMPILER)
    message(FATAL_ERROR "Treadle builds with clang++-22. Run `make setup`, which installs it or lists what to install.")
  endif()
endif()
project(treadle VERSION 0.1.0 LANGUAGES C CXX)

option(TREADLE_TESTS "Build the C++ tests and benchmarks" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2" CACHE STRING "" FORCE)
add_compile_options(-Wall -Wextra -Werror -Wno-missing-field-initializers -Wno-sign-compare -ffunction-sections
                    -fdata-sections -ffp-contract=off)
add_link_options(-fuse-ld=lld-22 -Wl,--gc-sections)

include(cmake/Sanitizers.cmake)
include(cmake/Layers.cmake)

# For another architecture, only what its exported libraries need.
if(CMAKE_CROSSCOMPILING)
  foreach(layer support runtime exported)
    add_subdirectory(src/${layer})
  endforeach()
  return()
endif()

include(cmake/Llvm.cmake)

# A folder may use only the folders that its own CMakeLists.txt names.
foreach(layer support index graph kernel triton runtime interp import rewrite shard plan lower codegen compiler diagnose
              report pjrt cli exported library mpi)
  add_subdirectory(src/${layer})
endforeach()
include(cmake/Install.cmake)

if(TREADLE_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(benchmarks)
endif()
