file(GLOB mlir_archives ${TREADLE_LLVM_ROOT}/lib/libMLIR*.a)
treadle_layer(import USES graph LINKS ${mlir_archives} treadle_llvm
              PRECOMPILE <mlir/IR/Builders.h> <mlir/IR/DialectImplementation.h> <mlir/IR/DialectResourceBlobManager.h>)
# treadle-run uses this, and MLIR's headers would link MLIR into it.
set_source_files_properties(number_text.cc PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
