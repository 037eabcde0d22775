#pragma once

#include <string>
#include <string_view>

#include "kernel/ir.h"

namespace treadle {

// A processor, which may also be a GPU's, in names that LLVM is known to accept.
struct Cpu {
  std::string triple, name, features;
  kernel::Machine machine;
  std::vector<std::string> needs;  // For CodeImage.
};

// This machine's processor, with `changes` such as "-avx512f,+fma" applied. Throws InvalidInput for a bad entry.
Cpu host_cpu(std::string_view changes = {});

// What users may ask for by name.
inline constexpr std::string_view kCpuNames[] = {"native", "x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4", "aarch64"};
// Likewise for one of those.
Cpu named_cpu(std::string_view name, std::string_view changes = {});

}  // namespace treadle
