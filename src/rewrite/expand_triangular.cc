// Cholesky factors and triangular solves, as loops that finish one row of the result a step. The rows that are still
// to come are zero, so each step can take a product with the whole result.
#include <cmath>

#include "graph/formula.h"
#include "rewrite/expansions.h"

namespace treadle {
namespace {

using formula::Array;
using enum ElementType;

// Substitution magnifies rounding errors, so everything is computed at double precision.
Array widened(Builder& builder, Value value) {
  return Array(builder, value).as(is(value.element(), kComplex) ? C128 : F64);
}

Array conjugated(Array a) {
  if (!is(a.element(), kComplex)) return a;
  return call(ScalarOp::Complex, call(ScalarOp::Real, a), -call(ScalarOp::Imag, a));
}

Array transposed(Array a) {
  Dims order = sequence(a.rank());
  std::swap(order.end()[-1], order.end()[-2]);
  return a.with(a.builder->transpose(a, order));
}

Array stretched(Array a, const Dims& dims) { return a.with(a.builder->broadcast(a, dims, sequence(a.rank()))); }

// `from_end` is 2 for rows and 1 for columns.
Values start_at(Array a, int from_end, Value position) {
  Values start(a.rank(), a.builder->integer(S64, 0));
  start.end()[-from_end] = position;
  return start;
}

Array line(Array a, int from_end, Value position) {
  Dims size = a.dims();
  size.end()[-from_end] = 1;
  return a.with(a.builder->dynamic_slice(a, start_at(a, from_end, position), size));
}

Array row(Array a, Value position) { return line(a, 2, position); }
Array column(Array a, Value position) { return line(a, 1, position); }
Array column_numbers(Array a) { return a.with(a.builder->iota(a.type().with(S64), a.rank() - 1)); }

Array matrix_product(Array a, Array b) {
  const Dims batch = sequence(a.rank() - 2);
  return a.with(a.builder->add(op::Dot{batch, batch, {a.rank() - 1}, {a.rank() - 2}, a.element()}, {a, b}));
}

// Gives row i of the result from the rows so far and the loop's inputs.
using NextRow = std::function<Array(Array i, Array so_far, const Values& inputs)>;

Array row_by_row(Builder& builder, const TensorType& type, bool downwards, const Values& inputs, const NextRow& next) {
  const int64_t rows = type.dims.end()[-2];
  const auto body = [&](Builder& inner, const Values& state) {
    const Array step(inner, state[0]);
    const Array so_far(inner, state[1]);
    const Array i = downwards ? step : (rows - 1) - step;
    const Array next_row = next(i, so_far, Values(state.begin() + 2, state.end()));
    return Values{step + 1, inner.dynamic_update_slice(so_far, next_row, start_at(so_far, 2, i))};
  };
  return {builder, loop_below(builder, rows, {builder.integer(S64, 0), builder.splat(type, 0)}, inputs, body)[1]};
}

// Row i of the upper factor. A pivot that is not positive makes it, and so every later row, NaN.
Array cholesky_row(Array i, Array factor, const Values& inputs) {
  const Array rest = row(i.with(inputs[0]), i) - matrix_product(transposed(conjugated(column(factor, i))), factor);
  const Array pivot = call(ScalarOp::Real, column(rest, i));
  const Array root = stretched(select(pivot > 0, call(ScalarOp::Sqrt, pivot), NAN).as(rest.element()), rest.dims());
  const Array j = column_numbers(rest);
  return select(j > i, rest / root, select(equal(j, i), root, 0));
}

}  // namespace

Values expand(const op::Cholesky& cholesky, const Expansion& node) {
  if (node.types[0].size() == 0) return node.operands;
  const auto upper_form = [&](Array a) { return cholesky.lower ? transposed(a) : a; };
  const Array a = upper_form(widened(node.builder, node.operands[0]));
  const Array factor = row_by_row(node.builder, a.type(), true, {a}, cholesky_row);

  const Value last = node.builder.integer(S64, a.dims().back() - 1);
  const Array succeeded = stretched(call(ScalarOp::Real, column(row(factor, last), last)) > 0, a.dims());
  const Array failure = a.like(NAN) * a.like(NAN);  // NaN in both parts, if there are two.
  return {upper_form(select(succeeded, factor, failure)).as(node.types[0].element)};
}

Values expand(const op::TriangularSolve& solve, const Expansion& node) {
  if (node.types[0].size() == 0) return {node.operands[1]};
  // x a = b is the transpose of a' x' = b'.
  const auto left_form = [&](Array b) { return solve.left_side ? b : transposed(b); };
  const bool transpose = solve.transpose == solve.left_side;
  const bool lower = solve.lower != transpose;
  Array a = widened(node.builder, node.operands[0]);
  if (transpose) a = transposed(a);
  if (solve.conjugate) a = conjugated(a);
  const Array b = left_form(widened(node.builder, node.operands[1]));

  const Array x = row_by_row(node.builder, b.type(), lower, {a, b}, [&](Array i, Array so_far, const Values& inputs) {
    const Array coefficients = row(i.with(inputs[0]), i);
    const Array j = column_numbers(coefficients);
    const Array rest =
        row(i.with(inputs[1]), i) - matrix_product(select(lower ? j < i : j > i, coefficients, 0), so_far);
    return solve.unit_diagonal ? rest : rest / stretched(column(coefficients, i), rest.dims());
  });
  return {left_form(x).as(node.types[0].element)};
}

}  // namespace treadle
