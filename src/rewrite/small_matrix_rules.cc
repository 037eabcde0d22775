// LAPACK calls on small real matrices, unrolled into elementwise ops on one array per entry. A batch then runs across
// the lanes of vectors, and a single matrix in a loop stays in registers. Batches of somewhat larger ones go to
// routines that use the lanes likewise.
#include "graph/formula.h"
#include "rewrite/rules.h"
#include "runtime/routines/routines.h"

namespace treadle {
namespace {

using formula::Array;
using Arrays = std::vector<Array>;
using enum ElementType;

// The code grows with the cube of the size. This many multiplications take about as long to compile as a few kernels.
constexpr int64_t kMostProducts = 256;
// A vector of matrices with this many entries each still fits the second-level cache.
constexpr int64_t kMostBatchedEntries = 80 * 80L, kLeastBatch = 4;

// Element `position` of each run of `size` elements. It looks through what JAX puts between one call and the next, so
// that matrices which were just unrolled need not be assembled.
Value entry_of(Builder& builder, Value value, int64_t size, int64_t position, int steps_left = 6) {
  const int64_t batch = value.type().size() / size;
  const Dims dims = batch == 1 ? Dims{} : Dims{batch};
  const auto from = [&](Value source, int64_t at) { return entry_of(builder, source, size, at, steps_left - 1); };
  if (steps_left > 0) {
    if (value->is<op::Reshape>()) return from(value->operands[0], position);
    if (value->is(ScalarOp::Select))
      return builder.select(from(value->operands[0], position), from(value->operands[1], position),
                            from(value->operands[2], position));
    const auto* transpose = value->as<op::Transpose>();
    if (const int last = value.rank() - 1; transpose && last > 0 &&
                                           value.dims()[last - 1] * value.dims()[last] == size &&
                                           transpose->permutation == joined(sequence(last - 1), Dims{last, last - 1}))
      return from(value->operands[0],
                  position % value.dims()[last] * value.dims()[last - 1] + position / value.dims()[last]);
  }
  const Value flat = builder.reshape(value, {batch, size});
  return builder.reshape(builder.slice_along(flat, 1, position, position + 1), dims);
}

// A batch of column-major matrices.
class Matrices {
 public:
  Matrices(Builder& builder, Value value, const TensorType& declared)
      : rows(declared.dims.end()[-2]), columns(declared.dims.back()), row_stride_(1), column_stride_(rows) {
    for (int64_t i = 0; i < rows * columns; ++i)
      entries.emplace_back(builder, entry_of(builder, value, rows * columns, i));
  }

  Array& operator()(int64_t row, int64_t column) { return entries[row * row_stride_ + column * column_stride_]; }
  // Changes how entries are named, not where they are stored.
  void transpose() {
    std::swap(rows, columns);
    std::swap(row_stride_, column_stride_);
  }

  int64_t rows, columns;
  Arrays entries;

 private:
  int64_t row_stride_, column_stride_;
};

Value joined_entries(const Arrays& entries, const TensorType& type) {
  Builder& builder = *entries[0].builder;
  Values columns;
  for (const Array& entry : entries) columns.push_back(builder.reshape(entry, {entry.type().size(), 1}));
  return builder.reshape(builder.concatenate(columns, 1), type.dims);
}

// LAPACK's options are single letters.
bool option_is(const op::CustomCall& call, std::string_view name, char letter) {
  const auto* value = find_attribute<Tensor>(call.attributes, name);
  return value && value->type().size() == 1 && value->integer(0) == letter;
}

Array no_failure(const Array& entry) { return entry.with(entry.builder->splat(entry.type().with(S32), 0)); }

// LAPACK's `info` counts from 1 to the first step that failed.
Array with_failure(const Array& info, const Array& fails, int64_t step) {
  return select(equal(info, 0) & fails, step + 1, info);
}

// Each gives the entries of its results.

std::vector<Arrays> cholesky(const op::CustomCall& call, std::vector<Matrices>& operands) {
  Matrices& a = operands[0];
  if (!option_is(call, "uplo", 'L')) a.transpose();
  Array info = no_failure(a(0, 0));
  for (int64_t j = 0; j < a.rows; ++j) {
    for (int64_t i = j; i < a.rows; ++i)
      for (int64_t k = 0; k < j; ++k) a(i, j) = a(i, j) - a(i, k) * a(j, k);
    info = with_failure(info, ~(a(j, j) > 0), j);
    a(j, j) = sqrt(a(j, j));
    for (int64_t i = j + 1; i < a.rows; ++i) a(i, j) = a(i, j) / a(j, j);
  }
  return {a.entries, {info}};
}

// Brings up the row with the first of the largest entries in column j, and gives its number.
Array exchange_pivot_row(Matrices& a, int64_t j) {
  Array pivot = no_failure(a(j, j)) + j, largest = abs(a(j, j));
  for (int64_t i = j + 1; i < a.rows; ++i) {
    const Array is_larger = abs(a(i, j)) > largest;
    pivot = select(is_larger, i, pivot);
    largest = select(is_larger, abs(a(i, j)), largest);
  }
  for (int64_t column = 0; column < a.columns; ++column) {
    const Array displaced = a(j, column);
    for (int64_t i = j + 1; i < a.rows; ++i) {
      a(j, column) = select(equal(pivot, i), a(i, column), a(j, column));
      a(i, column) = select(equal(pivot, i), displaced, a(i, column));
    }
  }
  return pivot;
}

std::vector<Arrays> lu(const op::CustomCall& /*call*/, std::vector<Matrices>& operands) {
  Matrices& a = operands[0];
  Array info = no_failure(a(0, 0));
  Arrays pivots;
  for (int64_t j = 0; j < a.rows; ++j) {
    pivots.push_back(exchange_pivot_row(a, j) + 1);
    info = with_failure(info, equal(a(j, j), 0), j);
    const Array divisor = select(equal(a(j, j), 0), 1, a(j, j));
    for (int64_t i = j + 1; i < a.rows; ++i) {
      a(i, j) = a(i, j) / divisor;
      for (int64_t k = j + 1; k < a.columns; ++k) a(i, k) = a(i, k) - a(i, j) * a(j, k);
    }
  }
  return {a.entries, pivots, {info}};
}

std::vector<Arrays> triangular_solve(const op::CustomCall& call, std::vector<Matrices>& operands) {
  Matrices &a = operands[0], &x = operands[1];
  // x a = b is the transpose of a' x' = b'.
  const bool is_left = option_is(call, "side", 'L'), transposes = option_is(call, "trans_x", 'N') != is_left;
  const bool is_lower = option_is(call, "uplo", 'L') != transposes;
  if (transposes) a.transpose();
  if (!is_left) x.transpose();
  if (x.rows != a.rows) return {};
  const auto row = [&](int64_t step) { return is_lower ? step : a.rows - 1 - step; };
  for (int64_t column = 0; column < x.columns; ++column) {
    for (int64_t step = 0; step < a.rows; ++step) {
      Array& entry = x(row(step), column);
      for (int64_t k = 0; k < step; ++k) entry = entry - a(row(step), row(k)) * x(row(k), column);
      if (!option_is(call, "diag", 'U')) entry = entry / a(row(step), row(step));
    }
  }
  return {x.entries};
}

struct Routine {
  std::string_view name;
  size_t operands;
  std::vector<Arrays> (*unrolled)(const op::CustomCall&, std::vector<Matrices>&);
  const char* batched;
};

constexpr Routine kRoutines[] = {{"potrf", 1, cholesky, kCholeskyTarget},
                                 {"getrf", 1, lu, kLuTarget},
                                 {"trsm", 2, triangular_solve, kTriangularSolveTarget}};

// Equal batches of matrices that are not empty, the first of them square.
bool are_matrices(std::span<const TensorType> types, ElementType element) {
  const auto is_matrices = [&](const TensorType& type) {
    return type.element == element && type.rank() >= 2 && type.size() > 0 && type.rank() == types[0].rank() &&
           std::equal(type.dims.begin(), type.dims.end() - 2, types[0].dims.begin());
  };
  return std::ranges::all_of(types, is_matrices) && types[0].dims.end()[-2] == types[0].dims.back();
}

Rewritten small_lapack_call(const op::CustomCall& call, const Match& match) {
  if (!call.target.starts_with("lapack_") || call.has_side_effect || match.node.operands.empty()) return {};
  const ElementType element = match.operand(0).element();
  const auto* routine = std::ranges::find_if(kRoutines, [&](const Routine& known) {
    return call.target == fmt::format("lapack_{}{}_ffi", element == F32 ? 's' : 'd', known.name) &&
           match.node.operands.size() == known.operands;
  });
  if (routine == std::end(kRoutines) || !is_native_float(element) || !are_matrices(call.declared_operands, element))
    return {};
  const TensorType& last = call.declared_operands.back();
  const int64_t n = call.declared_operands[0].dims.back(), size = last.dims.back() * last.dims.end()[-2];
  if (size > kMostProducts / n) {
    if (std::max(size, n * n) > kMostBatchedEntries || last.size() / size < kLeastBatch) return {};
    op::CustomCall batched = call;
    batched.target = routine->batched;
    return match.builder.add(batched, match.node.operands, {});
  }

  std::vector<Matrices> operands;
  operands.reserve(routine->operands);
  for (size_t i = 0; i < routine->operands; ++i)
    operands.emplace_back(match.builder, match.operand(i), call.declared_operands[i]);
  const std::vector<Arrays> entries = routine->unrolled(call, operands);
  const auto fills = [](const Arrays& parts, const TensorType& type) {
    return parts[0].element() == type.element && parts[0].type().size() * std::ssize(parts) == type.size();
  };
  if (!std::ranges::equal(entries, call.results, fills)) return {};  // The handler will say what is wrong.
  Values results(entries.size());
  std::ranges::transform(entries, call.results, results.begin(), joined_entries);
  return results;
}

constexpr Rule kRules[] = {{"small-lapack-call", on<op::CustomCall, small_lapack_call>}};

}  // namespace

std::span<const Rule> small_matrix_rules() { return kRules; }

}  // namespace treadle
