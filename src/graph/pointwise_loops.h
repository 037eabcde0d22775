// Loops that treat each element of their arrays on its own, as vmap makes of a loop on scalars. Such a loop fuses like
// an elementwise op: a vector of elements stays in registers for all its trips, and stops when its own lanes are done.
#pragma once

#include "graph/graph.h"

namespace treadle {

// A loop on fewer elements keeps them all in registers anyway.
inline constexpr int64_t kLeastPointwiseElements = 65;
inline constexpr size_t kMostPointwiseStates = 16;

// Its condition depends on scalars alone, or asks whether any element of one state is true.
bool is_pointwise_loop(const Node& loop);

}  // namespace treadle
