// Decimation in frequency, in place, on separate vectors of real and imaginary parts. Since the lanes are independent
// transforms, no butterfly needs a shuffle, and the scrambled order of the results is undone as they are stored.
#include "runtime/routines/fft_kernel.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "runtime/memory.h"
#include "runtime/simd.h"
#include "runtime/thread_pool.h"

#pragma clang fp contract(on)

namespace treadle::fft {
namespace {

constexpr int64_t kVectorsPerTask = 1024;

template <typename T, int kLanes>
struct Pair {
  using V = simd::Vector<T, kLanes>;
  V re, im;

  TREADLE_SIMD Pair operator+(const Pair& other) const { return {re + other.re, im + other.im}; }
  TREADLE_SIMD Pair operator-(const Pair& other) const { return {re - other.re, im - other.im}; }
  TREADLE_SIMD Pair operator*(std::complex<T> w) const {
    return {re * w.real() - im * w.imag(), re * w.imag() + im * w.real()};
  }
  TREADLE_SIMD Pair plus_scaled(const Pair& other, T by) const { return {re + other.re * by, im + other.im * by}; }
  TREADLE_SIMD Pair times_minus_i() const { return {im, -re}; }
  // Times exp(-2 pi i / 8).
  TREADLE_SIMD Pair turned_an_eighth() const {
    constexpr T kHalfRoot = std::numbers::sqrt2_v<T> / 2;
    return {(re + im) * kHalfRoot, (im - re) * kHalfRoot};
  }
};

template <int kRadix, typename P>
TREADLE_SIMD void even_butterfly(P* x) {
  constexpr int kHalf = kRadix / 2;
  P sums[kHalf], differences[kHalf];
#pragma unroll
  for (int j = 0; j < kHalf; ++j) {
    sums[j] = x[j] + x[j + kHalf];
    differences[j] = x[j] - x[j + kHalf];
    const int eighths = j * 8 / kRadix;
    if (eighths & 1) differences[j] = differences[j].turned_an_eighth();
    if (eighths & 2) differences[j] = differences[j].times_minus_i();
  }
  if constexpr (kHalf > 1) {
    even_butterfly<kHalf>(sums);
    even_butterfly<kHalf>(differences);
  }
#pragma unroll
  for (int j = 0; j < kHalf; ++j) {
    x[2 * j] = sums[j];
    x[2 * j + 1] = differences[j];
  }
}

// Frequencies k and radix - k share their products. `roots[j * step]` is the j-th root of order `radix`.
template <int kCapacity, typename P, typename T>
TREADLE_SIMD void odd_butterfly(P* x, int radix, const std::complex<T>* roots, int64_t step) {
  P sums[kCapacity / 2 + 1], differences[kCapacity / 2 + 1];
  const P first = x[0];
  for (int j = 1; j <= radix / 2; ++j) {
    sums[j] = x[j] + x[radix - j];
    differences[j] = (x[j] - x[radix - j]).times_minus_i();
    x[0] = x[0] + sums[j];
  }
  for (int k = 1; k <= radix / 2; ++k) {
    P even = first, odd = {};
    for (int j = 1, turn = k; j <= radix / 2; ++j, turn += turn + k < radix ? k : k - radix) {
      even = even.plus_scaled(sums[j], roots[turn * step].real());
      odd = odd.plus_scaled(differences[j], -roots[turn * step].imag());
    }
    x[k] = even + odd;
    x[radix - k] = even - odd;
  }
}

// Splits each transform of `length` within the `total` into `radix` shorter ones. A `kRadix` of 0 stands for any.
template <int kRadix, typename P, typename T>
TREADLE_SIMD void pass(P* data, int64_t total, int64_t length, int any_radix, const std::complex<T>* roots) {
  constexpr int kCapacity = kRadix == 0 ? kMaxRadix : kRadix;
  const int radix = kRadix == 0 ? any_radix : kRadix;
  const int64_t part = length / radix;
  const int64_t step = total / length;
  for (P* block = data; block < data + total; block += length) {
    for (int64_t i = 0; i < part; ++i) {
      P x[kCapacity];
      for (int j = 0; j < radix; ++j) x[j] = block[i + j * part];
      if constexpr (kCapacity % 2 == 0) {
        even_butterfly<kRadix>(x);
      } else {
        odd_butterfly<kCapacity>(x, radix, roots, step * part);
      }
      block[i] = x[0];
      if (i == 0) {
        for (int j = 1; j < radix; ++j) block[j * part] = x[j];
      } else {
        for (int j = 1; j < radix; ++j) block[i + j * part] = x[j] * roots[i * j * step];
      }
    }
  }
}

// Where the lines of one vector lie in an array, counted in reals.
template <typename T, int kLanes>
class Group {
 public:
  using P = Pair<T, kLanes>;
  using V = P::V;

  TREADLE_SIMD Group(const Lines& lines, int64_t first, bool is_source)
      : length_(lines.length),
        step_(2 * lines.inner * (is_source ? 1 : lines.middle)),
        count_(std::min<int64_t>(kLanes, lines.count() - first)) {
    const int64_t run = step_ / 2;  // This many lines in a row start side by side.
    for (int lane = 0; lane < kLanes; ++lane) {
      const int64_t line = first + std::min(lane, count_ - 1);  // Spare lanes repeat the last line.
      starts_[lane] = line / run * length_ * step_ + 2 * (line % run);
    }
    side_by_side_ = first % run + count_ <= run;
  }

  TREADLE_SIMD void read(const T* from, P* to, T sign) const {
    int64_t i = 0;
    for (; step_ == 2 && i + kLanes / 2 <= length_; i += kLanes / 2) {
      V block[kLanes];
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) block[lane] = simd::load<kLanes>(from + starts_[lane] + 2 * i);
      simd::transpose(block);
#pragma unroll
      for (int j = 0; j < kLanes / 2; ++j) to[i + j] = {block[2 * j], block[2 * j + 1] * sign};
    }
    for (; i < length_; ++i) {
      const T* at = from + i * step_;
      simd::Vector<T, 2 * kLanes> both;
      if (side_by_side_ && count_ == kLanes) {
        both = simd::load<2 * kLanes>(at + starts_[0]);
      } else {
#pragma unroll
        for (int j = 0; j < 2 * kLanes; ++j) both[j] = at[starts_[j / 2] + j % 2];
      }
      to[i] = {both.even, both.odd * sign};
    }
  }

  TREADLE_SIMD void write(const P* from, const int32_t* place, T* to, T real_scale, T imag_scale) const {
    int64_t i = 0;
    for (; step_ == 2 && i + kLanes / 2 <= length_; i += kLanes / 2) {
      V block[kLanes];
#pragma unroll
      for (int j = 0; j < kLanes / 2; ++j) {
        block[2 * j] = from[place[i + j]].re * real_scale;
        block[2 * j + 1] = from[place[i + j]].im * imag_scale;
      }
      simd::transpose(block);
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) simd::store(to + starts_[lane] + 2 * i, block[lane]);
    }
    for (; i < length_; ++i) {
      T* at = to + i * step_;
      simd::Vector<T, 2 * kLanes> both = {};
      both.even = from[place[i]].re * real_scale;
      both.odd = from[place[i]].im * imag_scale;
      if (side_by_side_ && count_ == kLanes) {
        simd::store(at + starts_[0], both);
      } else {
#pragma unroll
        for (int j = 0; j < 2 * kLanes; ++j) at[starts_[j / 2] + j % 2] = both[j];
      }
    }
  }

 private:
  int64_t length_, step_;
  int count_;
  int64_t starts_[kLanes];
  bool side_by_side_;
};

template <typename T, int kLanes>
TREADLE_SIMD void transform_group(const typename Kernel<T>::Plan& plan, const T* from, T* to, int64_t first_line,
                                  void* work) {
  auto* data = static_cast<Pair<T, kLanes>*>(work);
  Group<T, kLanes>(plan.lines, first_line, /*is_source=*/true).read(from, data, plan.sign);
  const int64_t total = plan.lines.length;
  const std::complex<T>* roots = plan.roots.data();
  for (int64_t length = total; const int radix : plan.radices) {
    switch (radix) {
      case 2: pass<2>(data, total, length, radix, roots); break;
      case 3: pass<3>(data, total, length, radix, roots); break;
      case 4: pass<4>(data, total, length, radix, roots); break;
      case 5: pass<5>(data, total, length, radix, roots); break;
      case 8: pass<8>(data, total, length, radix, roots); break;
      default: pass<0>(data, total, length, radix, roots);
    }
    length /= radix;
  }
  Group<T, kLanes>(plan.lines, first_line, /*is_source=*/false)
      .write(data, plan.place.data(), to, plan.scale, plan.scale * plan.sign);
}

std::vector<int> radices_of(int64_t length) {
  std::vector<int> radices;
  const auto take = [&](int radix) {
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  };
  for (const int radix : {8, 4, 2}) take(radix);
  for (int radix = 3; radix <= kMaxRadix; radix += 2) take(radix);
  return radices;
}

// The digits of each frequency, reversed.
std::vector<int32_t> scrambled_places(int64_t length, const std::vector<int>& radices) {
  std::vector<int32_t> places = {0};
  for (const int radix : radices) {
    length /= radix;
    const size_t known = places.size();
    for (size_t k = known; k < known * radix; ++k) places.push_back(places[k - known] + length);
  }
  return places;
}

}  // namespace

Roots::Roots(int64_t order) : order_(order) {
  const auto root = [&](int64_t k) { return std::polar(1.0L, -2 * std::numbers::pi_v<long double> * k / order); };
  const auto stride = static_cast<int64_t>(std::sqrt(order));
  for (int64_t k = 0; k < stride; ++k) fine_.push_back(root(k));
  for (int64_t k = 0; k < order; k += stride) coarse_.push_back(root(k));
}

template <typename T>
Kernel<T>::Kernel(Lines lines, bool inverse, T scale)
    : plan_{lines, T(inverse ? -1 : 1), scale, radices_of(lines.length)} {
  plan_.place = scrambled_places(lines.length, plan_.radices);
  const Roots roots(lines.length);
  for (int64_t k = 0; k < lines.length; ++k) plan_.roots.push_back(roots.at<T>(k));
  simd::dispatch([&]<int kBytes>() {
    lanes_ = kBytes / sizeof(T);
    transform_ = simd::compiled<kBytes, transform_group<T, kBytes / sizeof(T)>>();
  });
}

template <typename T>
void Kernel<T>::operator()(const std::complex<T>* from, std::complex<T>* to) const {
  const int64_t length = plan_.lines.length;
  parallel_for(ceil_div(plan_.lines.count(), lanes_), kVectorsPerTask / length, [&](int64_t begin, int64_t end) {
    const Scratch work(length * lanes_ * sizeof(std::complex<T>));
    for (int64_t group = begin; group < end; ++group) {
      transform_(plan_, reinterpret_cast<const T*>(from), reinterpret_cast<T*>(to), group * lanes_, work.data());
    }
  });
}

template class Kernel<float>;
template class Kernel<double>;

}  // namespace treadle::fft
