#pragma once

#include "lower/lowering.h"

namespace treadle {

// Fills in the program's slots and commands. The host drives loops and branches; every other step is kernels.
void list_gpu_commands(const Schedule& schedule, Lowering& program);

bool runs_on_host(const op::CustomCall& call);

}  // namespace treadle
