#include "support/tensor.h"

#include <cstdlib>
#include <cstring>

#include "support/error.h"

namespace treadle {

Tensor::Tensor(TensorType type) : type_(std::move(type)) {
  const size_t bytes = (static_cast<size_t>(type_.bytes()) / kAlignment + 1) * kAlignment;
  auto* memory = static_cast<std::byte*>(std::aligned_alloc(kAlignment, bytes));
  if (!memory) throw ResourceExhausted("out of memory for an array of type {}", type_);
  data_.reset(memory, std::free);
  std::memset(memory, 0, bytes);
}

Tensor Tensor::scalar(ElementType element, double value) {
  Tensor tensor(TensorType{element, {}});
  tensor.set_number(0, value);
  return tensor;
}

Tensor Tensor::scalar_bits(ElementType element, uint64_t bits) {
  Tensor tensor(TensorType{element, {}});
  tensor.set_bits(0, bits);
  return tensor;
}

uint64_t Tensor::bits(int64_t position) const {
  const int64_t width = byte_width(real_type(type_.element));
  uint64_t bits = 0;
  std::memcpy(&bits, data() + position * width, width);
  return bits;
}

int64_t Tensor::integer(int64_t position) const {
  const int unused = is(type_.element, kSigned) ? 64 - bit_width(type_.element) : 0;
  return static_cast<int64_t>(bits(position) << unused) >> unused;
}

double Tensor::number(int64_t position) const {
  if (is(type_.element, kInexact)) return decode_float(real_type(type_.element), bits(position));
  return is(type_.element, kSigned) ? static_cast<double>(integer(position)) : static_cast<double>(bits(position));
}

void Tensor::set_bits(int64_t position, uint64_t bits) {
  const ElementType part = real_type(type_.element);
  bits &= ~uint64_t{0} >> (64 - bit_width(part));
  std::memcpy(data() + position * byte_width(part), &bits, byte_width(part));
}

void Tensor::set_number(int64_t position, double value) {
  if (is(type_.element, kInexact)) return set_bits(position, encode_float(real_type(type_.element), value));
  if (type_.element == ElementType::Bool) return set_bits(position, value != 0 ? 1 : 0);
  set_bits(position, value < 0 ? static_cast<uint64_t>(static_cast<int64_t>(value)) : static_cast<uint64_t>(value));
}

bool Tensor::operator==(const Tensor& other) const {
  return type_ == other.type_ && (data() == other.data() || std::memcmp(data(), other.data(), type_.bytes()) == 0);
}

}  // namespace treadle
