// From a user's CUDA kernel, or host function, to a module that is known to compile.
#pragma once

#include "kernel/ir.h"
#include "support/user_kernel.h"

namespace treadle::cuda {

struct Prepared {
  // For kernel::foreign_function. One function in NVIDIA's dialect of LLVM IR, with its launch sizes built in, that
  // takes the parameters and then the fault record, if `needs` asks for one.
  std::string bitcode;
  KernelNeeds needs;
  int64_t thread_cycles;  // A rough cost of one thread on a CPU.
};

// `libraries` are LLVM IR or bitcode; each may use those after it. They are only read, so any number of threads may
// share them. Errors name the kernel.
Prepared prepare(const UserKernel& kernel, std::span<const std::string_view> libraries, const kernel::Machine& machine);

}  // namespace treadle::cuda
