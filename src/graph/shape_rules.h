#pragma once

#include "graph/graph.h"

namespace treadle {

// The verifier: the result types of a node, or InvalidInput naming the op, its location and the offending values.
// Builder calls it on every node, so no ill-typed graph can exist.
std::vector<TensorType> infer_types(const Node& node);

// The element type that `function` gives when its last operand is of type `operand`, unless the op must name it.
ElementType result_element(ScalarOp function, ElementType operand);

}  // namespace treadle
