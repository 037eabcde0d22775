// The figures behind the planner's choices. Unless said otherwise the unit is one vector addition, about a cycle.
#pragma once

#include "plan/schedule.h"

namespace treadle::costs {

// A loop this short is unrolled, so that work which does not depend on it is shared.
inline constexpr int64_t kUnrolledExtent = 4;
// A reduction this short is unrolled too, and fuses like an elementwise op.
inline constexpr int64_t kUnrolledReduction = 9;
// Beyond this a kernel spills more than fusion saves, and LLVM slows down.
inline constexpr int kLargestKernel = 900;
// A GPU's spills go to memory, and an f64 takes two of its registers.
inline int largest_kernel(const kernel::Machine& machine) { return machine.gpu ? 600 : kLargestKernel; }
inline constexpr int kMostOutputs = 12;
// An array larger than this is not expected to be in the second-level cache when it is read back.
inline constexpr int64_t kCachedBytes = 256 << 10;
inline constexpr int64_t kLastLevelBytes = 8 << 20;
inline constexpr double kLaunch = 30;
// On a GPU the unit is one instruction of a warp, of which hundreds run at once.
inline constexpr double kGpuLaunch = 1e5, kGpuTraffic = 30;
// Less work than this is over before a second thread can help.
inline constexpr double kLeastParallelWork = 16'000;
// The guess for a loop of unknown length.
inline constexpr double kUnknownTrips = 1000;

// Writing one vector of the value, or reading it for the first time in a kernel.
inline constexpr double kCachedTraffic = 1.5;
inline double traffic(Value value, const kernel::Machine& machine) {
  if (machine.gpu) return kGpuTraffic;
  if (value.type().bytes() <= kCachedBytes) return kCachedTraffic;
  return value.type().bytes() <= kLastLevelBytes ? 8 : 28;
}

// The bytes that an element takes while it is computed on.
inline int64_t working_width(ElementType element) {
  return is(element, kFloat) ? std::max<int64_t>(byte_width(element), 4) : byte_width(element);
}

// One element of the node's own work, without that of its operands.
int of(const Node& node);
int of(const Graph& region);
double trips(const Node& loop);
// Whether computing this many elements one by one beats a vector kernel and the trip through memory.
bool suits_scalars(const Node& node, double elements);
// The time to compile a loop's regions and to run them a few dozen times.
double of_loop(std::span<const Schedule> regions, const kernel::Machine& machine);

}  // namespace treadle::costs
