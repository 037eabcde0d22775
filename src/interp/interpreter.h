// The reference interpreter: slow, plain, IEEE op by op, and sharing no logic with the compiler.
#pragma once

#include "graph/graph.h"
#include "runtime/executable.h"

namespace treadle {

std::vector<Tensor> interpret(const Graph& graph, std::span<const Tensor> arguments, const CallContext& context = {});

// The `interpreter` target.
std::unique_ptr<Executable> interpreted_executable(Module module);

}  // namespace treadle
