// Reading, verifying and linking users' LLVM modules. Nothing that they say about a target is kept.
#pragma once

#include <llvm/IR/Module.h>

#include "kernel/ir.h"
#include "support/user_kernel.h"

namespace treadle::cuda {

// Gives the kernel's function, in a module for NVPTX that the context owns, with what it needs from the libraries.
llvm::Function& load(llvm::LLVMContext& context, const UserKernel& kernel, std::span<const std::string_view> libraries,
                     const kernel::Machine& machine);

}  // namespace treadle::cuda
