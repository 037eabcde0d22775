#pragma once

#include <string>
#include <string_view>

#include "kernel/ir.h"

namespace treadle {

// A processor, in names that LLVM is known to accept.
struct Cpu {
  std::string triple, name, features;
  kernel::Machine machine;
};

// This machine's processor, with `changes` such as "-avx512f,+fma" applied. Throws InvalidInput for a bad entry.
Cpu host_cpu(std::string_view changes = {});

}  // namespace treadle
