#pragma once

#include "support/user_kernel.h"
#include "triton/program.h"

namespace treadle::triton {

// Reads the kernel's source, and checks it and its signature. A parameter that is no pointer takes one of the kernel's
// scalars, or else the one element of its array.
Program read(const UserKernel& kernel);

}  // namespace treadle::triton
