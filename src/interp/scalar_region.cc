#include "interp/scalar_region.h"

namespace treadle::interp {

ScalarRegion::ScalarRegion(const Inputs& inputs, int position)
    : region_(*inputs.node.regions[position]),
      run_region_(inputs.run_region),
      values_(region_.value_count()),
      results_(region_.results().size()) {
  for (const Node* node : region_.nodes()) {
    if (!node->is<op::Parameter, op::Constant, op::Elementwise>() || node->types[0].rank() != 0) {
      is_elementwise_ = false;
    } else if (const auto* constant = node->as<op::Constant>()) {
      values_[node->result().id()] = Elements(constant->value)[0];
    } else if (const auto* elementwise = node->as<op::Elementwise>()) {
      Step step{{elementwise->function, node->operands.back().element(), elementwise->result}, {}, node->result().id()};
      std::ranges::transform(node->operands, step.operands.begin(), &Value::id);
      steps_.push_back(step);
    }
  }
}

std::span<const Element> ScalarRegion::operator()(std::span<const Element> arguments) {
  if (!is_elementwise_) {
    run_as_tensors(arguments);
    return results_;
  }
  for (size_t i = 0; i < arguments.size(); ++i) values_[region_.parameters()[i].id()] = arguments[i];
  for (const auto& [function, operands, result] : steps_)
    values_[result] = function(values_[operands[0]], values_[operands[1]], values_[operands[2]]);
  for (size_t i = 0; i < results_.size(); ++i) results_[i] = values_[region_.results()[i].id()];
  return results_;
}

void ScalarRegion::run_as_tensors(std::span<const Element> arguments) {
  Tensors tensors;
  for (size_t i = 0; i < arguments.size(); ++i)
    Elements(tensors.emplace_back(region_.parameters()[i].type())).set(0, arguments[i]);
  std::ranges::transform(run_region_(region_, tensors), results_.begin(),
                         [](const Tensor& result) { return Elements(result)[0]; });
}

}  // namespace treadle::interp
