// From kernel IR to LLVM IR for a CPU.
#pragma once

#include <llvm/IR/Module.h>

#include <span>

#include "kernel/ir.h"

namespace treadle {

// Defines the function in the module, and declares the others that it uses. `symbols` name the program's functions, of
// which this is the one at `position`.
void emit_host_function(llvm::Module& module, const kernel::Function& function, std::span<const std::string> symbols,
                        int64_t position, const kernel::Machine& machine);

}  // namespace treadle
