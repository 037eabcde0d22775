#pragma once

#include "plan/schedule.h"

namespace treadle {

// Decides which values are stored, and groups them into steps. The graph holds only ops that have a Form.
Schedule fuse(const Graph& graph, const PlanOptions& options);

}  // namespace treadle
