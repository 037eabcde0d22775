#include "interp/evaluate.h"
#include "interp/numbers.h"
#include "interp/positions.h"

namespace treadle::interp {
namespace {

// Calls add_products(sums, lhs, rhs) on pointers to numbers of the accumulator type.
Tensor contract(const Tensor& lhs, const Tensor& rhs, const TensorType& type, const auto& add_products) {
  const ElementType accumulator = accumulator_type(lhs.type().element, rhs.type().element, type.element);
  const auto in = [&]<typename Number>(Number zero) {
    std::vector<Number> sums(type.size(), zero);
    add_products(sums.data(), numbers_of<Number>(converted(lhs, accumulator)).data(),
                 numbers_of<Number>(converted(rhs, accumulator)).data());
    return converted(tensor_of(type.with(accumulator), sums), type.element);
  };
  switch (accumulator) {
    case ElementType::F32: return in(float{});
    case ElementType::F64: return in(double{});
    case ElementType::C64: return in(std::complex<float>{});
    case ElementType::C128: return in(std::complex<double>{});
    default: return in(uint64_t{});
  }
}

template <typename Number>
void add_multiple(Number* __restrict sums, Number factor, const Number* __restrict row, int64_t count) {
  for (int64_t i = 0; i < count; ++i) sums[i] += factor * row[i];
}

}  // namespace

Tensor evaluate(const op::Dot& dot, const Inputs& inputs) {
  const Dims& lhs_dims = inputs[0].type().dims;
  const Dims& rhs_dims = inputs[1].type().dims;
  const Dims lhs_free = other_dims(std::ssize(lhs_dims), dot.lhs_batch, dot.lhs_contracting);
  const Dims rhs_free = other_dims(std::ssize(rhs_dims), dot.rhs_batch, dot.rhs_contracting);
  const int64_t batches = product(pick(lhs_dims, dot.lhs_batch));
  const int64_t rows = product(pick(lhs_dims, lhs_free));
  const int64_t depth = product(pick(lhs_dims, dot.lhs_contracting));
  const int64_t columns = product(pick(rhs_dims, rhs_free));

  return contract(transposed(inputs[0], joined(joined(dot.lhs_batch, lhs_free), dot.lhs_contracting)),
                  transposed(inputs[1], joined(joined(dot.rhs_batch, dot.rhs_contracting), rhs_free)),
                  inputs.result_type(), [&](auto* sums, const auto* lhs, const auto* rhs) {
                    for (int64_t row = 0; row < batches * rows; ++row)
                      for (int64_t k = 0; k < depth; ++k)
                        add_multiple(sums + row * columns, lhs[row * depth + k],
                                     rhs + (row / rows * depth + k) * columns, columns);
                  });
}

Tensor evaluate(const op::Convolution& convolution, const Inputs& inputs) {
  const op::WindowShape& window = convolution.window;
  const auto first_two_last = [](Dims order, bool swapped) {
    if (swapped) std::swap(order[0], order[1]);
    std::rotate(order.begin(), order.begin() + 2, order.end());
    return order;
  };
  // The input is (batch, feature, spatial...), the kernel (spatial..., input, output feature) and the sums
  // (spatial..., batch, feature).
  const Tensor input =
      padded_for(window, transposed(inputs[0], convolution.input_order), Tensor::scalar(inputs[0].type().element, 0));
  const Tensor kernel = transposed(inputs[1], first_two_last(convolution.kernel_order, true));
  const Dims sum_order = first_two_last(convolution.result_order, false);
  const Dims sum_dims = pick(inputs.result_type().dims, sum_order);

  const int64_t batches = sum_dims.end()[-2];
  const int64_t features = sum_dims.back();
  const int64_t depth = kernel.type().dims.end()[-2];
  const int64_t groups = convolution.feature_groups * convolution.batch_groups;
  const int64_t group_features = features / groups;
  const Dims strides = View::of(input).strides;
  const int64_t group_stride = convolution.batch_groups > 1 ? batches * strides[0] : depth * strides[1];
  const View spatial{Dims(strides.begin() + 2, strides.end())};
  const Dims starts = spatial.every(window.stride).positions(Dims(sum_dims.begin(), sum_dims.end() - 2));
  const Dims offsets = spatial.every(window.dilation).positions(window.size);

  const auto add_products = [&](auto* sums, const auto* lhs, const auto* rhs) {
    for (int64_t row = 0; row < std::ssize(starts) * batches; ++row) {
      const int64_t start = starts[row / batches] + row % batches * strides[0];
      for (int64_t tap = 0; tap < std::ssize(offsets); ++tap)
        for (int64_t k = 0; k < depth; ++k)
          for (int64_t group = 0; group < groups; ++group)
            add_multiple(sums + row * features + group * group_features,
                         lhs[start + offsets[tap] + group * group_stride + k * strides[1]],
                         rhs + (tap * depth + k) * features + group * group_features, group_features);
    }
  };
  return transposed(contract(input, kernel, {convolution.result, sum_dims}, add_products),
                    inverse_permutation(sum_order));
}

}  // namespace treadle::interp
