#include "cli/random_values.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>

#include "runtime/memory.h"
#include "runtime/thread_pool.h"

namespace treadle::cli {
namespace {

// The quantiles of the standard normal distribution, at evenly spaced probabilities.
constexpr int kQuantileBits = 12;
const auto& normal_quantiles() {
  static const auto kQuantiles = [] {
    std::array<double, (1 << kQuantileBits) + 1> quantiles{};
    double x = -4;
    for (size_t i = 0; i < quantiles.size(); quantiles[i++] = x) {
      const double probability = (static_cast<double>(i) + 0.5) / quantiles.size();
      for (int step = 0; step < 8; ++step)  // Newton's method, from the quantile before.
        x -= (std::erfc(-x / std::numbers::sqrt2) / 2 - probability) * std::sqrt(2 * std::numbers::pi) *
             std::exp(x * x / 2);
    }
    return quantiles;
  }();
  return kQuantiles;
}

// Inputs may take gigabytes, and the standard library's normal distribution is much slower than interpolating
// between quantiles. The price is that the tails end at 3.7 deviations.
void fill_at_random(Tensor& tensor, int64_t begin, int64_t end, uint64_t seed) {
  std::mt19937_64 engine(seed);
  const auto normal = [&, &quantiles = normal_quantiles()] {
    const uint64_t bits = engine();
    const size_t below = bits >> (64 - kQuantileBits);
    return quantiles[below] + (quantiles[below + 1] - quantiles[below]) * static_cast<uint32_t>(bits) * 0x1p-32;
  };
  const auto fill = [&](auto* numbers) { std::generate(numbers + begin, numbers + end, normal); };
  const ElementType part = real_type(tensor.type().element);
  if (part == ElementType::F32) return fill(reinterpret_cast<float*>(tensor.data()));
  if (part == ElementType::F64) return fill(reinterpret_cast<double*>(tensor.data()));
  for (int64_t i = begin; i < end; ++i) {
    if (is(part, kFloat))
      tensor.set_number(i, part == ElementType::F8E8M0FNU ? std::abs(normal()) : normal());
    else
      tensor.set_bits(i, engine() % 4);
  }
}

}  // namespace

// Each chunk has a stream of its own, so the values do not depend on the number of threads.
Tensor RandomValues::operator()(const TensorType& type) {
  constexpr int64_t kChunk = 1 << 16;
  Tensor tensor = allocate_tensor(type);
  const int64_t count = type.bytes() / byte_width(real_type(type.element));
  const int64_t chunks = ceil_div(count, kChunk);
  parallel_for(chunks, 1, [&](int64_t begin, int64_t end) {
    for (int64_t chunk = begin; chunk < end; ++chunk)
      fill_at_random(tensor, chunk * kChunk, std::min(count, (chunk + 1) * kChunk), next_stream_ + chunk);
  });
  next_stream_ += chunks;
  return tensor;
}

}  // namespace treadle::cli
