// Finds attention: a product that is much larger than its operands, is normalised along its rows, and is multiplied
// down again. The gradient has the same form.
#pragma once

#include "graph/graph.h"

namespace treadle {

// Arrays with the same axes in some order, made from such products by elementwise ops. Only reductions along the
// column axis, and products along it or along all the row axes, read them.
struct ScoreFamily {
  Dims dims;  // The batch axes, the row axes, and the column axis. None is 1 long.
  int64_t batch_axes = 0;

  int64_t column_axis() const { return std::ssize(dims) - 1; }
};

struct Scores {
  std::shared_ptr<const ScoreFamily> family;  // Null for any other node.
  Dims axes;                                  // By dim: which of the family's it is, or kUnitDim.

  static constexpr int64_t kUnitDim = -1;
};

// By node id. Empty if there are none.
std::vector<Scores> find_scores(const Graph& graph, int64_t least_columns);

// One operand of a product.
struct DotSide {
  DotSide(const Node& dot, int position);

  Value value;
  Dims batch, contracting, free;
  Dims in_result;  // The result's dims that are the free ones.
};

}  // namespace treadle
