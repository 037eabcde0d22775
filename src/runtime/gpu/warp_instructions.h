// The instructions that the lanes of a warp execute together, as the PTX and CDNA 3 manuals define them.
#pragma once

#include "runtime/gpu/block.h"

namespace treadle::gpu {

// One warp's part of the rows that a block's frames start with.
struct WarpRows {
  uint32_t* first;
  int64_t threads;  // In the block.

  uint32_t& at(int row, int lane) const { return first[row * threads + lane]; }
};

// `lanes` has a bit for each lane that takes part. For matrices that must be all.
void execute(Wait instruction, const WarpRows& rows, uint64_t lanes);

}  // namespace treadle::gpu
