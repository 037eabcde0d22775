// The form in which a user's kernel travels from cuda::prepare to a target's code generator.
#pragma once

#include <llvm/IR/Module.h>

#include "kernel/gpu.h"
#include "runtime/gpu/program.h"
#include "support/user_kernel.h"

namespace treadle::cuda {

std::string write_prepared(llvm::Function& entry, const UserKernel& kernel);

// The module belongs to the context, and has the user's name for the kernel as its source file's.
struct PreparedModule {
  PreparedModule(llvm::LLVMContext& context, std::string_view bitcode, const std::string& symbol);

  // Makes it a kernel for that GPU. Throws Unsupported if it has what only NVIDIA's can run.
  void retarget(const kernel::Gpu& gpu);

  llvm::Function* entry;
  gpu::Kernel kernel;
  gpu::Extents blocks;
};

}  // namespace treadle::cuda
