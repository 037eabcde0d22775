#include "graph/pointwise_loops.h"

#include "graph/analysis.h"

namespace treadle {
namespace {

bool is_pointwise(const Node& node, const Dims& dims) {
  if (node.is<op::Broadcast>()) return node.operands[0].rank() == 0 && node.types[0].dims == dims;
  if (node.is<op::Constant>()) return node.types[0].rank() == 0;
  return node.is<op::Parameter, op::Elementwise>() && (node.types[0].rank() == 0 || node.types[0].dims == dims);
}

// Whether the loop goes on while some element is active, and changes only the active ones.
bool runs_while_any(const Node& test, const Graph& body) {
  const auto* tested = is_any(test) ? test.operands[0]->as<op::Parameter>() : nullptr;
  if (!tested) return false;
  const Value is_active = body.parameters()[tested->position];
  for (size_t k = 0; k < body.results().size(); ++k) {
    const Value next = body.results()[k];
    if (!next->is(ScalarOp::Select) || next->operands[0] != is_active || next->operands[2] != body.parameters()[k])
      return false;
  }
  return true;
}

}  // namespace

bool is_pointwise_loop(const Node& loop) {
  const auto array =
      std::ranges::find_if(loop.types, [](const TensorType& type) { return type.size() >= kLeastPointwiseElements; });
  if (array == loop.types.end() || loop.types.size() > kMostPointwiseStates) return false;

  const Graph &condition = *loop.regions[0], &body = *loop.regions[1];
  const Node* test = condition.results()[0].node;
  const auto fits = [&](const Node* node) {
    return is_pointwise(*node, array->dims) || (node == test && runs_while_any(*test, body));
  };
  return std::ranges::all_of(body.nodes(), fits) && std::ranges::all_of(condition.nodes(), fits);
}

}  // namespace treadle
