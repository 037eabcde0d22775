// How a nest runs on a GPU: which axes are dealt to threads, which each thread unrolls or walks, and which arrays a
// block brings into shared memory first.
#pragma once

#include <map>

#include "plan/footprint.h"

namespace treadle {

inline constexpr int kBlockThreads = 256;

// Part of an array that a block loads once, along its dense axis, and then reads in any order.
struct StagedArray {
  Value value;
  Index position;                                   // Linear in the tile's two axes.
  std::map<int64_t, std::array<int64_t, 2>> reads;  // By distance from `position`: the same in steps along those axes.
  std::array<Range, 2> halo;                        // The hull of those steps.
  int dense_side;                                   // Which of the two axes runs along its memory.
};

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
