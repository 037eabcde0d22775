#include "rewrite/products.h"

#include "graph/analysis.h"

namespace treadle {
namespace {

constexpr int64_t kWantedMatrices = 8, kMostShares = 32, kLeastShareDepth = 48;

int64_t count_shares(int64_t matrices, int64_t depth) {
  const int64_t wanted = ceil_div(kWantedMatrices, matrices);
  int64_t best = 1;
  for (int64_t shares = 2; best < wanted && shares <= std::min(kMostShares, depth / kLeastShareDepth); ++shares)
    if (depth % shares == 0) best = shares;
  return best;
}

// Whether packing cannot make the value from an array in memory.
bool is_computed(Value value) {
  if (value->is(ScalarOp::Convert)) value = value->operands[0];
  return value->is<op::Elementwise>();
}

// Whether it may be attention weights, whose reader must keep their rows whole.
bool follows_shallow_product(Value value) {
  constexpr size_t kMostVisits = 64;
  Values work{value};
  for (size_t i = 0; i < std::min(work.size(), kMostVisits); ++i) {
    const Node& node = *work[i].node;
    if (is_shallow_product(node)) return true;
    if (node.is<op::Elementwise, op::Reshape>()) work.insert(work.end(), node.operands.begin(), node.operands.end());
  }
  return false;
}

}  // namespace

Value keeping_sides(Builder& builder, const op::Dot& dot, Value lhs, Value rhs) {
  return builder.add(op::Barrier{}, {builder.add(dot, {lhs, rhs})});
}

Value multiply_along_rows(Builder& builder, Value lhs, Value rhs, ElementType result) {
  const int64_t batch = lhs.rank() - 2,
                shares = count_shares(product(std::span(lhs.dims()).first(batch)), lhs.dims()[batch]);
  return builder.add(op::Dot{sequence(batch + 1), sequence(batch + 1), {batch + 1}, {batch + 1}, result},
                     {builder.split_dim(lhs, batch, shares), builder.split_dim(rhs, batch, shares)});
}

Value sum_shares(Builder& builder, Value shares) {
  const Dims dim{shares.rank() - 3};
  if (shares.dims()[dim[0]] > 1) return builder.reduce(shares, builder.scalar(shares.element(), 0), ScalarOp::Add, dim);
  return builder.reshape(shares, pick(shares.dims(), other_dims(shares.rank(), dim)));
}

Value normalise_afterwards(Builder& builder, const op::Dot& dot, const Values& operands) {
  const Value lhs = operands[0], quotient = without_reshapes(lhs);
  if (!quotient->is(ScalarOp::Divide) || !quotient->operands[0]->is(ScalarOp::Exp) || dot.result != lhs.element() ||
      dot.lhs_contracting != Dims{lhs.rank() - 1} || dot.lhs_batch != sequence(std::ssize(dot.lhs_batch)) ||
      quotient.dims().back() != lhs.dims().back())
    return {};
  const Value weights = quotient->operands[0], divisor = quotient->operands[1];
  const auto* broadcast = divisor->as<op::Broadcast>();
  if (!broadcast || !std::ranges::is_sorted(broadcast->mapping) ||
      std::ranges::count(broadcast->mapping, divisor.rank() - 1) > 0)
    return {};
  const Value sums = without_reshapes(divisor->operands[0]);
  const auto* reduce = sums->as<op::Reduce>();
  if (!reduce || sums->operands[0] != weights || reduce->dims != Dims{weights.rank() - 1}) return {};
  const Value product = builder.add(dot, {builder.reshape(weights, lhs.dims()), operands[1]});
  const Dims rows = sequence(lhs.rank() - 1);
  return builder.apply(ScalarOp::Divide, {product, builder.broadcast(builder.reshape(sums, pick(lhs.dims(), rows)),
                                                                     product.dims(), rows)});
}

Value exchange_operands(Builder& builder, const op::Transpose& transpose, Value product) {
  const auto* dot = product->as<op::Dot>();
  if (!dot) return {};
  Dims exchanged = sequence(product.rank());
  const int64_t first_column = product->operands[0].rank() - std::ssize(dot->lhs_contracting);
  std::rotate(exchanged.begin() + std::ssize(dot->lhs_batch), exchanged.begin() + first_column, exchanged.end());
  if (transpose.permutation != exchanged) return {};
  return builder.add(op::Dot{dot->rhs_batch, dot->lhs_batch, dot->rhs_contracting, dot->lhs_contracting, dot->result},
                     {product->operands[1], product->operands[0]});
}

Value split_depth(Builder& builder, const op::Dot& dot, const Values& operands) {
  constexpr int64_t kTileSide = 64, kWantedTiles = 256, kLeastDepth = 1024;
  const Dims &left = operands[0].dims(), &right = operands[1].dims(), depths = pick(left, dot.lhs_contracting);
  const int64_t tiles =
      product(pick(left, dot.lhs_batch)) *
      ceil_div(product(pick(left, other_dims(std::ssize(left), dot.lhs_batch, dot.lhs_contracting))), kTileSide) *
      ceil_div(product(pick(right, other_dims(std::ssize(right), dot.rhs_batch, dot.rhs_contracting))), kTileSide);
  const int64_t wanted = std::min(kWantedTiles / tiles, product(depths) / kLeastDepth);
  std::pair<int64_t, size_t> best{1, 0};  // The shares, and the contracted dim that they cut.
  for (size_t c = 0; c < depths.size(); ++c)
    for (int64_t shares = wanted; shares > best.first; --shares)
      if (depths[c] % shares == 0) best = {shares, c};
  const auto [shares, cut] = best;
  if (shares == 1 || operands.size() > 2 || follows_shallow_product(operands[0])) return {};

  op::Dot shared = dot;
  const auto in_shares = [&](Value value, Dims& batch, Dims& contracting) {
    const int64_t d = contracting[cut];
    for (Dims* list : {&batch, &contracting})
      for (int64_t& other : *list) other += other >= d ? 1 : 0;
    batch.insert(batch.begin(), d);
    return builder.split_dim(value, d, shares);
  };
  const Values parts{in_shares(operands[0], shared.lhs_batch, shared.lhs_contracting),
                     in_shares(operands[1], shared.rhs_batch, shared.rhs_contracting)};
  return builder.reduce(builder.add(shared, parts), builder.scalar(dot.result, 0), ScalarOp::Add, {0});
}

Value with_computed_matrix_first(Builder& builder, const op::Dot& dot, const Values& operands) {
  constexpr int64_t kLeastBytes = 4 << 20, kMostRows = 128;
  const Value thin = operands[0], matrix = operands[1];
  if (operands.size() > 2 || matrix.rank() != 2 || !dot.rhs_batch.empty() || dot.rhs_contracting.size() != 1 ||
      !is(dot.result, kFloat) || !is_computed(matrix) || matrix.type().bytes() < kLeastBytes)
    return {};
  const int64_t depth = matrix.dims()[dot.rhs_contracting[0]], rows = thin.type().size() / depth;
  if (rows > kMostRows) return {};
  const Dims free = other_dims(thin.rank(), dot.lhs_contracting);
  const Value columns = builder.reshape(builder.transpose(thin, joined(dot.lhs_contracting, free)), {depth, rows});
  const Value transposed = dot.rhs_contracting[0] == 0
                               ? sum_shares(builder, multiply_along_rows(builder, matrix, columns, dot.result))
                               : builder.add(op::Dot{{}, {}, {1}, {0}, dot.result}, {matrix, columns});
  return builder.reshape(builder.transpose(transposed, {1, 0}),
                         joined(pick(thin.dims(), free), Dims{transposed.dims()[0]}));
}

}  // namespace treadle
