#pragma once

#include <llvm/IR/Module.h>

#include <span>

#include "kernel/ir.h"

namespace treadle {

// Defines functions[position] in the module, and declares the others that it uses.
void emit_llvm(llvm::Module& module, std::span<const kernel::Function> functions, int64_t position,
               const kernel::Machine& machine);

}  // namespace treadle
