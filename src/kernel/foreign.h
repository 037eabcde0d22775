// A function that is not written in kernel IR, but is a user's CUDA kernel (codegen/cuda/prepare.h). It is just a Table
// of the bitcode, so that it is hashed, compared and shared like any other.
#pragma once

#include "kernel/ir.h"

namespace treadle::kernel {

Function foreign_function(std::string name, std::string_view bitcode);
// Empty for a function of our own.
std::string_view foreign_bitcode(const Function& function);

}  // namespace treadle::kernel
