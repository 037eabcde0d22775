#pragma once

#include <string>

#include "graph/graph.h"

namespace treadle {

// One line per node, with regions indented and long constants cut short.
std::string to_string(const Graph& graph);

}  // namespace treadle
