// Finds the code that Enzyme-JAX's kernel calls refer to.
#pragma once

#include <mlir/IR/Operation.h>

#include "import/source.h"

namespace treadle {

class KernelSources {
 public:
  // Takes each enzymexla_tt_ext.module out of the text and leaves blanks, since MLIR has no parser for Triton's ops.
  explicit KernelSources(std::string& text);

  // For a call of a kernel, the attributes "source" and "name" (support/user_kernel.h). None for any other op.
  source::Attribute::Dictionary describe(mlir::Operation& op, const Location& location);

 private:
  std::map<std::string, source::Attribute, std::less<>> triton_modules_;
};

}  // namespace treadle
