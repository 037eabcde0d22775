#pragma once

#include <llvm/IR/Module.h>

#include "kernel/ir.h"

namespace treadle {

// Defines the kernel `symbol` in a module for that GPU.
llvm::Function& emit_gpu_kernel(llvm::Module& module, const kernel::Function& source, const std::string& symbol,
                                const kernel::Gpu& gpu);

}  // namespace treadle
