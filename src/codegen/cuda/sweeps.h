// A user's CUDA kernel for the CPU, where the threads between two stops are a loop that LLVM vectorises.
#pragma once

#include "codegen/back_end.h"

namespace treadle::cuda {

// Defines the abi::Function `symbol`, whose units of work are the kernel's blocks. `bitcode` is from cuda::prepare.
void emit_for_cpu(llvm::Module& module, std::string_view bitcode, const std::string& symbol, BackEnd& back_end);

}  // namespace treadle::cuda
