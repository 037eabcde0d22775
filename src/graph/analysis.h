// Facts about a graph that several passes need.
#pragma once

#include <optional>
#include <unordered_map>

#include "graph/graph.h"
#include "support/function_ref.h"

namespace treadle {

// By value id: how many operands and results are that value.
std::vector<int> count_uses(const Graph& graph);

// The same for a graph and all its regions.
class UseCounts {
 public:
  explicit UseCounts(const Graph& graph) { add(graph); }
  int operator()(Value value) const { return counts_.at(value.node)[value.index]; }

 private:
  void add(const Graph& graph);

  std::unordered_map<const Graph*, std::vector<int>> by_graph_;
  std::unordered_map<const Node*, const int*> counts_;
};

// The value whose memory holds `value` too.
inline Value without_reshapes(Value value) {
  while (value->is<op::Reshape>()) value = value->operands[0];
  return value;
}

// The one element of a constant of size 1, or of a broadcast of one.
const Tensor* splat_of(Value value);
std::optional<int64_t> integer_splat(Value value);
std::optional<double> real_splat(Value value);  // Of any type but a complex one.

// Whether a node of the graph, or of a region at any depth, is such.
bool has_node(const Graph& graph, FunctionRef<bool(const Node&)> is_such);
// Whether a region has only elementwise ops on scalars, so that Builder::map can apply it to arrays.
bool is_elementwise(const Graph& region);

// The size of a scatter's windows along each dim of its arrays.
Dims scatter_window(const Node& scatter);

// A product that sums more terms than this costs too much to compute twice, so it is never taken for attention scores.
inline constexpr int64_t kMostRecomputedDepth = 256;
bool is_shallow_product(const Node& node);

// Whether the node says if any element of its operand is true.
bool is_any(const Node& node);

// For a reducer in which using the initial value twice would show, the value that changes nothing.
std::optional<Tensor> neutral_element(const Graph& reducer);

// A loop whose state `position` goes from `first` in steps of `step`, and that ends after `trips` iterations.
struct Counter {
  int position;
  int64_t first, step, trips;
};
std::optional<Counter> find_counter(const Values& operands, const Graph& condition, const Graph& body);
inline std::optional<Counter> find_counter(const Node& loop) {
  return find_counter(loop.operands, *loop.regions[0], *loop.regions[1]);
}

}  // namespace treadle
