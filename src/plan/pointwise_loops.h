// Loops that treat each element of their arrays on its own, as vmap makes of a loop on scalars. Such a loop fuses like
// an elementwise op: a vector of elements stays in registers for all its trips, and stops when its own lanes are done.
#pragma once

#include "graph/graph.h"

namespace treadle {

// `uses` counts those of the values in the loop's graph.
bool is_pointwise_loop(const Node& loop, std::span<const int> uses);

}  // namespace treadle
