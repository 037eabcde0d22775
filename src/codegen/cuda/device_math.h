// Our own stand-in for the vendors' device libraries.
#pragma once

#include <llvm/IR/Module.h>

#include "kernel/ir.h"

namespace treadle::cuda {

// LLVM IR for the functions of libdevice that are not from floats to a float.
extern const std::string_view kIntegerLibrary;

// Turns calls of `__nv_*`, `__ocml_*`, C's math functions and LLVM's intrinsics for those into calls of ours, from
// kernel/math. They are to be inlined, except that on a CPU a long one has vector forms for the vectoriser to call.
void define_math(llvm::Module& module, const kernel::Machine& machine);

}  // namespace treadle::cuda
