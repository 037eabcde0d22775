// Short complex transforms, one in each lane of a vector.
#pragma once

#include <complex>
#include <cstdint>
#include <vector>

namespace treadle::fft {

// The longest transform whose vectors fit the second-level cache, and the largest prime factor worth a butterfly.
inline constexpr int64_t kMaxKernelLength = 2048;
inline constexpr int kMaxRadix = 61;

// exp(-2 pi i k / order) for any k, from two short tables of higher precision.
class Roots {
 public:
  explicit Roots(int64_t order);

  template <typename T>
  std::complex<T> at(int64_t k) const {
    k %= order_;
    const Precise a = coarse_[k / std::ssize(fine_)];
    const Precise b = fine_[k % std::ssize(fine_)];
    const auto real = static_cast<T>(a.real() * b.real() - a.imag() * b.imag());
    const auto imag = static_cast<T>(a.real() * b.imag() + a.imag() * b.real());
    const bool is_on_an_axis = 4 * k % order_ == 0;
    return is_on_an_axis ? std::complex(std::round(real), std::round(imag)) : std::complex(real, imag);
  }

 private:
  using Precise = std::complex<long double>;

  int64_t order_;
  std::vector<Precise> coarse_, fine_;
};

// Transforms of `length` elements that read an array of dims [outer, middle, length, inner], and write one of dims
// [outer, length, middle, inner]. With a `middle` of 1 the two may be the same.
struct Lines {
  int64_t outer, middle, length, inner;

  int64_t count() const { return outer * middle * inner; }
};

template <typename T>
class Kernel {
 public:
  // The length has no factor above kMaxRadix. Results are multiplied by `scale`.
  Kernel(Lines lines, bool inverse, T scale);

  void operator()(const std::complex<T>* from, std::complex<T>* to) const;

  struct Plan {
    Lines lines;
    T sign, scale;  // An inverse transform is a forward one between two conjugations.
    std::vector<int> radices;
    std::vector<std::complex<T>> roots;
    std::vector<int32_t> place;  // Where the butterflies leave each frequency.
  };

 private:
  Plan plan_;
  int64_t lanes_;
  void (*transform_)(const Plan& plan, const T* from, T* to, int64_t first_line, void* work);
};

}  // namespace treadle::fft
