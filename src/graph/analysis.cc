#include "graph/analysis.h"

#include "graph/builder.h"

namespace treadle {

std::vector<int> count_uses(const Graph& graph) {
  std::vector<int> uses(graph.value_count());
  for (const Node* node : graph.nodes())
    for (Value operand : node->operands) ++uses[operand.id()];
  for (Value result : graph.results()) ++uses[result.id()];
  return uses;
}

void UseCounts::add(const Graph& graph) {
  if (by_graph_.contains(&graph)) return;
  const std::vector<int>& uses = by_graph_[&graph] = count_uses(graph);
  for (const Node* node : graph.nodes()) {
    counts_[node] = uses.data() + node->first_value_id;
    for (const Region& region : node->regions) add(*region);
  }
}

bool is_any(const Node& node) {
  return node.is<op::Reduce>() && binary_function(*node.regions[0]) == ScalarOp::Or &&
         integer_splat(node.operands[1]) == 0;
}

std::optional<Tensor> neutral_element(const Graph& reducer) {
  const std::optional<ScalarOp> function = binary_function(reducer);
  const ElementType element = reducer.results()[0].element();
  if (function == ScalarOp::Multiply) return Tensor::scalar(element, 1);
  if (function == ScalarOp::Add || function == ScalarOp::Xor) return Tensor::scalar(element, -0.0);
  return std::nullopt;
}

const Tensor* splat_of(Value value) {
  if (value->is<op::Broadcast>()) value = value->operands[0];
  const auto* constant = value->as<op::Constant>();
  return constant && value.type().size() == 1 ? &constant->value : nullptr;
}

std::optional<int64_t> integer_splat(Value value) {
  const Tensor* splat = splat_of(value);
  if (!splat || !is(value.element(), kInteger | kBool)) return std::nullopt;
  const int64_t integer = splat->integer(0);
  return integer < 0 && !is(value.element(), kSigned) ? std::nullopt : std::optional(integer);
}

std::optional<double> real_splat(Value value) {
  const Tensor* splat = splat_of(value);
  return splat && !is(value.element(), kComplex) ? std::optional(splat->number(0)) : std::nullopt;
}

bool has_node(const Graph& graph, FunctionRef<bool(const Node&)> is_such) {
  return std::ranges::any_of(graph.nodes(), [&](const Node* node) {
    return is_such(*node) ||
           std::ranges::any_of(node->regions, [&](const Region& region) { return has_node(*region, is_such); });
  });
}

bool is_elementwise(const Graph& region) {
  return std::ranges::all_of(region.nodes(), [](const Node* node) {
    return node->is<op::Parameter, op::Constant, op::Elementwise>() && node->types[0].rank() == 0;
  });
}

Dims scatter_window(const Node& scatter) {
  const op::IndexingDims& indexing = scatter.as<op::Scatter>()->indexing;
  Dims window(scatter.types[0].rank(), 1);
  const Dims kept = other_dims(std::ssize(window), indexing.collapsed_dims, indexing.array_batch_dims);
  for (size_t i = 0; i < kept.size(); ++i) window[kept[i]] = scatter.operands.back().dims()[indexing.window_dims[i]];
  return window;
}

bool is_shallow_product(const Node& node) {
  const auto* dot = node.as<op::Dot>();
  return dot && product(pick(node.operands[0].dims(), dot->lhs_contracting)) <= kMostRecomputedDepth;
}

std::optional<Counter> find_counter(const Values& operands, const Graph& condition, const Graph& body) {
  const Value test = condition.results()[0];
  const auto* counter = test->is(ScalarOp::Less) ? test->operands[0]->as<op::Parameter>() : nullptr;
  if (!counter || counter->position >= std::ssize(body.results())) return std::nullopt;
  const Value next = body.results()[counter->position];
  if (!next->is(ScalarOp::Add) || next->operands[0] != body.parameters()[counter->position]) return std::nullopt;

  const auto first = integer_splat(operands[counter->position]);
  const auto step = integer_splat(next->operands[1]), limit = integer_splat(test->operands[1]);
  const int64_t safe = int64_t{1} << std::max(bit_width(next.element()) - 3, 0);  // So that the counter cannot wrap.
  const auto is_safe = [&](const std::optional<int64_t>& number) {
    return number && -safe < *number && *number < safe;
  };
  if (!is_safe(first) || !is_safe(step) || !is_safe(limit) || *step <= 0) return std::nullopt;
  return Counter{counter->position, *first, *step, std::max<int64_t>(ceil_div(*limit - *first, *step), 0)};
}

}  // namespace treadle
