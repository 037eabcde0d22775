// Loops that vmap has made of a loop on one member of a batch. Each pass returns the same graph if it has none.
#pragma once

#include "graph/graph.h"

namespace treadle {

// Where a member's state is a few numbers, as in an ensemble of ODEs, each of them becomes an array over the batch.
// Picking, stacking and summing them is then no work, and what is left is usually a pointwise loop.
Region split_members(const Region& graph);

// A loop that runs while any member is active computes who is twice, in its condition and in its body. This makes
// that a state. It saves the work, and two copies that rounded differently could keep the loop going for ever.
Region carry_conditions(const Region& graph);

}  // namespace treadle
