# LLVM, MLIR and lld 22 as static archives. They are named by path because Debian's imported CMake targets link the
# shared libLLVM, and with it z3, libedit and libxml2.
set(TREADLE_LLVM_ROOT /usr/lib/llvm-22 CACHE PATH "Where LLVM and MLIR 22 are installed")
foreach(archive libLLVMCore.a libMLIRIR.a liblldELF.a)
  if(NOT EXISTS ${TREADLE_LLVM_ROOT}/lib/${archive})
    message(FATAL_ERROR "No ${archive} in ${TREADLE_LLVM_ROOT}/lib. Run `make setup`, or set TREADLE_LLVM_ROOT.")
  endif()
endforeach()

file(GLOB llvm_archives ${TREADLE_LLVM_ROOT}/lib/libLLVM*.a)
add_library(treadle_llvm INTERFACE)
target_include_directories(treadle_llvm SYSTEM INTERFACE ${TREADLE_LLVM_ROOT}/include)
target_link_libraries(treadle_llvm INTERFACE ${llvm_archives} -l:libz.a -l:libzstd.a ${CMAKE_DL_LIBS})

# src/codegen/lld.cc says why these are wrapped.
add_library(treadle_lld INTERFACE)
target_link_libraries(treadle_lld INTERFACE ${TREADLE_LLVM_ROOT}/lib/liblldELF.a ${TREADLE_LLVM_ROOT}/lib/liblldCommon.a
                      treadle_llvm -Wl,--wrap=_ZN4llvm2cl25ResetAllOptionOccurrencesEv
                      -Wl,--wrap=_ZN4llvm3sys18RemoveFileOnSignalENS_9StringRefEPNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE)

# The archives of the named MLIR libraries, in `result`.
function(treadle_mlir_archives result)
  list(TRANSFORM ARGN REPLACE "(.+)" "${TREADLE_LLVM_ROOT}/lib/libMLIR\\1.a")
  set(${result} ${ARGN} PARENT_SCOPE)
endfunction()
