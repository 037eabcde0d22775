// The loops that run a nest on a CPU: their order, and which are unrolled, vectorised and shared among threads.
#pragma once

#include "plan/footprint.h"

namespace treadle {

inline constexpr int kNoAxis = -1;
// Elements up to this far apart are moved as whole vectors and shuffled.
inline constexpr int64_t kLargestShuffledStride = 16;

struct Loops {
  std::vector<Axis> axes;
  Point domain_at;
  std::vector<int> order;  // Outermost first, without the unrolled axes.
  std::vector<int> unrolled;

  int vector_axis = kNoAxis;
  int lanes = 1;
  bool has_partial_vector = false;
  // Runs in blocks of `lanes`, with the rest of it innermost, so that an array that is contiguous along it can be
  // loaded and transposed a square at a time.
  int blocked_axis = kNoAxis;
  // By axis, where a second copy of the body runs without masks or guards. Empty if there is one copy.
  std::vector<Range> interior;

  int range_axis = kNoAxis;  // The one whose bounds are the function's arguments.
  double work = 0;           // Of the whole nest, in cycles.
  bool is_parallel = false;
  bool keeps_runs_together = false;  // The range axis runs over sorted indices, and equal ones go to one thread.

  int step(int axis) const { return axis == vector_axis || axis == blocked_axis ? lanes : 1; }
};

Loops choose_loops(const Step& step, const Schedule& schedule, const PlanOptions& options);

// Whether lanes that are `stride` elements apart are best loaded as whole groups, and then picked out.
bool is_shuffled_out(const Index& position, int64_t stride);

}  // namespace treadle
