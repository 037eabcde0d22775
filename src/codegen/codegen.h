// From kernel IR to a CPU's machine code. Except in users' CUDA kernels, LLVM only selects instructions and allocates
// registers.
#pragma once

#include <span>
#include <string>

#include "codegen/cpu.h"
#include "runtime/executable.h"

namespace treadle {

// Functions refer to each other by position, callees first. Compiles on several threads.
CodeImage generate_code(std::span<const kernel::Function> functions, const Cpu& cpu);

std::string generate_llvm_text(std::span<const kernel::Function> functions, const Cpu& cpu);
std::string generate_assembly(std::span<const kernel::Function> functions, const Cpu& cpu);

}  // namespace treadle
