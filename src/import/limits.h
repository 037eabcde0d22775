// Bounds on a program, far above real use, that turn a stack overflow or an endless import into a quick refusal.
#pragma once

#include <cstdint>

namespace treadle::limits {

constexpr int kNesting = 500;  // Of brackets in text; of attributes and types; of regions and calls together.
constexpr int kRank = 64;
constexpr int64_t kListLength = 1 << 20;    // Of a flattened tuple, or the integers in an attribute.
constexpr int64_t kInlinedOps = 5'000'000;  // With every call replaced by its callee.

}  // namespace treadle::limits
