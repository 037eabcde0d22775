#pragma once

#include "graph/graph.h"

namespace treadle {

// If a sort's comparator is a lexicographic order of keys, each an elementwise function of one element, returns the
// region that maps an element to those keys: unsigned integers that ascend, the most significant first. Otherwise null.
Region sort_keys(const Graph& comparator, const Location& location);

}  // namespace treadle
