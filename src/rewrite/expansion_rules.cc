// Rules that replace an op which the planner does not know, or a contraction that is better as plain loops.
#include "rewrite/expansions.h"
#include "rewrite/rules.h"
#include "runtime/contraction.h"

namespace treadle {
namespace {

// A shorter sum is unrolled into whatever reads it.
constexpr int64_t kLeastDepth = 10;

template <typename Op>
Rewritten expanded(const Op& op, const Match& match) {
  return expand(op, {match.builder, match.node.operands, match.node.regions, match.node.types});
}

// Skipping a hole drops a product with zero, which an infinite weight would make NaN.
Rewritten convolution_with_holes(const op::Convolution& convolution, const Match& match) {
  if (!match.may_reassociate()) return {};
  return convolve_by_phases(convolution, {match.builder, match.node.operands, match.node.regions, match.node.types});
}

// Packing pays when each element is used several times, and there is enough work to hide the set-up.
bool is_worth_packing(int64_t rows, int64_t columns, int64_t depth) {
  constexpr int64_t kLeastSide = 4;
  constexpr double kLeastWork = 4096;
  return std::min(rows, columns) >= kLeastSide && depth >= kLeastDepth &&
         static_cast<double>(rows) * static_cast<double>(columns) * static_cast<double>(depth) >= kLeastWork;
}

// A large matrix in memory whose rows are weighted and added up, which the routine streams faster than a nest.
bool is_streamed(Value matrix, const Dims& contracting) {
  constexpr int64_t kLeastBytes = 1 << 20;
  if (matrix.type().bytes() < kLeastBytes || std::ranges::count(contracting, matrix.rank() - 1) > 0 ||
      matrix.dims().back() < 128)
    return false;
  while (matrix->is<op::Reshape, op::Slice, op::DynamicSlice>() || matrix->is(ScalarOp::Convert))
    matrix = matrix->operands[0];
  // A nest widens the other types in fewer instructions.
  return matrix->is<op::Parameter, op::Constant>() &&
         (matrix.element() == ElementType::S8 || (is(matrix.element(), kFloat) && byte_width(matrix.element()) > 1));
}

// An integer operand in a type that the routine's dot-product instructions take, if it has one.
Value as_narrow_integers(Builder& builder, Value operand, ElementType accumulator) {
  if (operand->is(ScalarOp::Convert) && can_widen(operand->operands[0].element(), ElementType::S32) &&
      bit_width(operand.element()) >= std::min(32, bit_width(accumulator)))
    return operand->operands[0];
  if (operand.element() == ElementType::U16 && bit_width(accumulator) == 16)
    return builder.bitcast(operand, ElementType::S16);
  return can_widen(operand.element(), ElementType::S32) ? operand : Value();
}

// Sums in 32 bits, of which a narrower result is the low part.
Value integer_contraction(op::Dot dot, const Match& match, ElementType accumulator) {
  Builder& builder = match.builder;
  const Value lhs = as_narrow_integers(builder, match.operand(0), accumulator),
              rhs = as_narrow_integers(builder, match.operand(1), accumulator);
  if (!lhs || !rhs) return {};
  dot.result = ElementType::S32;
  return builder.convert(builder.add(dot, {lhs, rhs}), match.type().element);
}

// An operand as an array over (batch, rows, depth, columns).
Value spread(Builder& builder, Value operand, const Dims& dims, const std::array<std::pair<Dims, int64_t>, 3>& groups) {
  Dims mapping(operand.rank());
  for (const auto& [group, first] : groups)
    for (int64_t i = 0; i < std::ssize(group); ++i) mapping[group[i]] = first + i;
  return builder.broadcast(operand, dims, mapping);
}

Rewritten contraction(const op::Dot& dot, const Match& match) {
  Builder& builder = match.builder;
  const Value lhs = match.operand(0), rhs = match.operand(1);
  const ElementType accumulator = accumulator_type(lhs.element(), rhs.element(), dot.result);
  if (is(accumulator, kComplex)) return {};
  const Dims lhs_free = other_dims(lhs.rank(), dot.lhs_batch, dot.lhs_contracting);
  const Dims rhs_free = other_dims(rhs.rank(), dot.rhs_batch, dot.rhs_contracting);
  const Dims batch = pick(lhs.dims(), dot.lhs_batch), depth = pick(lhs.dims(), dot.lhs_contracting);
  const Dims rows = pick(lhs.dims(), lhs_free), columns = pick(rhs.dims(), rhs_free);
  constexpr int64_t kLeastIntegerSide = 16;
  if (is(accumulator, kInteger) && is(dot.result, kInteger) && bit_width(accumulator) <= 32 &&
      std::min({product(rows), product(columns), product(depth) / 2}) >= kLeastIntegerSide) {
    if (dot.result == ElementType::S32 && can_widen(lhs.element(), dot.result) && can_widen(rhs.element(), dot.result))
      return {};
    if (const Value packed = integer_contraction(dot, match, accumulator)) return packed;
  }

  const Value left = builder.convert(lhs, accumulator), right = builder.convert(rhs, accumulator);

  const bool streams = !match.options.for_gpu && product(depth) >= kLeastDepth &&
                       (is_streamed(lhs, dot.lhs_contracting) || is_streamed(rhs, dot.rhs_contracting));
  if (is(accumulator, kFloat) && (streams || is_worth_packing(product(rows), product(columns), product(depth)))) {
    if (left == lhs && right == rhs && dot.result == accumulator) return {};
    op::Dot wide = dot;
    wide.result = accumulator;
    return builder.convert(builder.add(wide, {left, right}), dot.result);
  }

  const int64_t first_row = std::ssize(batch), first_depth = first_row + std::ssize(rows),
                first_column = first_depth + std::ssize(depth);
  const Dims dims = joined(joined(batch, rows), joined(depth, columns));
  const Value terms = builder.apply(
      ScalarOp::Multiply,
      {spread(builder, left, dims, {{{dot.lhs_batch, 0}, {lhs_free, first_row}, {dot.lhs_contracting, first_depth}}}),
       spread(builder, right, dims,
              {{{dot.rhs_batch, 0}, {rhs_free, first_column}, {dot.rhs_contracting, first_depth}}})});
  const Dims summed = sequence(first_depth, first_column);
  return builder.convert(builder.reduce(terms, builder.scalar(accumulator, 0), ScalarOp::Add, summed), dot.result);
}

constexpr Rule kRules[] = {
    {"cholesky", on<op::Cholesky, expanded>},
    {"convolution-with-holes", on<op::Convolution, convolution_with_holes>},
    {"convolution", on<op::Convolution, expanded>},
    {"fft", on<op::Fft, expanded>},
    {"random-bits", on<op::RandomBits, expanded>},
    {"reduce-window", on<op::ReduceWindow, expanded>},
    {"select-and-scatter", on<op::SelectAndScatter, expanded>},
    {"sort", on<op::Sort, expanded>},
    {"triangular-solve", on<op::TriangularSolve, expanded>},
    {"contraction", on<op::Dot, contraction>},
};

}  // namespace

std::span<const Rule> expansion_rules() { return kRules; }

}  // namespace treadle
