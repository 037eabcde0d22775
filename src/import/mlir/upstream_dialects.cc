#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

#include "import/mlir/dialects.h"

namespace treadle {

void add_upstream_dialects(mlir::DialectRegistry& registry) {
  // Reactant's exports keep declarations of the llvm dialect.
  registry.insert<mlir::func::FuncDialect, mlir::LLVM::LLVMDialect>();
}

}  // namespace treadle
