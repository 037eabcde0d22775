// Fourier transforms and triangular matrices, all in wide complex numbers.
#include <numbers>

#include "interp/evaluate.h"
#include "interp/numbers.h"
#include "interp/positions.h"

namespace treadle::interp {
namespace {

using Numbers = std::vector<WideComplex>;

// The n-th roots of unity, exact on the axes.
Numbers roots_of_unity(int64_t n, bool inverse) {
  Numbers roots;
  for (int64_t k = 0; k < n; ++k) {
    WideComplex root = std::polar(1.0L, std::numbers::pi_v<WideReal> / 2 * WideReal(4 * k % n) / WideReal(n));
    for (int64_t turn = 0; turn < 4 * k / n; ++turn) root = {-root.imag(), root.real()};
    roots.push_back(inverse ? root : std::conj(root));
  }
  return roots;
}

// Cooley and Tukey's split by the smallest factor of the length, which divides the number of roots.
Numbers discrete_fourier(const Numbers& line, const Numbers& roots) {
  const size_t n = line.size();
  if (n <= 1) return line;
  size_t factor = 2;
  while (n % factor != 0) ++factor;
  Numbers result(n);
  Numbers part(n / factor);
  for (size_t residue = 0; residue < factor; ++residue) {
    throw_if_interrupted();

    for (size_t i = 0; i < part.size(); ++i) part[i] = line[i * factor + residue];
    const Numbers spectrum = discrete_fourier(part, roots);
    for (size_t k = 0; k < n; ++k) result[k] += spectrum[k % part.size()] * roots[residue * k % n * (roots.size() / n)];
  }
  return result;
}

// Transforms `length` points along `dim` and keeps `kept`. Points beyond the array mirror those in it, conjugated.
void transform_along(Numbers& numbers, Dims& dims, int64_t dim, int64_t length, int64_t kept, bool inverse) {
  const Lines from(dims, dim);
  dims[dim] = kept;
  const Lines to(dims, dim);
  const Numbers roots = roots_of_unity(length, inverse);
  Numbers result(product(dims));
  Numbers line(length);
  for (size_t i = 0; length > 0 && from.length > 0 && i < to.starts.size(); ++i) {
    const auto point = [&](int64_t k) { return numbers[from.starts[i] + k * from.stride]; };
    for (int64_t k = 0; k < length; ++k) line[k] = k < from.length ? point(k) : std::conj(point(length - k));
    const Numbers spectrum = discrete_fourier(line, roots);
    for (int64_t k = 0; k < kept; ++k)
      result[to.starts[i] + k * to.stride] = inverse ? spectrum[k] / WideReal(length) : spectrum[k];
  }
  numbers = std::move(result);
}

// One matrix of a batch, or its transpose.
struct Matrix {
  Matrix(Numbers& numbers, const Dims& dims, int64_t batch, bool transpose)
      : data(numbers.data() + batch * dims.end()[-2] * dims.back()),
        row_stride(transpose ? 1 : dims.back()),
        column_stride(transpose ? dims.back() : 1) {}
  WideComplex& operator()(int64_t row, int64_t column) const { return data[row * row_stride + column * column_stride]; }

  WideComplex* data;
  int64_t row_stride, column_stride;
};

int64_t batch_count(const Dims& dims) { return product(std::span(dims).first(dims.size() - 2)); }

// Real numbers must not pick up the NaN of infinity times a zero imaginary part.
WideComplex times(WideComplex a, WideComplex b) { return a.imag() == 0 && b.imag() == 0 ? a.real() * b.real() : a * b; }
WideComplex over(WideComplex a, WideComplex b) { return a.imag() == 0 && b.imag() == 0 ? a.real() / b.real() : a / b; }

// Overwrites `a` with its lower factor. Returns whether it has one.
bool factorize(const Matrix& a, int64_t n) {
  for (int64_t j = 0; j < n; ++j) {
    for (int64_t i = j; i < n; ++i) {
      WideComplex rest = a(i, j);
      for (int64_t k = 0; k < j; ++k) rest -= times(a(i, k), std::conj(a(j, k)));
      if (i == j && !(rest.real() > 0)) return false;
      a(i, j) = i == j ? std::sqrt(rest.real()) : over(rest, a(j, j));
      if (i != j) a(j, i) = 0;
    }
  }
  return true;
}

}  // namespace

Tensor evaluate(const op::Fft& fft, const Inputs& inputs) {
  Numbers numbers = numbers_of<WideComplex>(inputs[0]);
  Dims dims = inputs[0].type().dims;
  const int64_t count = std::ssize(fft.length);
  // The last dim is halved first by a real transform, and restored last by its inverse.
  for (int64_t step = 0; step < count; ++step) {
    const int64_t i = fft.inverse ? step : count - 1 - step;
    const int64_t dim = std::ssize(dims) - count + i;
    transform_along(numbers, dims, dim, fft.length[i], inputs.result_type().dims[dim], fft.inverse);
  }
  return tensor_of(inputs.result_type(), numbers);
}

// As in XLA, the other triangle is zero, and a matrix that is not positive definite gives NaN throughout.
Tensor evaluate(const op::Cholesky& cholesky, const Inputs& inputs) {
  const Dims& dims = inputs.result_type().dims;
  const int64_t n = dims.back();
  Numbers numbers = numbers_of<WideComplex>(inputs[0]);
  for (int64_t batch = 0; batch < batch_count(dims); ++batch) {
    const Matrix a(numbers, dims, batch, !cholesky.lower);
    if (!factorize(a, n)) std::fill_n(a.data, n * n, WideComplex(NAN, NAN));
  }
  return tensor_of(inputs.result_type(), numbers);
}

Tensor evaluate(const op::TriangularSolve& solve, const Inputs& inputs) {
  Numbers coefficients = numbers_of<WideComplex>(inputs[0]);
  Numbers solution = numbers_of<WideComplex>(inputs[1]);
  if (solve.conjugate)
    for (WideComplex& coefficient : coefficients) coefficient = std::conj(coefficient);
  // x a = b is the transpose of a' x' = b'.
  const bool transpose = solve.transpose == solve.left_side;
  const bool lower = solve.lower != transpose;
  const Dims& dims = inputs.result_type().dims;
  const int64_t n = inputs[0].type().dims.back();
  const int64_t columns = dims.end()[solve.left_side ? -1 : -2];

  for (int64_t batch = 0; batch < batch_count(dims); ++batch) {
    const Matrix a(coefficients, inputs[0].type().dims, batch, transpose);
    const Matrix x(solution, dims, batch, !solve.left_side);
    for (int64_t step = 0; step < n; ++step) {
      const int64_t i = lower ? step : n - 1 - step;
      for (int64_t j = 0; j < columns; ++j) {
        for (int64_t k = lower ? 0 : i + 1; k < (lower ? i : n); ++k) x(i, j) -= times(a(i, k), x(k, j));
        if (!solve.unit_diagonal) x(i, j) = over(x(i, j), a(i, i));
      }
    }
  }
  return tensor_of(inputs.result_type(), solution);
}

}  // namespace treadle::interp
