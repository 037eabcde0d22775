#include "plan/pointwise_loops.h"

#include <set>

#include "graph/analysis.h"

#include "plan/costs.h"

namespace treadle {
namespace {

// A loop on fewer elements keeps them all in registers anyway.
constexpr int64_t kLeastElements = 65;
constexpr size_t kMostStates = 12;

bool is_pointwise(const Node& node, const Dims& dims) {
  if (node.is<op::Broadcast>()) return node.operands[0].rank() == 0 && node.types[0].dims == dims;
  if (node.is<op::Constant>()) return node.types[0].rank() == 0;
  return node.is<op::Parameter, op::Elementwise>() && (node.types[0].rank() == 0 || node.types[0].dims == dims);
}

// Whether two values of different regions are the same function of the parameters.
bool are_alike(Value a, Value b) {
  std::set<std::pair<int, int>> seen;
  for (std::vector<std::pair<Value, Value>> work{{a, b}}; !work.empty();) {
    const auto [x, y] = work.back();
    work.pop_back();
    if (!seen.emplace(x.id(), y.id()).second) continue;
    if (x->operation != y->operation) return false;
    for (size_t i = 0; i < x->operands.size(); ++i) work.emplace_back(x->operands[i], y->operands[i]);
  }
  return true;
}

// Whether the loop goes on while some element is active, and changes only the active ones.
bool runs_while_any(const Node& test, const Graph& body) {
  if (!is_any(test)) return false;
  for (size_t k = 0; k < body.results().size(); ++k) {
    const Value next = body.results()[k];
    if (!next->is(ScalarOp::Select) || next->operands[2] != body.parameters()[k] ||
        !are_alike(next->operands[0], test.operands[0]))
      return false;
  }
  return true;
}

}  // namespace

bool is_pointwise_loop(const Node& loop, std::span<const int> uses) {
  const auto array =
      std::ranges::find_if(loop.types, [](const TensorType& type) { return type.size() >= kLeastElements; });
  if (array == loop.types.end() || loop.types.size() > kMostStates) return false;
  const auto is_read_scalar = [&](Value result) { return result.rank() == 0 && uses[result.id()] > 0; };
  if (std::ranges::any_of(loop.results(), is_read_scalar)) return false;

  const Graph &condition = *loop.regions[0], &body = *loop.regions[1];
  const Node* test = condition.results()[0].node;
  const auto fits = [&](const Node* node) {
    return is_pointwise(*node, array->dims) || (node == test && runs_while_any(*test, body));
  };
  return std::ranges::all_of(body.nodes(), fits) && std::ranges::all_of(condition.nodes(), fits) &&
         costs::of(body) <= costs::kLargestKernel;
}

}  // namespace treadle
