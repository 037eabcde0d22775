// Kernels often give a few threads more to do, as in `if (threadIdx.x == 0)`. In one loop over all threads such a test
// would cost every vector a mask, or keep the loop scalar. So the loops are cut where it changes.
#pragma once

#include <llvm/IR/BasicBlock.h>

#include "runtime/gpu/program.h"

namespace treadle::cuda {

// Neighbouring threads along one axis.
struct Run {
  int64_t first, count;
};

// For each axis, runs that cover it, for the part of a gpu::Step that goes on from `start`. Those along x suit vectors
// of `lanes`.
std::array<std::vector<Run>, 3> cut_into_runs(llvm::BasicBlock& start, const gpu::Extents& threads, int64_t lanes);

// A loop along x does up to so many vectors in a trip, and none that is narrower.
inline constexpr int64_t kMostVectors = 4, kFewestLanes = 4;

}  // namespace treadle::cuda
