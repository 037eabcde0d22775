// From kernel IR to what a GPU, or its simulator, runs.
#pragma once

#include "kernel/ir.h"
#include "runtime/gpu/program.h"

namespace treadle {

// Function i becomes kernel i. `target` is one that kernel::find_gpu knows.
gpu::Code generate_gpu_code(std::span<const kernel::Function> functions, std::string_view target);

std::string generate_gpu_llvm_text(std::span<const kernel::Function> functions, const kernel::Gpu& gpu);
// PTX or AMDGCN.
std::string generate_gpu_assembly(std::span<const kernel::Function> functions, const kernel::Gpu& gpu);

}  // namespace treadle
