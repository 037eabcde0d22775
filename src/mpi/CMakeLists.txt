set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI COMPONENTS CXX)
if(NOT MPI_FOUND)
  message(STATUS "Without MPI, Treadle will run in one process only")
  return()
endif()

add_library(treadle_mpi MODULE module.cc)
target_include_directories(treadle_mpi PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(treadle_mpi PRIVATE MPI::MPI_CXX)
set_target_properties(treadle_mpi PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python/treadle
                      INSTALL_RPATH_USE_LINK_PATH ON)
add_dependencies(treadle_package treadle_mpi)
