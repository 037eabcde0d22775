// From MLIR's data structures to ours.
#pragma once

#include <mlir/IR/Block.h>

#include "import/mlir/user_kernels.h"
#include "import/source.h"

namespace treadle {

// `top` holds a module, or functions. Other top-level ops are skipped.
source::Program translate_program(mlir::Block& top, KernelSources& kernels);
source::Attribute translate_attribute(mlir::Attribute attribute);
// Of a stack of calls, the innermost frame that names a file.
Location innermost_location(mlir::Location location);

}  // namespace treadle
