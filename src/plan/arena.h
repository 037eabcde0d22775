#pragma once

#include <span>

#include "index/index.h"

namespace treadle {

struct Allocation {
  int64_t bytes;
  Range lifetime;
  int64_t* offset;
};

// Sets the offsets so that allocations which are alive together do not overlap, and returns the arena's size.
int64_t pack_arena(std::span<Allocation> allocations);

// The room to leave for a buffer: whole cache lines, and staggered so that arrays read together use different sets.
int64_t padded_size(int64_t bytes);

}  // namespace treadle
