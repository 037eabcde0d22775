#include "graph/graph.h"

#include <algorithm>

namespace treadle {

Values Node::results() const {
  Values values;
  values.reserve(types.size());
  for (int index = 0; index < std::ssize(types); ++index) values.push_back(result(index));
  return values;
}

std::vector<TensorType> types_of(std::span<const Value> values) {
  std::vector<TensorType> types;
  types.reserve(values.size());
  for (const Value value : values) types.push_back(value.type());
  return types;
}

bool same_structure(const Graph& a, const Graph& b) {
  const auto same_values = [](const Values& x, const Values& y) {
    return std::ranges::equal(x, y, {}, &Value::id, &Value::id);
  };
  const auto same_node = [&](const Node* x, const Node* y) {
    return x->operation == y->operation && same_values(x->operands, y->operands) &&
           std::ranges::equal(x->regions, y->regions, [](auto& p, auto& q) { return same_structure(*p, *q); });
  };
  return &a == &b || (same_values(a.results(), b.results()) && std::ranges::equal(a.nodes(), b.nodes(), same_node));
}

}  // namespace treadle
