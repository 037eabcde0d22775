// Parts of arrays that a GPU's block loads once into shared memory, along their dense axes, and then reads in any
// order.
#pragma once

#include "plan/footprint.h"

namespace treadle {

struct StagedArray {
  // What lies beyond the ends of an axis.
  enum class Edge : uint8_t { None, Wrap, Clamp };
  // One of the two axes of a block's tile.
  struct Side {
    int axis;
    int64_t extent, stride;
    Edge edge = Edge::None;
    Range halo;
  };
  using Steps = std::array<int64_t, 2>;

  // The reads of the array that lie near `centre` along two axes, if its position is linear in those.
  static std::optional<StagedArray> around(const Touch& centre, const std::array<int, 2>& axes,
                                           const Footprint& footprint);

  // At a place along each side, which may lie beyond its ends.
  Index position(const std::array<Index, 2>& places) const;
  // How far from the thread's own place a read is, if it is one of those that are staged.
  std::optional<Steps> find(Value read, const Index& position) const;

  Value value;
  Index origin;
  std::array<Side, 2> sides;
  std::vector<std::pair<Index, Steps>> reads;
};

}  // namespace treadle
