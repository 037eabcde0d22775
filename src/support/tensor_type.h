#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "support/element_type.h"

namespace treadle {

// Sizes, positions, strides or dimension numbers: one per dimension.
using Dims = std::vector<int64_t>;

// Throws ResourceExhausted if the product does not fit in 63 bits.
int64_t product(std::span<const int64_t> dims);
Dims row_major_strides(std::span<const int64_t> dims);
// 0, 1, ..., count - 1.
Dims sequence(int64_t count);
// first, first + 1, ..., limit - 1.
Dims sequence(int64_t first, int64_t limit);
// values[positions[0]], values[positions[1]], ...
Dims pick(std::span<const int64_t> values, std::span<const int64_t> positions);
// The dimension numbers below `rank` that are in neither list.
Dims other_dims(int64_t rank, std::span<const int64_t> taken, std::span<const int64_t> also_taken = {});
Dims inverse_permutation(std::span<const int64_t> permutation);
Dims joined(std::span<const int64_t> first, std::span<const int64_t> second);
Dims without_unit_dims(Dims dims);

constexpr int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b > 0 ? 1 : 0); }
constexpr int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

// A dense row-major array of static shape.
struct TensorType {
  ElementType element = ElementType::F32;
  Dims dims;

  int rank() const { return static_cast<int>(dims.size()); }
  int64_t size() const { return product(dims); }
  int64_t bytes() const;
  TensorType with(ElementType other) const { return {other, dims}; }

  bool operator==(const TensorType&) const = default;
};

// "f32[8,3]"
std::string to_string(const TensorType& type);

}  // namespace treadle

template <>
struct fmt::formatter<treadle::TensorType> : formatter<std::string_view> {
  auto format(const treadle::TensorType& type, format_context& context) const {
    return formatter<std::string_view>::format(to_string(type), context);
  }
};
