// Steps whose results are inexact, but so near to known numbers that rounding them hides the error.
#include "graph/formula.h"
#include "random_programs/generator.h"

namespace treadle::fuzz {
namespace {

using enum ElementType;
using enum ScalarOp;
using formula::Array;

// Off the diagonal, matrices hold whole numbers over this. That keeps them well conditioned.
constexpr double kScale = 256;

// A transform and its inverse.
void fourier(Generator& g) {
  const bool is_real = g.random.chance(0.5);
  const Value value = g.tamed(g.some_array(), is_real ? g.random.among({F32, F64}) : g.random.among({C64, C128}));
  const Dims length(value.dims().end() - g.random.between(1, std::min(3, value.rank())), value.dims().end());
  // The interpreter takes quadratic time over a prime length.
  if (std::ranges::any_of(length, [](int64_t extent) { return extent > 10'000 && extent % 2 != 0; })) return;
  const Value spectrum = g.add(op::Fft{length, false, is_real}, {value});
  const Value restored = g.apply(Real, {g.add(op::Fft{length, true, is_real}, {spectrum})});
  g.keep(g.convert(g.apply(RoundToEven, {restored}), S32));
}

// Those that Generator::costly leaves out, since they need a positive or a second operand.
void partial_function(Generator& g) {
  const ElementType element = g.random.among({F32, F64});
  const Array x = Array(g, g.tamed(g.some_value(), element)) + 4;
  const ScalarOp function = g.random.among({Log, Log2, Log1p, Exp2, Expm1, Rsqrt, Tan, Power, Atan2});
  const Array y = info(function).arity == 1 ? call(function, x / 2)
                                            : call(function, x, Array(g, g.tamed(g.some_value(x.type()), element)) / 4);
  g.keep(floor(y * 3.3 + 0.21).as(S32));
}

Array some_matrices(Generator& g, ElementType element, const Dims& dims) {
  return {g, g.tamed(g.some_value({element, dims}), element)};
}

Array some_square_matrices(Generator& g) {
  const Dims batch(g.random.among({0, 1, 1, 2}), g.random.among({1, 2, 9, 17}));
  const int64_t size = g.random.among({1, 2, 3, 3, 4, 5, 8, 9, batch.size() == 2 ? 6 : 17, batch.empty() ? 33 : 7});
  return some_matrices(g, g.random.among({F32, F32, F64, C64}), joined(batch, Dims{size, size})) * (1 / kScale);
}

Array position(Array matrices, int from_last) {
  return matrices.with(matrices.builder->iota(matrices.type().with(S32), matrices.rank() - 1 - from_last));
}

Array with_diagonal(Array matrices, double value) {
  return select(equal(position(matrices, 0), position(matrices, 1)), value, matrices);
}

Array triangle(Array matrices, bool lower) {
  return select(position(matrices, lower ? 0 : 1) <= position(matrices, lower ? 1 : 0), matrices, 0);
}

Array transposed(Array matrices, bool conjugate) {
  Dims order = sequence(matrices.rank());
  std::swap(order.end()[-1], order.end()[-2]);
  const Array result = matrices.with(matrices.builder->transpose(matrices, order));
  return conjugate && is(result.element(), kComplex) ? complex(real(result), -imag(result)) : result;
}

Array times(Array a, Array b) {
  const Dims batch = sequence(a.rank() - 2);
  return a.with(a.builder->add(op::Dot{batch, batch, {a.rank() - 1}, {a.rank() - 2}, a.element()}, {a, b}));
}

void keep_rounded(Generator& g, Value value) {
  const Array x(g, value);
  g.keep(round((real(x) + imag(x) * 2) * kScale).as(S32));
}

void cholesky(Generator& g) {
  const Array factor = triangle(with_diagonal(some_square_matrices(g), 2), true);
  keep_rounded(g, g.add(op::Cholesky{g.random.chance(0.5)}, {times(factor, transposed(factor, true))}));
}

void triangular_solve(Generator& g) {
  op::TriangularSolve solve{g.random.chance(0.5), g.random.chance(0.5), g.random.chance(0.3), g.random.chance(0.5)};
  solve.conjugate = solve.transpose && g.random.chance(0.5);
  const Array given = with_diagonal(some_square_matrices(g), 2);
  Array meant = triangle(solve.unit_diagonal ? with_diagonal(given, 1) : given, solve.lower);
  if (solve.transpose) meant = transposed(meant, solve.conjugate);
  Dims dims = given.dims();
  dims.end()[solve.left_side ? -1 : -2] = g.random.between(1, 9);
  const Array solution = some_matrices(g, given.element(), dims);
  keep_rounded(g, g.add(solve, {given, solve.left_side ? times(meant, solution) : times(solution, meant)}));
}

constexpr Step kSteps[] = {{1, fourier}, {2, partial_function}, {1, cholesky}, {1, triangular_solve}};

}  // namespace

std::span<const Step> rounded_steps() { return kSteps; }

}  // namespace treadle::fuzz
