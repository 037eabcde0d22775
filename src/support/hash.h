#pragma once

#include <cstdint>

namespace treadle {

// Folds `value` into a running hash. For in-memory tables only: the result may change between releases.
constexpr uint64_t hash_combine(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 29;
}

}  // namespace treadle
