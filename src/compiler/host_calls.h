#pragma once

#include "graph/graph.h"

namespace treadle {

// Says on standard error which computations of a GPU's program run on the host, each once in a process. Calls with side
// effects, such as callbacks, are meant to.
void name_host_calls(const Graph& graph, std::string_view target);

}  // namespace treadle
