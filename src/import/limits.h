// Bounds on a program, far above real use, that turn a stack overflow or an endless import into a quick refusal.
#pragma once

#include <cstdint>

#include "support/error.h"

namespace treadle::limits {

constexpr int kNesting = 500;  // Of brackets in text; of attributes and types; of regions and calls together.
constexpr int kRank = 64;
constexpr int64_t kListLength = 1 << 20;    // Of a flattened tuple, or the integers in an attribute.
constexpr int64_t kInlinedOps = 5'000'000;  // With every call replaced by its callee.
constexpr int64_t kDevices = 1 << 20;
constexpr int kAttributeParts = 1 << 21;  // The items of its lists and dictionaries, at all depths.

inline void check_depth(int depth, const Location& location) {
  if (depth > kNesting)
    throw ResourceExhausted(location, "regions, types or attributes are nested more than {} deep", kNesting);
}

// Counts one level of a reader's recursion for as long as it lives.
class Nested {
 public:
  Nested(int& depth, const Location& location) : depth_(depth) { check_depth(++depth, location); }
  Nested(const Nested&) = delete;
  Nested& operator=(const Nested&) = delete;
  ~Nested() { --depth_; }

 private:
  int& depth_;
};

}  // namespace treadle::limits
