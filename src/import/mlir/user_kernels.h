// Finds the code that Enzyme-JAX's kernel calls refer to.
#pragma once

#include <llvm/ADT/DenseSet.h>
#include <mlir/IR/Operation.h>

#include "import/source.h"

namespace treadle {

class KernelSources {
 public:
  // Takes each enzymexla_tt_ext.module out of the text and leaves blanks, since MLIR has no parser for Triton's ops.
  explicit KernelSources(std::string& text);

  // Finds the calls of kernels and host functions in a module, and turns what they need into LLVM bitcode.
  void collect(mlir::Block& module);
  // Whether the op is a function that they need, and so no part of the program's graph.
  bool has_taken(mlir::Operation& op) const { return taken_.contains(&op); }
  // For a call of a kernel, the attributes "source" and "name" (support/user_kernel.h). None for any other op.
  source::Attribute::Dictionary code_of(mlir::Operation& op, const Location& location);

 private:
  std::map<std::string, source::Attribute, std::less<>> triton_modules_, bitcode_;
  llvm::DenseSet<mlir::Operation*> taken_;
};

}  // namespace treadle
