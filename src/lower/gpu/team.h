#pragma once

#include <bit>

#include "lower/gpu/kernel.h"

namespace treadle {

// Threads of a block that work on one reduction: `size` of them, `stride` apart. Both are powers of two. All the
// threads of the block must make each call.
class Team {
 public:
  Team(GpuKernel& kernel, int size, int stride) : kernel_(kernel), size_(size), stride_(stride) {}

  kernel::Value member() const { return (kernel_.thread() >> std::countr_zero<unsigned>(stride_)) & (size_ - 1); }
  // The total, which only the first member is sure to get.
  kernel::Values reduce(const Graph& reducer, kernel::Values values) const;
  // For neighbours in one warp: the total of each member and those before it, and what some member has.
  kernel::Values scan(const Graph& reducer, kernel::Values values) const;
  kernel::Values from(kernel::Value member, kernel::Values values) const;

 private:
  kernel::Value lane() const { return kernel_.thread() & (kernel_.gpu().warp - 1); }
  kernel::Values from_lane(kernel::Value lane, kernel::Values values) const;
  kernel::Values combine(const Graph& reducer, kernel::Values first, const kernel::Values& second) const;
  kernel::Values reduce_warps(const Graph& reducer, kernel::Values values) const;

  GpuKernel& kernel_;
  int size_, stride_;
};

}  // namespace treadle
