#pragma once

#include "graph/graph.h"
#include "kernel/ir.h"

namespace treadle {

// Verifies each of the user's kernels against its call, and gives it what it needs (support/user_kernel.h): copies of
// the operands that it writes without aliasing them, a record for faults and the call that reports them, a workspace.
Region prepare_user_kernels(const Region& graph, const kernel::Machine& machine, bool checks_bounds);

}  // namespace treadle
