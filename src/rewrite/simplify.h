#pragma once

#include "rewrite/rules.h"

namespace treadle {

// Applies every rule, shares equal nodes, and drops dead ones.
Region simplify(const Region& graph, const RewriteOptions& options);

// From an imported graph to one that holds only what the planner knows: no complex values, no ops that have
// expansions, and only those contractions that are worth packing.
Region rewrite(const Region& graph, const RewriteOptions& options);

}  // namespace treadle
