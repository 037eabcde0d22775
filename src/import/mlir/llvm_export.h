// From a kernel or a host function in MLIR's upstream dialects to LLVM bitcode.
#pragma once

#include <mlir/IR/Operation.h>

#include "support/error.h"

namespace treadle {

// Of the functions and globals in `symbols`, which are left as they are. Throws InvalidInput, naming `kernel`.
std::string export_to_llvm(llvm::ArrayRef<mlir::Operation*> symbols, std::string_view kernel, const Location& call);

}  // namespace treadle
