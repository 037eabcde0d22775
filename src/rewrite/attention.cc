// Puts attention in the form that the planner keeps in tiles: scores are row-major with their batch first, they are the
// lhs of every product that reads them, and those products follow each other. A reader that has to wait for an earlier
// product's result, as the gradient does, gets the scores computed again, so they never outlive one pass.
#include <utility>

#include "graph/analysis.h"
#include "graph/formula.h"
#include "rewrite/products.h"
#include "rewrite/score_matrices.h"
#include "rewrite/tuning.h"

namespace treadle {
namespace {

using formula::Array;

// Narrower scores are left as they are.
constexpr int64_t kLeastColumns = 256, kLeastGpuColumns = 64;
// Narrower scores are not worth looking for masked columns in.
constexpr int64_t kLeastSkippedColumns = 512;

// For each of the `wanted` axes, its place among `axes`.
Dims places_of(const Dims& wanted, const Dims& axes) {
  Dims places;
  for (int64_t axis : wanted) places.push_back(std::ranges::find(axes, axis) - axes.begin());
  return places;
}

class Arranger {
 public:
  Arranger(const Graph& graph, std::vector<Scores> scores, std::vector<std::vector<Region>> regions, bool skips_columns)
      : graph_(graph),
        skips_columns_(skips_columns),
        scores_(std::move(scores)),
        regions_(std::move(regions)),
        uses_(count_uses(graph)),
        last_user_(graph.nodes().size()),
        placed_(graph.value_count()) {
    scores_.resize(graph.nodes().size());
    for (const Node* node : graph.nodes())
      for (Value operand : node->operands) last_user_[operand->id] = node;
  }

  Region run() {
    for (Value parameter : graph_.parameters()) placed_[parameter.id()] = builder_.parameter(parameter.type());
    int current_turn = 0;
    for (const auto [turn, id] : turns()) {
      const Node& node = *graph_.nodes()[id];
      if (turn != current_turn) finish_products();
      if (std::exchange(current_turn, turn) / 2 != turn / 2) in_this_pass_.clear();
      if (!node.is<op::Parameter>() && !is_scores(node))
        std::ranges::copy(place(node), placed_.begin() + node.first_value_id);
    }
    finish_products();
    return builder_.finish(placed(graph_.results()));
  }

 private:
  bool is_scores(const Node& node) const { return scores_[node.id].family != nullptr; }
  bool reads_scores(const Node& node) const {
    return !is_scores(node) &&
           std::ranges::any_of(node.operands, [&](Value operand) { return is_scores(*operand.node); });
  }

  // Node ids in their new order. Each pass has two turns, of which the second is for the products that read scores.
  std::vector<std::pair<int, int>> turns() const {
    std::vector<std::pair<int, int>> turns;
    int last_effect = 0;
    for (const Node* node : graph_.nodes()) {
      int turn = node->has_side_effect ? last_effect : 0;
      for (Value operand : node->operands)
        turn = std::max(turn, static_cast<int>(round_up(turns[operand->id].first, 2)));
      if (node->has_side_effect) last_effect = turn;
      turns.emplace_back(turn + (node->is<op::Dot>() && reads_scores(*node) ? 1 : 0), node->id);
    }
    std::ranges::sort(turns);
    return turns;
  }

  void finish_products() {
    for (const auto& finish : std::exchange(unfinished_, {})) finish();
  }

  Values placed(Values values) const {
    for (Value& value : values) value = placed_[value.id()];
    return values;
  }

  Values place(const Node& node) {
    const bool is_reader = reads_scores(node);
    const int side = is_reader && !is_scores(*node.operands[0].node) ? 1 : 0;
    const Value scores = is_reader ? compute(*node.operands[side].node) : Value();
    builder_.set_location(node.location);
    if (!is_reader) return builder_.add(node.operation, placed(node.operands), regions_[node.id]);
    if (node.is<op::Dot>()) return multiply_down(node, side, scores), Values();
    const Value totals =
        builder_.add(op::Reduce{{scores.rank() - 1}}, {scores, placed_[node.operands[1].id()]}, node.regions)[0];
    const Dims& axes = scores_[node.operands[0]->id].axes;
    return {restored(totals, pick(axes, other_dims(std::ssize(axes), node.as<op::Reduce>()->dims)), node)};
  }

  // The dims in `order` come first, and the rest are 1 long.
  Value arranged(Value value, const Dims& order, const Dims& dims) {
    return builder_.reshape(builder_.transpose(value, joined(order, other_dims(value.rank(), order))), dims);
  }

  // The result of `node`, whose dims are these axes, from an array that has them in ascending order.
  Value restored(Value value, const Dims& axes, const Node& node) {
    Dims order = sequence(std::ssize(axes));
    std::ranges::stable_sort(order, {}, [&](int64_t d) { return axes[d]; });
    return builder_.transpose(builder_.reshape(value, pick(node.types[0].dims, order)), inverse_permutation(order));
  }

  static Dims matrices(const ScoreFamily& family, int64_t rows, int64_t columns) {
    return joined(std::span(family.dims).first(family.batch_axes), Dims{rows, columns});
  }
  static int64_t row_count(const ScoreFamily& family) {
    return product(pick(family.dims, sequence(family.batch_axes, family.column_axis())));
  }

  // With the family's dims.
  Value compute(const Node& node) {
    if (const auto known = in_this_pass_.find(node.id); known != in_this_pass_.end()) return known->second;
    if (!node.is<op::Elementwise, op::Dot>()) return compute(*node.operands[0].node);
    const auto& [family, axes] = scores_[node.id];
    Values operands;
    for (Value operand : node.is<op::Dot>() ? Values() : node.operands)
      operands.push_back(
          is_scores(*operand.node)
              ? compute(*operand.node)
              : arranged(placed_[operand.id()], places_of(sequence(std::ssize(family->dims)), axes), family->dims));
    builder_.set_location(node.location);
    return in_this_pass_[node.id] = node.is<op::Dot>() ? multiply_up(node) : builder_.add(node.operation, operands);
  }

  Value multiply_up(const Node& node) {
    const auto& [family, axes] = scores_[node.id];
    const int64_t batch = family->batch_axes, column = family->column_axis();
    const int column_side = std::ranges::count(pick(axes, DotSide(node, 0).in_result), column) > 0 ? 0 : 1;
    const auto as_matrices = [&](const DotSide& side, const Dims& lines) {
      const Dims dims = joined(side.batch, side.free),
                 own_axes = pick(axes, joined(sequence(std::ssize(side.batch)), side.in_result));
      return arranged(
          placed_[side.value.id()],
          joined(pick(dims, places_of(joined(sequence(batch), lines), own_axes)), side.contracting),
          matrices(*family, product(pick(family->dims, lines)), product(pick(side.value.dims(), side.contracting))));
    };
    // Barriers keep simplification from merging the passes again.
    Values& factors = factors_[node.id];
    factors = factors.empty() ? Values{as_matrices({node, 1 - column_side}, sequence(batch, column)),
                                       as_matrices({node, column_side}, {column})}
                              : builder_.add(op::Barrier{}, factors, {});
    Values operands = factors;
    if (skips_columns_ && family->dims.back() >= kLeastSkippedColumns)
      std::ranges::copy(unmasked_columns(node), std::back_inserter(operands));
    const op::Dot dot{sequence(batch), sequence(batch), {batch + 1}, {batch + 1}, node.types[0].element};
    return builder_.reshape(builder_.add(dot, operands), family->dims);
  }

  // If a select is all that reads the product, the first and last column in each row for which it chooses that.
  Values unmasked_columns(const Node& product) {
    for (const Node* node = &product; uses_[node->first_value_id] == 1 && is_scores(*last_user_[node->id]);
         node = last_user_[node->id]) {
      const Node& user = *last_user_[node->id];
      if (!user.is(ScalarOp::Select) || is_scores(*user.operands[0].node)) continue;
      Value mask = user.operands[0];
      auto [family, axes] = scores_[user.id];
      if (const auto* broadcast = mask->as<op::Broadcast>()) {
        axes = pick(axes, broadcast->mapping);
        mask = mask->operands[0];
      }
      const int64_t dim = places_of({family->column_axis()}, axes)[0], columns = family->dims.back();
      if (dim == mask.rank() || columns > INT32_MAX || std::ranges::count(axes, Scores::kUnitDim) > 0) continue;
      axes.erase(axes.begin() + dim);

      const Array condition(builder_, placed_[mask.id()]),
          is_read = user.operands[1].node == node ? condition : ~condition;
      const Array column(builder_, builder_.iota({ElementType::S32, mask.dims()}, dim));
      const Value none_first = column.like(columns), none_last = column.like(-1);
      const TensorType& type = none_first.type();
      const Region hull =
          make_region(builder_.location(), std::array{type, type, type, type}, [](Builder& inner, const Values& x) {
            return Values{inner.apply(ScalarOp::Minimum, {x[0], x[2]}), inner.apply(ScalarOp::Maximum, {x[1], x[3]})};
          });
      Values ends =
          builder_.add(op::Reduce{{dim}},
                       {select(is_read, column, columns), select(is_read, column, -1), none_first, none_last}, {hull});
      for (Value& end : ends)
        end = builder_.reshape(builder_.broadcast(end, pick(family->dims, sequence(family->column_axis())), axes),
                               joined(std::span(family->dims).first(family->batch_axes), Dims{row_count(*family)}));
      return ends;
    }
    return {};
  }

  // What follows from the product waits for the end of the turn, so that no step comes between it and the next.
  void multiply_down(const Node& node, int position, Value scores) {
    const DotSide own(node, position), other(node, 1 - position);
    const auto& [family, axes] = scores_[own.value->id];
    const int64_t batch = family->batch_axes, column = family->column_axis();
    const bool sums_columns = std::ranges::count(pick(axes, own.contracting), column) > 0;
    const Dims summed = sums_columns ? Dims{column} : sequence(batch, column);
    const Dims paired =
        pick(joined(other.batch, other.contracting),
             places_of(joined(sequence(batch), summed), pick(axes, joined(own.batch, own.contracting))));
    const Value lhs = builder_.reshape(scores, matrices(*family, row_count(*family), family->dims.back()));
    const Value rhs =
        arranged(placed_[other.value.id()], joined(paired, other.free),
                 matrices(*family, product(pick(family->dims, summed)), product(pick(other.value.dims(), other.free))));
    const ElementType element = node.types[0].element;
    const Value sums =
        sums_columns
            ? keeping_sides(builder_, {sequence(batch), sequence(batch), {batch + 1}, {batch}, element}, lhs, rhs)
            : multiply_along_rows(builder_, lhs, rhs, element);

    const Dims left_over = pick(axes, own.free), fresh = sequence(column + 1, column + 1 + std::ssize(other.free));
    const Dims order =
        joined(pick(axes, own.batch), position == 0 ? joined(left_over, fresh) : joined(fresh, left_over));
    unfinished_.emplace_back([=, this, &node] {
      builder_.set_location(node.location);
      placed_[node.first_value_id] = restored(sums_columns ? sums : sum_shares(builder_, sums), order, node);
    });
  }

  const Graph& graph_;
  bool skips_columns_;
  std::vector<Scores> scores_;
  std::vector<std::vector<Region>> regions_;  // By node id.
  std::vector<int> uses_;
  std::vector<const Node*> last_user_;
  Builder builder_;
  Values placed_;  // By value id.
  std::vector<std::function<void()>> unfinished_;
  // By node id.
  std::unordered_map<int, Value> in_this_pass_;
  std::unordered_map<int, Values> factors_;
};

}  // namespace

Region arrange_attention(const Region& graph, const RewriteOptions& options) {
  std::vector<std::vector<Region>> regions;
  bool has_changed = false;
  for (const Node* node : graph->nodes()) {
    for (Region& region : regions.emplace_back(node->regions))
      if (node->is<op::While, op::Case>()) region = arrange_attention(region, options);
    has_changed |= regions.back() != node->regions;
  }
  std::vector<Scores> scores = find_scores(*graph, options.for_gpu ? kLeastGpuColumns : kLeastColumns);
  return has_changed || !scores.empty()
             ? Arranger(*graph, std::move(scores), std::move(regions), !options.for_gpu).run()
             : graph;
}

}  // namespace treadle
