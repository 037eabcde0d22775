#include "plan/costs.h"

namespace treadle::costs {
namespace {

int rounding(ElementType element) {
  if (!is(element, kFloat) || bit_width(element) >= 32) return 0;
  return bit_width(element) == 16 ? 3 : 10;
}

}  // namespace

int of(const Node& node) {
  if (const auto* elementwise = node.as<op::Elementwise>())
    return info(elementwise->function).cost + rounding(node.operands.back().element()) + rounding(elementwise->result);
  if (node.is<op::Iota, op::Pad, op::DynamicUpdateSlice>()) return 2;
  if (node.is<op::Gather>()) return 8;
  if (node.is<op::Concatenate>()) return 2 * static_cast<int>(std::min<size_t>(node.operands.size() - 1, 8));
  if (node.is<op::Reduce, op::Cumulative, op::Scatter>()) return of(*node.regions[0]);
  return 0;
}

int of(const Graph& region) {
  int cost = 0;
  for (const Node* node : region.nodes()) cost += of(*node);
  return cost;
}

}  // namespace treadle::costs
