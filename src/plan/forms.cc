#include "plan/forms.h"

#include "graph/analysis.h"
#include "graph/pointwise_loops.h"
#include "plan/costs.h"

namespace treadle {
namespace {

// Each update that is laid over an array inline costs every element a select.
constexpr int kMostOverlays = 3;
// A reduction into registers may read this many times as many elements as fit there.
constexpr int64_t kScalarReductionFactor = 4;

// An update at a fixed place is either done in place or read as "the update here, and the array elsewhere". The second
// visits every element, but needs neither operand in memory and lets the update read the array at any position.
bool is_overlay(const Node& update, Form array_form, int overlays_below) {
  const auto starts = std::span(update.operands).subspan(2);
  if (!std::ranges::all_of(starts, [](Value start) { return integer_splat(start).has_value(); })) return false;
  if (2 * update.operands[1].type().size() >= update.types[0].size()) return true;
  return (array_form == Form::Renaming || array_form == Form::Fusible) && overlays_below < kMostOverlays;
}

bool runs_in_lanes(const Node& loop, std::span<const int> uses) {
  const auto is_read_scalar = [&](Value result) { return result.rank() == 0 && uses[result.id()] > 0; };
  return is_pointwise_loop(loop) && std::ranges::none_of(loop.results(), is_read_scalar) &&
         costs::of(*loop.regions[1]) <= costs::kLargestKernel;
}

}  // namespace

std::vector<Form> find_forms(const Graph& graph, int64_t register_limit) {
  const std::vector<int> uses = count_uses(graph);
  std::vector<Form> forms;
  std::vector<int> overlays(graph.nodes().size());
  const auto form_of = [&](const Node& node) {
    if (node.is<op::While>() && runs_in_lanes(node, uses)) return Form::Fusible;
    if (node.is<op::While, op::Case, op::CustomCall>()) return Form::Opaque;
    const int64_t size = node.types[0].size();
    if (node.is<op::Parameter, op::Constant>() || size == 0) return Form::Given;
    if (node.is<op::Dot>()) return Form::Opaque;
    if (only_renames_positions(node)) return Form::Renaming;
    if (node.is<op::Scatter>()) return Form::InPlace;
    if (node.is<op::Cumulative>()) return Form::Folding;
    if (node.is<op::Reduce>()) {
      const int64_t work = node.operands[0].type().size();
      const bool is_scalar = size <= register_limit && work <= kScalarReductionFactor * register_limit;
      return is_scalar || work / size <= costs::kUnrolledReduction ? Form::Fusible : Form::Folding;
    }
    if (node.is<op::DynamicUpdateSlice>() && size > register_limit) {
      const int below = without_reshapes(node.operands[0])->id;
      if (!is_overlay(node, forms[below], overlays[below])) return Form::InPlace;
      overlays[node.id] = overlays[below] + 1;
    }
    return Form::Fusible;
  };
  for (const Node* node : graph.nodes()) forms.push_back(form_of(*node));
  return forms;
}

}  // namespace treadle
