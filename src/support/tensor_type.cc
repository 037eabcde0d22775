#include "support/tensor_type.h"

#include <algorithm>
#include <numeric>

#include "support/error.h"

namespace treadle {

int64_t product(std::span<const int64_t> dims) {
  int64_t result = 1;
  bool overflowed = false;
  for (int64_t dim : dims) {
    if (dim == 0) return 0;
    overflowed |= __builtin_mul_overflow(result, dim, &result);
  }
  if (overflowed) throw ResourceExhausted("the size of an array of [{}] does not fit in 64 bits", fmt::join(dims, ","));
  return result;
}

Dims row_major_strides(std::span<const int64_t> dims) {
  Dims strides(dims.size(), 1);
  for (int64_t d = std::ssize(dims) - 1; d > 0; --d) strides[d - 1] = product(std::array{strides[d], dims[d]});
  return strides;
}

Dims sequence(int64_t count) { return sequence(0, count); }

Dims sequence(int64_t first, int64_t limit) {
  Dims result(limit - first);
  std::iota(result.begin(), result.end(), first);
  return result;
}

Dims pick(std::span<const int64_t> values, std::span<const int64_t> positions) {
  Dims result;
  result.reserve(positions.size());
  for (int64_t position : positions) result.push_back(values[position]);
  return result;
}

Dims other_dims(int64_t rank, std::span<const int64_t> taken, std::span<const int64_t> also_taken) {
  Dims result;
  for (int64_t d = 0; d < rank; ++d)
    if (std::ranges::count(taken, d) + std::ranges::count(also_taken, d) == 0) result.push_back(d);
  return result;
}

Dims inverse_permutation(std::span<const int64_t> permutation) {
  Dims inverse(permutation.size());
  for (int64_t d = 0; d < std::ssize(permutation); ++d) inverse[permutation[d]] = d;
  return inverse;
}

Dims joined(std::span<const int64_t> first, std::span<const int64_t> second) {
  Dims result(first.begin(), first.end());
  result.insert(result.end(), second.begin(), second.end());
  return result;
}

Dims without_unit_dims(Dims dims) {
  std::erase(dims, 1);
  return dims;
}

int64_t TensorType::bytes() const { return product(std::array{size(), byte_width(element)}); }

std::string to_string(const TensorType& type) { return fmt::format("{}[{}]", type.element, fmt::join(type.dims, ",")); }

}  // namespace treadle
