// Rules rewrite one node as it is built, when its operands and regions are already as simple as they get.
#pragma once

#include "graph/builder.h"

namespace treadle {

struct RewriteOptions {
  bool strict = false;
  bool has_fma = false;
  bool for_gpu = false;
  std::function<void(std::string_view rule)> on_rule;  // If set, is told of each rule that applies.
};

// The node that is about to be added.
struct Match {
  Builder& builder;
  const Node& node;
  const RewriteOptions& options;

  Value operand(size_t position) const { return node.operands[position]; }
  const TensorType& type() const { return node.types[0]; }
  // Whether sums may be reordered and zeros dropped from them.
  bool may_reassociate() const { return !options.strict || !is(type().element, kInexact); }
};

// What a rule gives: the node's results in other terms, or nothing if it does not apply.
struct Rewritten {
  Rewritten() = default;
  Rewritten(Value value) : values(value ? std::optional(Values{value}) : std::nullopt) {}
  Rewritten(Values values) : values(std::move(values)) {}
  Rewritten(std::optional<Values> values) : values(std::move(values)) {}

  std::optional<Values> values;
};

struct Rule {
  std::string_view name;
  Rewritten (*apply)(const Match&);
};

// Adapts a function that takes the op's attributes, so that it is tried on that op alone.
template <typename Op, Rewritten (*Function)(const Op&, const Match&)>
Rewritten on(const Match& match) {
  const Op* op = match.node.as<Op>();
  return op ? Function(*op, match) : Rewritten();
}

std::span<const Rule> constant_rules();
std::span<const Rule> arithmetic_rules();
std::span<const Rule> movement_rules();
std::span<const Rule> update_rules();
std::span<const Rule> control_flow_rules();
std::span<const Rule> expansion_rules();
std::span<const Rule> small_matrix_rules();

// A loop or case without the results that `is_used` does not mark, as far as nothing else in it needs them. The
// values of those that are dropped are null.
Values add_without_unused_results(Builder& builder, const Node& node, const Values& operands,
                                  std::vector<bool> is_used);

}  // namespace treadle
