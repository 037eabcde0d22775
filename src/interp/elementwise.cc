#include "interp/element.h"
#include "interp/evaluate.h"
#include "interp/positions.h"

namespace treadle::interp {
namespace {

Tensor map(ScalarOp op, const Tensors& operands, const TensorType& type) {
  const ScalarFunction function{op, operands.back().type().element, type.element};
  const std::vector<Elements> from(operands.begin(), operands.end());
  const Tensor result(type);
  const Elements to(result);
  std::array<Element, 3> arguments;
  for (int64_t position = 0, size = type.size(); position < size; ++position) {
    for (size_t i = 0; i < from.size(); ++i) arguments[i] = from[i][position];
    to.set(position, function(arguments[0], arguments[1], arguments[2]));
  }
  return result;
}

}  // namespace

Tensor converted(const Tensor& tensor, ElementType element) {
  return tensor.type().element == element ? tensor : map(ScalarOp::Convert, {tensor}, tensor.type().with(element));
}

Tensor evaluate(const op::Iota& iota, const Inputs& /*inputs*/) {
  const ScalarFunction convert{ScalarOp::Convert, ElementType::U64, iota.type.element};
  const Tensor result(iota.type);
  const Elements to(result);
  int64_t position = 0;
  for_each_index(iota.type.dims,
                 [&](const Dims& index) { to.set(position++, convert({static_cast<uint64_t>(index[iota.dim])})); });
  return result;
}

Tensor evaluate(const op::Elementwise& elementwise, const Inputs& inputs) {
  return map(elementwise.function, inputs.operands, inputs.result_type());
}

}  // namespace treadle::interp
