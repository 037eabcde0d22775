// Seeded randomness that is the same with every standard library.
#pragma once

#include <cmath>
#include <cstdlib>
#include <random>

#include "support/tensor.h"

namespace treadle {

class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  uint64_t bits() { return engine_(); }
  // Both ends are included.
  int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(bits() % (high - low + 1)); }
  double uniform(double low, double high) { return low + (high - low) * std::ldexp(double(bits() >> 11), -53); }
  bool chance(double probability) { return uniform(0, 1) < probability; }
  auto among(const auto& choices) { return std::data(choices)[between(0, std::ssize(choices) - 1)]; }
  template <typename T>
  T among(std::initializer_list<T> choices) {
    return among(std::span(choices));
  }

  Dims permutation(int64_t count) {
    Dims order = sequence(count);
    for (int64_t i = count - 1; i > 0; --i) std::swap(order[i], order[between(0, i)]);
    return order;
  }
  // In increasing order.
  Dims subset(int64_t count, double probability = 0.5) {
    Dims chosen;
    for (int64_t i = 0; i < count; ++i)
      if (chance(probability)) chosen.push_back(i);
    return chosen;
  }

 private:
  std::mt19937_64 engine_;
};

// The number of positions that Tensor::number takes: two for each complex element.
inline int64_t part_count(const TensorType& type) { return type.size() * (is(type.element, kComplex) ? 2 : 1); }

inline Tensor tensor_of(const TensorType& type, const std::function<double(int64_t position)>& number) {
  Tensor tensor(type);
  for (int64_t i = 0, count = part_count(type); i < count; ++i) tensor.set_number(i, number(i));
  return tensor;
}

// Tests are quick by default, and a variable makes them thorough.
inline int64_t number_from_environment(const char* variable, int64_t otherwise) {
  const char* text = std::getenv(variable);
  return text ? std::stoll(text) : otherwise;
}

}  // namespace treadle
