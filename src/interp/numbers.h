// Tensors as vectors of C++ numbers: uint64_t for integers, and any float or complex type for the rest.
#pragma once

#include "interp/element.h"

namespace treadle::interp {

template <typename Number>
std::vector<Number> numbers_of(const Tensor& tensor) {
  const ElementType type = tensor.type().element;
  const Elements elements(tensor);
  std::vector<Number> numbers(tensor.type().size());
  for (int64_t i = 0; i < std::ssize(numbers); ++i) {
    if constexpr (std::is_integral_v<Number>) {
      numbers[i] = integer_of(type, elements[i]);
    } else if constexpr (std::is_floating_point_v<Number>) {
      numbers[i] = decode_float(type, elements[i].bits);
    } else {
      numbers[i] = Number(complex_of(type, elements[i]));
    }
  }
  return numbers;
}

template <typename Number>
Tensor tensor_of(const TensorType& type, const std::vector<Number>& numbers) {
  const Tensor tensor(type);
  const Elements elements(tensor);
  for (int64_t i = 0; i < std::ssize(numbers); ++i) {
    if constexpr (std::is_integral_v<Number>) {
      elements.set(i, from_integer(type.element, type.element == ElementType::Bool ? numbers[i] != 0 : numbers[i]));
    } else {
      elements.set(i, from_complex(type.element, numbers[i]));
    }
  }
  return tensor;
}

}  // namespace treadle::interp
