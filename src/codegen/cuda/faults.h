#pragma once

#include <llvm/IR/Function.h>

#include "support/user_kernel.h"

namespace treadle::cuda {

// Makes a thread that traps, fails an assertion or, if the kernel `checks_bounds`, is about to miss its array, fill in
// the KernelFault at the function's last parameter and return. Gives KernelNeeds::faults.
std::vector<std::string> record_faults(llvm::Function& function, const UserKernel& kernel);

}  // namespace treadle::cuda
