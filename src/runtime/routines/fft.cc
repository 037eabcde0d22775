// Transforms of any length and rank, built from the kernel's short ones.
#include <algorithm>
#include <bit>
#include <mutex>

#include "runtime/memory.h"
#include "runtime/routines/fft_kernel.h"
#include "runtime/routines/routines.h"
#include "runtime/simd.h"
#include "runtime/thread_pool.h"

#pragma clang fp contract(on)

namespace treadle {
namespace fft {
namespace {

constexpr int64_t kElementsPerTask = 4096;
// With fewer lines than this, most lanes would idle, so a transform of some length is split into many.
constexpr int64_t kFewLines = 4;
constexpr int64_t kMinSplitLength = 64;

using Step = std::function<void(const void* from, void* to)>;

// Without std::complex's slow recovery of infinities.
template <typename T>
TREADLE_SIMD std::complex<T> times(std::complex<T> a, std::complex<T> b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

// to[k] = ((a + b) + factors[k] * (a - b)) * scale, where a is from[k] and b the conjugate of mirror[-k]. This turns
// the transform of a real line's pairs into that of the line, and back.
template <typename T>
TREADLE_SIMD void untangle(const T* __restrict from, const T* __restrict mirror, const T* __restrict factors,
                           T* __restrict to, int64_t count, T scale) {
  for (int64_t k = 0; k < 2 * count; k += 2) {
    const T difference_re = from[k] - mirror[-k];
    const T difference_im = from[k + 1] + mirror[1 - k];
    to[k] = (from[k] + mirror[-k] + (factors[k] * difference_re - factors[k + 1] * difference_im)) * scale;
    to[k + 1] = (from[k + 1] - mirror[1 - k] + (factors[k] * difference_im + factors[k + 1] * difference_re)) * scale;
  }
}

bool has_only_factors_up_to(int64_t length, int limit) {
  for (int factor = 2; factor <= limit; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

// The least 2^a 3^b 5^c that is at least `minimum`.
int64_t convenient_length(int64_t minimum) {
  int64_t best = INT64_MAX;
  for (int64_t fives = 1; fives < 2 * minimum; fives *= 5) {
    for (int64_t odd = fives; odd < 2 * minimum; odd *= 3) {
      best = std::min<int64_t>(best, odd * std::bit_ceil<uint64_t>(ceil_div(minimum, odd)));
    }
  }
  return best;
}

// An array of dims [outer, length, inner], to be transformed along the middle.
struct Axis {
  int64_t outer, length, inner;

  int64_t size() const { return outer * length * inner; }
};

// Calls visit(outer, position, inner) for each element.
void for_each_element(Axis axis, const auto& visit) {
  parallel_for(axis.outer * axis.length, kElementsPerTask / axis.inner, [&](int64_t begin, int64_t end) {
    for (int64_t outer = begin / axis.length; outer * axis.length < end; ++outer) {
      const int64_t first = std::max<int64_t>(begin - outer * axis.length, 0);
      const int64_t last = std::min(end - outer * axis.length, axis.length);
      if (axis.inner == 1) {
        for (int64_t k = first; k < last; ++k) visit(outer, k, 0);
      } else {
        for (int64_t k = first; k < last; ++k) {
          for (int64_t i = 0; i < axis.inner; ++i) visit(outer, k, i);
        }
      }
    }
  });
}

template <typename T>
class Planner {
 public:
  using Complex = std::complex<T>;

  explicit Planner(bool inverse) : inverse_(inverse) {}

  // `dims` are those of the real array, if there is one.
  Step whole(Dims dims, int rank, bool real) const {
    const int64_t length = dims.back();
    const int64_t rows = product(dims) / length;
    const T scale = inverse_ ? 1.0 / product(std::span(dims).last(rank)) : 1;
    Step last_dim = !real             ? along({rows, length, 1}, scale)
                    : length % 2 == 0 ? even_real(rows, length / 2, scale)
                                      : odd_real(rows, length, scale);
    if (real) dims.back() = length / 2 + 1;
    std::vector<Step> others;
    for (size_t dim = dims.size() - rank; dim + 1 < dims.size(); ++dim) {
      const std::span all(dims);
      others.push_back(along({product(all.first(dim)), dims[dim], product(all.subspan(dim + 1))}, 1));
    }
    if (others.empty()) return last_dim;
    if (real && inverse_) {
      return [=, size = product(dims)](const void* from, void* to) {
        const Scratch half(size * sizeof(Complex));
        for (const Step& step : others) step(std::exchange(from, half.data()), half.data());
        last_dim(from, to);
      };
    }
    return [=](const void* from, void* to) {
      last_dim(from, to);
      for (const Step& step : others) step(to, to);
    };
  }

 private:
  Complex root(const Roots& roots, int64_t k) const { return inverse_ ? conj(roots.at<T>(k)) : roots.at<T>(k); }

  Step kernel(Lines lines, T scale) const {
    return [kernel = Kernel<T>(lines, inverse_, scale)](const void* from, void* to) {
      kernel(static_cast<const Complex*>(from), static_cast<Complex*>(to));
    };
  }

  // The step may work in place.
  Step along(Axis axis, T scale) const {
    if (!has_only_factors_up_to(axis.length, kMaxRadix)) return by_convolution(axis, scale);
    if (axis.length > kMaxKernelLength || (axis.outer * axis.inner < kFewLines && axis.length >= kMinSplitLength)) {
      return in_two_stages(axis, scale);
    }
    return kernel({axis.outer, 1, axis.length, axis.inner}, scale);
  }

  // Sees each line as a matrix: transforms its columns, twists it, and transforms its rows into columns.
  Step in_two_stages(Axis axis, T scale) const {
    int64_t width = std::min(static_cast<int64_t>(std::sqrt(axis.length)), kMaxKernelLength);
    while (axis.length % width != 0) --width;
    const int64_t height = axis.length / width;
    const Roots roots(axis.length);
    std::vector<Complex> twist;
    twist.reserve(axis.length);
    for (int64_t row = 0; row < height; ++row) {
      for (int64_t column = 0; column < width; ++column) twist.push_back(root(roots, row * column));
    }
    return [axis, twist = std::move(twist), columns = along({axis.outer, height, width * axis.inner}, 1),
            rows = kernel({axis.outer, height, width, axis.inner}, scale)](const void* from, void* to) {
      const Scratch matrix(axis.size() * sizeof(Complex));
      columns(from, matrix.data());
      multiply(axis, matrix.data<Complex>(), twist.data());
      rows(matrix.data(), to);
    };
  }

  static void multiply(Axis axis, Complex* data, const Complex* factors) {
    for_each_element(axis, [=](int64_t outer, int64_t k, int64_t i) {
      Complex& element = data[(outer * axis.length + k) * axis.inner + i];
      element = times(element, factors[k]);
    });
  }

  // Bluestein's algorithm: since 2jk = j^2 + k^2 - (k - j)^2, a transform is a convolution with a chirp, and a
  // convolution can be padded to a convenient length.
  Step by_convolution(Axis axis, T scale) const {
    const Axis padded{axis.outer, convenient_length(2 * axis.length - 1), axis.inner};
    const Roots roots(2 * axis.length);
    std::vector<Complex> chirp;
    std::vector<std::complex<double>> filter(padded.length);
    for (int64_t k = 0, square = 0; k < axis.length; square = (square + 2 * k + 1) % (2 * axis.length), ++k) {
      chirp.push_back(root(roots, square));
      filter[k] = filter[(padded.length - k) % padded.length] =
          roots.at<double>(inverse_ ? square : 2 * axis.length - square);
    }
    Planner<double>(false).along({1, padded.length, 1}, 1.0 / padded.length)(filter.data(), filter.data());

    return [axis, padded, chirp = std::move(chirp), spectrum = std::vector<Complex>(filter.begin(), filter.end()),
            forward = Planner(false).along(padded, 1),
            backward = Planner(true).along(padded, scale)](const void* from, void* to) {
      const Scratch scratch(padded.size() * sizeof(Complex));
      Complex* work = scratch.data<Complex>();
      const auto at = [](Axis array, int64_t outer, int64_t k, int64_t i) {
        return (outer * array.length + k) * array.inner + i;
      };
      for_each_element(padded, [&](int64_t outer, int64_t k, int64_t i) {
        work[at(padded, outer, k, i)] =
            k < axis.length ? times(static_cast<const Complex*>(from)[at(axis, outer, k, i)], chirp[k]) : Complex();
      });
      forward(work, work);
      multiply(padded, work, spectrum.data());
      backward(work, work);
      for_each_element(axis, [&](int64_t outer, int64_t k, int64_t i) {
        static_cast<Complex*>(to)[at(axis, outer, k, i)] = times(work[at(padded, outer, k, i)], chirp[k]);
      });
    };
  }

  // A real line of even length is a complex one of `half` that length.
  Step even_real(int64_t rows, int64_t half, T scale) const {
    const Roots roots(2 * half);
    std::vector<Complex> factors(half);
    for (int64_t k = 0; k < half; ++k) factors[k] = times(root(roots, k), Complex(0, inverse_ ? 1 : -1));
    const auto routine = simd::dispatch([]<int kBytes>() { return simd::compiled<kBytes, untangle<T>>(); });
    const auto untangle_line = [routine, half, factors = std::move(factors)](const Complex* from, Complex* to, T by) {
      const auto reals = [](const Complex* data) { return reinterpret_cast<const T*>(data); };
      routine(reals(from + 1), reals(from + half - 1), reals(factors.data() + 1), reinterpret_cast<T*>(to + 1),
              half - 1, by);
    };
    const auto for_each_row = [rows, half](const auto& visit) {
      parallel_for(rows, kElementsPerTask / half, [&](int64_t begin, int64_t end) {
        for (int64_t row = begin; row < end; ++row) visit(row * half, row * (half + 1));
      });
    };
    const Step pairs = along({rows, half, 1}, scale);

    if (inverse_) {
      return [=](const void* from, void* to) {
        for_each_row([&](int64_t packed, int64_t spread) {
          const Complex* source = static_cast<const Complex*>(from) + spread;
          Complex* target = static_cast<Complex*>(to) + packed;
          target[0] = {source[0].real() + source[half].real(), source[0].real() - source[half].real()};
          untangle_line(source, target, 1);
        });
        pairs(to, to);
      };
    }
    return [=](const void* from, void* to) {
      const Scratch work(rows * half * sizeof(Complex));
      pairs(from, work.data());
      for_each_row([&](int64_t packed, int64_t spread) {
        const Complex* source = work.data<Complex>() + packed;
        Complex* target = static_cast<Complex*>(to) + spread;
        target[0] = source[0].real() + source[0].imag();
        target[half] = source[0].real() - source[0].imag();
        untangle_line(source, target, 0.5);
      });
    };
  }

  // Through a complex transform of the whole length.
  Step odd_real(int64_t rows, int64_t length, T scale) const {
    const Axis full{rows, length, 1};
    const Axis half{rows, length / 2 + 1, 1};
    return [=, inverse = inverse_, transform = along(full, scale)](const void* from, void* to) {
      const Scratch scratch(full.size() * sizeof(Complex));
      Complex* work = scratch.data<Complex>();
      if (inverse) {
        for_each_element(full, [&](int64_t row, int64_t k, int64_t) {
          const Complex* line = static_cast<const Complex*>(from) + row * half.length;
          work[row * length + k] = k == 0 ? line[0].real() : k < half.length ? line[k] : conj(line[length - k]);
        });
        transform(work, work);
        std::transform(work, work + full.size(), static_cast<T*>(to), [](Complex value) { return value.real(); });
      } else {
        std::copy_n(static_cast<const T*>(from), full.size(), work);
        transform(work, work);
        for_each_element(half, [&](int64_t row, int64_t k, int64_t) {
          static_cast<Complex*>(to)[row * half.length + k] = work[row * length + k];
        });
      }
    };
  }

  friend class Planner<float>;

  bool inverse_;
};

struct Request {
  TensorType signal;  // The real array, if there is one.
  int64_t rank;
  bool inverse;
};

Request read_request(const CallSite& site) {
  if (site.operands.size() == 1 && site.results.size() == 1) {
    const bool inverse = site.integer("inverse") != 0;
    const Request request{inverse ? site.results[0] : site.operands[0], site.integer("rank"), inverse};
    const ElementType part = real_type(request.signal.element);
    if (is_native_float(part) && request.rank >= 1 && request.rank <= request.signal.rank()) {
      TensorType spectrum = request.signal.with(complex_type(part));
      if (request.signal.element == part && spectrum.dims.back() > 0)
        spectrum.dims.back() = spectrum.dims.back() / 2 + 1;
      if (spectrum == (inverse ? site.operands[0] : site.results[0])) return request;
    }
  }
  throw InvalidInput(site.location, "{} cannot turn {} into {}", site.target, site.operands, site.results);
}

Step plan(const Request& request) {
  const auto& [signal, rank, inverse] = request;
  if (signal.size() == 0) return [](const void*, void*) {};
  const bool real = is(signal.element, kFloat);
  return real_type(signal.element) == ElementType::F32 ? Planner<float>(inverse).whole(signal.dims, rank, real)
                                                       : Planner<double>(inverse).whole(signal.dims, rank, real);
}

}  // namespace
}  // namespace fft

BoundCall bind_fft(const CallSite& site) {
  // The tables are as long as the transform, so the first run makes them, and compiling does not.
  struct Lazy {
    std::mutex mutex;
    fft::Step step;
  };
  return [request = fft::read_request(site), lazy = std::make_shared<Lazy>()](
             std::span<void* const> operands, std::span<void* const> results, const CallContext&) {
    if (const std::scoped_lock lock(lazy->mutex); !lazy->step) lazy->step = fft::plan(request);
    lazy->step(operands[0], results[0]);
  };
}

}  // namespace treadle
