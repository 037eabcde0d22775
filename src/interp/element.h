// Single elements of any type, and the elementwise functions on them.
#pragma once

#include <complex>
#include <cstring>

#include "support/scalar_op.h"
#include "support/tensor.h"

namespace treadle::interp {

// The encoding of one element, whose type is kept elsewhere.
struct Element {
  uint64_t bits = 0;
  uint64_t imaginary_bits = 0;
};

// Wider than any element type, so that a result computed in it needs only one rounding.
using WideReal = long double;
using WideComplex = std::complex<WideReal>;

// The elements of a tensor by row-major position. It must not outlive the tensor.
class Elements {
 public:
  explicit Elements(const Tensor& tensor)
      : data_(tensor.data()),
        width_(byte_width(real_type(tensor.type().element))),
        is_complex_(is(tensor.type().element, kComplex)) {}

  Element operator[](int64_t position) const {
    return is_complex_ ? Element{load(2 * position), load(2 * position + 1)} : Element{load(position)};
  }
  void set(int64_t position, Element element) const {
    store(is_complex_ ? 2 * position : position, element.bits);
    if (is_complex_) store(2 * position + 1, element.imaginary_bits);
  }

 private:
  uint64_t load(int64_t part) const {
    uint64_t bits = 0;
    copy(&bits, data_ + part * width_);
    return bits;
  }
  void store(int64_t part, uint64_t bits) const { copy(data_ + part * width_, &bits); }
  // Copies of a constant size become single moves.
  void copy(void* to, const void* from) const {
    switch (width_) {
      case 1: std::memcpy(to, from, 1); break;
      case 2: std::memcpy(to, from, 2); break;
      case 4: std::memcpy(to, from, 4); break;
      default: std::memcpy(to, from, 8); break;
    }
  }

  std::byte* data_;
  int64_t width_;
  bool is_complex_;
};

// Sign-extended for signed types.
int64_t integer_of(ElementType type, Element element);
// Keeps the low bits.
Element from_integer(ElementType type, uint64_t value);
// For float and complex types. A float type drops the imaginary part.
WideComplex complex_of(ElementType type, Element element);
Element from_complex(ElementType type, WideComplex value);

// One elementwise function at fixed types. `operand` is the type of its last operand.
struct ScalarFunction {
  ScalarOp function;
  ElementType operand, result;

  Element operator()(Element a, Element b = {}, Element c = {}) const;
};

}  // namespace treadle::interp
