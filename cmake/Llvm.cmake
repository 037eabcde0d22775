# LLVM and MLIR 22 as static archives. They are named by path because Debian's imported CMake targets link the
# shared libLLVM, and with it z3, libedit and libxml2.
set(TREADLE_LLVM_ROOT /usr/lib/llvm-22 CACHE PATH "Where LLVM and MLIR 22 are installed")
if(NOT EXISTS ${TREADLE_LLVM_ROOT}/lib/libLLVMCore.a OR NOT EXISTS ${TREADLE_LLVM_ROOT}/lib/libMLIRIR.a)
  message(FATAL_ERROR "No static LLVM and MLIR 22 in ${TREADLE_LLVM_ROOT}. Run `make setup`, or set TREADLE_LLVM_ROOT.")
endif()

file(GLOB llvm_archives ${TREADLE_LLVM_ROOT}/lib/libLLVM*.a)
add_library(treadle_llvm INTERFACE)
target_include_directories(treadle_llvm SYSTEM INTERFACE ${TREADLE_LLVM_ROOT}/include)
target_link_libraries(treadle_llvm INTERFACE ${llvm_archives} -l:libz.a -l:libzstd.a ${CMAKE_DL_LIBS})

# The archives of the named MLIR libraries, in `result`.
function(treadle_mlir_archives result)
  list(TRANSFORM ARGN REPLACE "(.+)" "${TREADLE_LLVM_ROOT}/lib/libMLIR\\1.a")
  set(${result} ${ARGN} PARENT_SCOPE)
endfunction()
