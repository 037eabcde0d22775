// Launches of users' own kernels.
#pragma once

#include "lower/gpu/kernel.h"
#include "support/user_kernel.h"

namespace treadle {

bool is_user_kernel(const Node& node);
UserKernel user_kernel_of(const Node& node);
// The arrays whose addresses the kernel gets: its parameters, its fault record and its workspace.
Values user_kernel_arguments(const Node& node);

// For the CPU.
Kernel lower_user_kernel(const Node& node, const PlanOptions& options, CodeTable& code);
// For a GPU.
void add_user_kernel(const Node& node, CommandList& list);

}  // namespace treadle
