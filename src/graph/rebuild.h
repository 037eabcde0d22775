#pragma once

#include <functional>
#include <optional>

#include "graph/builder.h"
#include "support/function_ref.h"

namespace treadle {

// Walks `graph` with `arguments` for its parameters and visit(node, operands) for the results of every other node.
Values replay(const Graph& graph, const Values& arguments, FunctionRef<Values(const Node&, Values)> visit);

// What replaces `node`, given its operands and regions as already rebuilt; nothing keeps the op as it is.
using Replacement = std::function<std::optional<Values>(Builder& builder, const Node& node, const Values& operands,
                                                        const std::vector<Region>& regions)>;

// A copy of `graph` with `replace` applied once to every node but the parameters, inside regions too.
Region rebuild(const Graph& graph, const Replacement& replace);

}  // namespace treadle
