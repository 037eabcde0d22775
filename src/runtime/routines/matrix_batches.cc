// Each lane of a vector holds one matrix of a batch, so these are the plain algorithms on single numbers. Matrices in
// memory are column-major.
#include <algorithm>

#include "runtime/memory.h"
#include "runtime/routines/routines.h"
#include "runtime/simd.h"
#include "runtime/thread_pool.h"

#pragma clang fp contract(on)

namespace treadle {
namespace {

using simd::Vector;

enum class Algorithm : uint8_t { Cholesky, Lu, TriangularSolve };

// Every problem is seen as one with a lower triangle on the left.
struct Problem {
  Algorithm algorithm;
  int64_t batch, n;
  int64_t rows, columns;  // Of the matrices that are overwritten.
  bool transposes_a = false, transposes_x = false, reverses = false, has_unit_diagonal = false;
};

struct Share {
  const Problem& problem;
  std::span<void* const> operands, results;
  int64_t begin, end;
  void* room;
};

template <typename T, int kLanes>
struct InLanes {
  using Entry = Vector<T, kLanes>;
  using Counts = decltype(Entry() < Entry());

  struct Matrix {
    Entry* first;
    int64_t row_stride, column_stride;

    TREADLE_SIMD Entry& operator()(int64_t row, int64_t column) const {
      return first[row * row_stride + column * column_stride];
    }
    TREADLE_SIMD Matrix transposed() const { return {first, column_stride, row_stride}; }
    TREADLE_SIMD Matrix upside_down(int64_t rows) const { return {&(*this)(rows - 1, 0), -row_stride, column_stride}; }
  };

  // Spare lanes repeat the last matrix. Both go a square at a time, so they use the room up to a whole one.
  TREADLE_SIMD static void load(Entry* to, const T* from, int64_t size, int64_t count) {
    for (int64_t i = 0; i < size; i += kLanes) {
      Entry square[kLanes];
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        const T* entries = from + std::min<int64_t>(lane, count - 1) * size + i;
        square[lane] = i + kLanes <= size ? simd::load<kLanes>(entries) : simd::load_first<kLanes>(entries, size - i);
      }
      simd::transpose(square);
      std::memcpy(to + i, square, sizeof square);
    }
  }

  TREADLE_SIMD static void store(T* to, const Entry* from, int64_t size, int64_t count) {
    for (int64_t i = 0; i < size; i += kLanes) {
      Entry square[kLanes];
      std::memcpy(square, from + i, sizeof square);
      simd::transpose(square);
      for (int lane = 0; lane < count; ++lane) {
        T* entries = to + lane * size + i;
        i + kLanes <= size ? simd::store(entries, square[lane]) : simd::store_first(entries, square[lane], size - i);
      }
    }
  }

  // a(i, j) -= sum over k below j of a(i, k) * b(j, k), for `kRows` rows from i on.
  template <int kRows>
  TREADLE_SIMD static void eliminate_rows(Matrix a, Matrix b, int64_t i, int64_t j) {
    Entry rest[kRows];
#pragma unroll
    for (int r = 0; r < kRows; ++r) rest[r] = a(i + r, j);
    for (int64_t k = 0; k < j; ++k) {
#pragma unroll
      for (int r = 0; r < kRows; ++r) rest[r] -= a(i + r, k) * b(j, k);
    }
#pragma unroll
    for (int r = 0; r < kRows; ++r) a(i + r, j) = rest[r];
  }

  TREADLE_SIMD static void eliminate(Matrix a, Matrix b, int64_t begin, int64_t end, int64_t j) {
    for (; begin + 4 <= end; begin += 4) eliminate_rows<4>(a, b, begin, j);
    for (; begin < end; ++begin) eliminate_rows<1>(a, b, begin, j);
  }

  TREADLE_SIMD static void divide(Matrix a, int64_t begin, int64_t end, int64_t j, Entry divisor) {
    for (; begin < end; ++begin) a(begin, j) /= divisor;
  }

  // LAPACK's `info` counts from 1 to the first step that failed.
  TREADLE_SIMD static void note_failure(Counts& info, Counts fails, int step) {
    info = (info == 0) & fails ? Counts(step + 1) : info;
  }

  TREADLE_SIMD static void cholesky(Matrix a, int n, Counts& info) {
    for (int j = 0; j < n; ++j) {
      eliminate(a, a, j, n, j);
      note_failure(info, ~(a(j, j) > 0), j);
      a(j, j) = __builtin_elementwise_sqrt(a(j, j));
      divide(a, j + 1, n, j, a(j, j));
    }
  }

  // Crout's order, which finishes one column and one row a step.
  TREADLE_SIMD static void lu(Matrix a, int n, int32_t* pivots, int64_t count, Counts& info) {
    for (int j = 0; j < n; ++j) {
      eliminate(a, a.transposed(), j, n, j);
      Counts pivot = j;
      Entry largest = __builtin_elementwise_abs(a(j, j));
      for (int i = j + 1; i < n; ++i) {
        const Entry size = __builtin_elementwise_abs(a(i, j));
        pivot = size > largest ? Counts(i) : pivot;
        largest = size > largest ? size : largest;
      }
      for (int lane = 0; lane < count; ++lane) {
        const int64_t row = pivot[lane];
        pivots[lane * n + j] = static_cast<int32_t>(row + 1);
        for (int k = 0; row != j && k < n; ++k)
          std::swap(reinterpret_cast<T*>(&a(j, k))[lane], reinterpret_cast<T*>(&a(row, k))[lane]);
      }
      note_failure(info, a(j, j) == 0, j);
      divide(a, j + 1, n, j, a(j, j) == 0 ? Entry(1) : a(j, j));
      eliminate(a.transposed(), a, j + 1, n, j);
    }
  }

  TREADLE_SIMD static void triangular_solve(const Problem& p, Matrix a, Matrix x) {
    if (p.transposes_x) x = x.transposed();
    if (p.reverses) {
      a = a.upside_down(p.n).transposed().upside_down(p.n).transposed();
      x = x.upside_down(p.n);
    }
    const int64_t systems = p.rows * p.columns / p.n;
    for (int64_t j = 0; j < p.n; ++j) {
      eliminate(x.transposed(), a, 0, systems, j);
      if (!p.has_unit_diagonal) divide(x.transposed(), 0, systems, j, a(j, j));
    }
  }

  TREADLE_SIMD static void run(const Share* share) {
    const Problem& p = share->problem;
    const int64_t size = p.rows * p.columns;
    const int n = static_cast<int>(p.n);
    const Matrix x{static_cast<Entry*>(share->room), 1, p.rows};
    const Matrix stored{p.algorithm == Algorithm::TriangularSolve ? x.first + size : x.first, 1, n};
    const Matrix a = p.transposes_a ? stored.transposed() : stored;
    for (int64_t first = share->begin; first < share->end; first += kLanes) {
      const int64_t count = std::min<int64_t>(kLanes, share->end - first);
      load(x.first, static_cast<const T*>(share->operands.back()) + first * size, size, count);
      if (p.algorithm == Algorithm::TriangularSolve) {
        load(a.first, static_cast<const T*>(share->operands[0]) + first * p.n * p.n, p.n * p.n, count);
        triangular_solve(p, a, x);
      } else {
        Counts info = 0;
        if (p.algorithm == Algorithm::Cholesky)
          cholesky(a, n, info);
        else
          lu(a, n, static_cast<int32_t*>(share->results[1]) + first * n, count, info);
        for (int lane = 0; lane < count; ++lane)
          static_cast<int32_t*>(share->results.back())[first + lane] = static_cast<int32_t>(info[lane]);
      }
      store(static_cast<T*>(share->results[0]) + first * size, x.first, size, count);
    }
  }
};

Problem describe(const CallSite& site) {
  const Algorithm algorithm = site.target == kCholeskyTarget ? Algorithm::Cholesky
                              : site.target == kLuTarget     ? Algorithm::Lu
                                                             : Algorithm::TriangularSolve;
  const auto require = [&](bool holds) {
    if (!holds)
      throw InvalidInput(site.location, "{} cannot turn {} into {}", site.target, site.operands, site.results);
  };
  require(site.operands.size() == (algorithm == Algorithm::TriangularSolve ? 2 : 1));
  const TensorType& x = site.operands.back();
  require(x.rank() >= 2 && x.size() > 0 && is_native_float(x.element));
  const Dims batch(x.dims.begin(), x.dims.end() - 2);
  const auto option_is = [&](std::string_view name, char letter) { return site.integer(name) == letter; };

  Problem problem{algorithm, product(batch), x.dims.end()[-2], x.dims.end()[-2], x.dims.back()};
  if (algorithm == Algorithm::Cholesky) problem.transposes_a = !option_is("uplo", 'L');
  if (algorithm == Algorithm::TriangularSolve) {
    // x a = b is the transpose of a' x' = b'.
    problem.transposes_x = !option_is("side", 'L');
    problem.transposes_a = option_is("trans_x", 'N') == problem.transposes_x;
    problem.reverses = option_is("uplo", 'L') == problem.transposes_a;
    problem.has_unit_diagonal = option_is("diag", 'U');
    if (problem.transposes_x) problem.n = problem.columns;
  }
  std::vector<TensorType> results{x};
  if (algorithm == Algorithm::Lu) results.push_back({ElementType::S32, joined(batch, Dims{problem.n})});
  if (algorithm != Algorithm::TriangularSolve) results.push_back({ElementType::S32, batch});
  require(site.results == results &&
          site.operands[0] == TensorType{x.element, joined(batch, Dims{problem.n, problem.n})});
  return problem;
}

}  // namespace

BoundCall bind_matrix_batch(const CallSite& site) {
  constexpr int64_t kVectorBytes = 64, kMostLanes = 16, kProductsPerTask = 50'000;
  const auto run = simd::dispatch([&]<int kBytes>() {
    return site.operands.empty() || site.operands[0].element == ElementType::F32
               ? simd::compiled<kBytes, InLanes<float, kBytes / 4>::run>()
               : simd::compiled<kBytes, InLanes<double, kBytes / 8>::run>();
  });
  return [run, problem = describe(site)](std::span<void* const> operands, std::span<void* const> results,
                                         const CallContext&) {
    const int64_t size = problem.rows * problem.columns;
    parallel_for(problem.batch, round_up(ceil_div(kProductsPerTask, size * problem.n), kMostLanes),
                 [&](int64_t begin, int64_t end) {
                   const Scratch room((size + problem.n * problem.n + kMostLanes) * kVectorBytes);
                   const Share share{problem, operands, results, begin, end, room.data()};
                   run(&share);
                 });
  };
}

}  // namespace treadle
