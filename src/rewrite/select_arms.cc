#include "graph/analysis.h"
#include "graph/rebuild.h"
#include "graph/upstream.h"
#include "rewrite/tuning.h"

namespace treadle {
namespace {

// Bounds the recursion, and the work for each select.
constexpr size_t kMostPairs = 400;
constexpr int kLeastSaving = 12;

int cost_of(Value value) { return info(value->as<op::Elementwise>()->function).cost; }

// Walks the two arms of a select side by side, for as long as they apply the same ops.
class Arms {
 public:
  Arms(const Node& select, const UseCounts& uses) : uses_(uses) {
    find_private(select);
    pair_up(select.operands[1], select.operands[2]);
  }

  bool merging_pays() const {
    int saved = 0;
    for (const Node* node : merged_) saved += kept_.contains(node) ? 0 : cost_of(node->result());
    return saved - added_cost_ >= kLeastSaving;
  }

  // `a` and `b` are the arms in the old graph, and `x` and `y` the same in the new one.
  Value merge(Builder& builder, Value condition, Value a, Value b, Value x, Value y) {
    if (a == b) return x;
    auto& [descends, result] = pairs_.at({a.id(), b.id()});
    if (result) return result;
    if (!descends || x->operation != a->operation || y->operation != b->operation)
      return result = builder.select(condition, x, y);
    Values operands;
    for (size_t i = 0; i < a->operands.size(); ++i)
      operands.push_back(merge(builder, condition, a->operands[i], b->operands[i], x->operands[i], y->operands[i]));
    return result = builder.add(a->operation, operands);
  }

 private:
  struct Pair {
    bool descends = false;
    Value merged;
  };

  // The elementwise ops that nothing but the select needs.
  void find_private(const Node& select) {
    walk_upstream(std::span(select.operands).last(2), [&](Value value, int seen) {
      const bool is_private = private_.size() < kMostPairs && value->is<op::Elementwise>() &&
                              !value->is(ScalarOp::Select) && seen == uses_(value);
      if (is_private) private_.insert(value.node);
      return is_private;
    });
  }

  void keep(Value value) {
    if (private_.contains(value.node) && kept_.insert(value.node).second)
      std::ranges::for_each(value->operands, [&](Value operand) { keep(operand); });
  }

  void pair_up(Value a, Value b) {
    if (a == b) return keep(a);
    const auto [entry, is_new] = pairs_.try_emplace({a.id(), b.id()});
    if (!is_new) return;
    // An op that is needed elsewhere is computed once more, which still pays if that lets the rest merge.
    entry->second.descends = pairs_.size() < kMostPairs && a->is<op::Elementwise>() && a->operation == b->operation &&
                             !a->is(ScalarOp::Select) && (private_.contains(a.node) || private_.contains(b.node)) &&
                             a->operands.back().element() == b->operands.back().element();
    added_cost_ += entry->second.descends ? cost_of(a) : 1;
    for (Value arm : {a, b}) {
      if (!entry->second.descends) keep(arm);
      if (private_.contains(arm.node)) merged_.insert(arm.node);
    }
    for (size_t i = 0; entry->second.descends && i < a->operands.size(); ++i) pair_up(a->operands[i], b->operands[i]);
  }

  const UseCounts& uses_;
  std::unordered_set<const Node*> private_, merged_, kept_;
  std::map<std::pair<int, int>, Pair> pairs_;
  int added_cost_ = 0;
};

bool has_alike_arms(const Node& node) {
  return node.is(ScalarOp::Select) && node.operands[1]->is<op::Elementwise>() &&
         node.operands[1]->operation == node.operands[2]->operation;
}

}  // namespace

Region merge_select_arms(const Region& graph) {
  if (!has_node(*graph, &has_alike_arms)) return graph;
  const UseCounts uses(*graph);
  return rebuild(
      *graph,
      [&](Builder& builder, const Node& node, const Values& operands,
          const std::vector<Region>&) -> std::optional<Values> {
        if (!has_alike_arms(node)) return std::nullopt;
        Arms arms(node, uses);
        if (!arms.merging_pays()) return std::nullopt;
        return Values{arms.merge(builder, operands[0], node.operands[1], node.operands[2], operands[1], operands[2])};
      });
}

}  // namespace treadle
