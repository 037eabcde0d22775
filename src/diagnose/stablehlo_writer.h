#pragma once

#include <string>

#include "graph/graph.h"

namespace treadle {

// StableHLO 1.25 in MLIR's generic form, with source locations. Each device is written as a replica. Throws
// Unsupported for a manual computation, and for an op that only the rewriting makes.
std::string to_stablehlo(const Module& module);

}  // namespace treadle
