// From a user's Triton kernel to kernel IR.
#pragma once

#include "kernel/ir.h"
#include "support/user_kernel.h"

namespace treadle::triton {

struct Compiled {
  kernel::Function function;  // Takes the parameters, then the fault record and the workspace if `needs` asks for them.
  KernelNeeds needs;
  int64_t units;  // The CPU's units of work, or the GPU's blocks.
  int64_t scratch_bytes;
  double work;  // In a CPU's cycles.
};

// Errors name the kernel.
Compiled compile(const UserKernel& kernel, const kernel::Machine& machine, bool strict);

}  // namespace treadle::triton
