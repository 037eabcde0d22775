#pragma once

#include <cstddef>
#include <memory>

#include "support/tensor_type.h"

namespace treadle {

// An array in host memory. Copies share their elements, so write only to a tensor that you have just made.
class Tensor {
 public:
  static constexpr size_t kAlignment = 64;

  Tensor() = default;
  // All bits zero.
  explicit Tensor(TensorType type);
  // Shares memory that someone else allocated.
  Tensor(TensorType type, std::shared_ptr<std::byte[]> data) : type_(std::move(type)), data_(std::move(data)) {}
  static Tensor scalar(ElementType element, double value);
  static Tensor scalar_bits(ElementType element, uint64_t bits);

  const TensorType& type() const { return type_; }
  std::byte* data() const { return data_.get(); }
  // The same bytes as another type of equal size.
  Tensor viewed_as(TensorType type) const { return {std::move(type), data_}; }

  // Elements by row-major position. A complex tensor counts its parts here: 2i is real and 2i + 1 imaginary.
  uint64_t bits(int64_t position) const;
  int64_t integer(int64_t position) const;  // Sign-extended for signed types.
  double number(int64_t position) const;
  void set_bits(int64_t position, uint64_t bits);  // Keeps the low bits.
  void set_number(int64_t position, double value);

  // Same type and same bits.
  bool operator==(const Tensor& other) const;

 private:
  TensorType type_;
  std::shared_ptr<std::byte[]> data_;
};

}  // namespace treadle
