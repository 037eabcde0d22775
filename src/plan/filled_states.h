// Loop states that are only written.
#pragma once

#include "graph/graph.h"

namespace treadle {

// By operand: the states that a loop fills without reading them, as a scan does its outputs, so that their initial
// values need not be written.
std::vector<bool> find_filled_states(const Node& loop);

}  // namespace treadle
