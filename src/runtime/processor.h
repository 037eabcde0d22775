// Whether this processor can run code that was compiled elsewhere. An architecture and its extensions go by LLVM's
// names, such as "x86_64" and "avx2".
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace treadle {

// False for those that generated code never uses, such as the ones for cryptography.
bool is_known_extension(std::string_view name);
// `needs` starts with the architecture.
std::vector<std::string> processor_lacks(std::span<const std::string> needs);
// Throws ResourceExhausted.
void require_processor(std::span<const std::string> needs);

}  // namespace treadle
