#pragma once

#include <string_view>

namespace treadle {

// Values of Settings::target_features that only take away, so that the host can run each.
#ifdef __x86_64__
inline constexpr std::string_view kInstructionSets[] = {"", "-avx512f", "-avx,-sse3"};
#else
inline constexpr std::string_view kInstructionSets[] = {""};
#endif

}  // namespace treadle
