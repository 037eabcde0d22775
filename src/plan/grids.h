// How a nest runs on a GPU: which axes are dealt to threads, which each thread unrolls or walks, and which arrays a
// block brings into shared memory first.
#pragma once

#include "plan/staged_arrays.h"

namespace treadle {

inline constexpr int kBlockThreads = 256;

struct Grid {
  enum class Scatter : uint8_t {
    None,    // No two threads write one element.
    Atomic,  // The order of updates cannot show.
    Sorted,  // The `along` axes are sorted by target, and one thread takes all the updates of an element, in order.
  };

  std::vector<Axis> axes;
  Point domain_at;
  std::vector<int> unrolled;
  std::vector<int> across;  // Dealt to threads, of which neighbours differ in the last.
  std::vector<int> along;   // Walked as one loop.
  int threads = kBlockThreads;
  int team = 1;                // The threads that share that loop.
  bool team_is_inner = false;  // Whether they are neighbours.
  Scatter scatter = Scatter::None;

  // If any array is staged, a block takes a tile of the last two `across` axes.
  std::vector<StagedArray> staged;
  std::array<int64_t, 2> tile{};

  Dims extents(std::span<const int> some) const;
};

Grid choose_grid(const Step& step, const Schedule& schedule, const PlanOptions& options);

// The atomic operation that does what the body of a scatter does, if there is one and its order cannot show.
std::optional<kernel::Atomic> as_atomic(const Node& scatter);

}  // namespace treadle
