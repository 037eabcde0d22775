#include "rewrite/simplify.h"

#include "graph/analysis.h"
#include "graph/rebuild.h"
#include "rewrite/batched_loops.h"
#include "rewrite/expansions.h"
#include "rewrite/tuning.h"
#include "support/hash.h"

namespace treadle {
namespace {

// What the builders of one pass share.
struct Pass {
  const RewriteOptions& options;
  std::span<const Rule> rules;
  std::unordered_map<Region, Region> simplified;

  Region run(const Region& graph);
};

uint64_t hash_of(const Node& node) {
  uint64_t hash = treadle::hash_of(node.operation);
  for (Value operand : node.operands) hash = hash_combine(hash, operand.id());
  return hash;
}

bool is_same(const Node& a, const Node& b) {
  const auto same_region = [](const Region& x, const Region& y) { return x == y || same_structure(*x, *y); };
  return a.operands == b.operands && a.operation == b.operation &&
         std::ranges::equal(a.regions, b.regions, same_region);
}

class Simplifier final : public Builder {
 public:
  explicit Simplifier(Pass& pass) : pass_(pass) {}

  using Builder::add;
  Values add(Operation operation, Values operands, std::vector<Region> regions) override {
    for (Region& region : regions) region = pass_.run(region);
    std::unique_ptr<Node> node = make_node(std::move(operation), std::move(operands), std::move(regions));
    const uint64_t hash = hash_of(*node);
    for (auto [entry, end] = known_.equal_range(hash); entry != end; ++entry)
      if (is_same(*entry->second, *node)) return entry->second->results();

    for (const Rule& rule : pass_.rules) {
      Rewritten rewritten = rule.apply({*this, *node, pass_.options});
      if (!rewritten.values) continue;
      if (pass_.options.on_rule) pass_.options.on_rule(rule.name);
      return *std::move(rewritten.values);
    }

    const Node& added = append(std::move(node));
    if (!added.has_side_effect) known_.emplace(hash, &added);
    return added.results();
  }

 private:
  Pass& pass_;
  std::unordered_multimap<uint64_t, const Node*> known_;
};

Region Pass::run(const Region& graph) {
  if (const auto known = simplified.find(graph); known != simplified.end()) return known->second;
  Simplifier builder(*this);
  const std::vector<int> uses = count_uses(*graph);
  const auto visit = [&](const Node& node, Values operands) {
    builder.set_location(node.location);
    if (!node.is<op::While, op::Case>()) return builder.add(node.operation, std::move(operands), node.regions);
    std::vector<bool> is_used;
    for (Value result : node.results()) is_used.push_back(uses[result.id()] > 0);
    return add_without_unused_results(builder, node, operands, std::move(is_used));
  };
  const Region result = builder.finish(replay(*graph, builder.parameters(types_of(graph->parameters())), visit));
  simplified[result] = result;
  return simplified[graph] = result;
}

std::vector<Rule> joined_rules(std::initializer_list<std::span<const Rule> (*)()> tables) {
  std::vector<Rule> rules;
  for (const auto table : tables) std::ranges::copy(table(), std::back_inserter(rules));
  return rules;
}

bool has_control_flow(const Graph& graph) { return std::ranges::any_of(graph.nodes(), &Node::is<op::While, op::Case>); }

}  // namespace

std::span<const Rule> all_rules() {
  // Never destroyed: another thread may be compiling at exit.
  static const auto& all =
      *new std::vector(joined_rules({constant_rules, arithmetic_rules, movement_rules, update_rules, control_flow_rules,
                                     expansion_rules, small_matrix_rules}));
  return all;
}

Region simplify(const Region& graph, const RewriteOptions& options) { return Pass{options, all_rules()}.run(graph); }

Region simplify_without_expanding(const Region& graph, const RewriteOptions& options) {
  return Pass{options,
              joined_rules({constant_rules, arithmetic_rules, movement_rules, update_rules, control_flow_rules})}
      .run(graph);
}

Region rewrite(const Region& graph, const RewriteOptions& options) {
  Region simple = simplify(graph, options);
  if (const Region moved = expand_collectives(simple); moved != simple) simple = simplify(moved, options);
  // Simplifying one loop can leave results of another unused.
  if (const Region real = split_complex(simple); real != simple || has_control_flow(*simple))
    simple = simplify(real, options);
  if (const Region split = split_members(simple); split != simple) simple = simplify(split, options);
  if (const Region carried = carry_conditions(simple); carried != simple) simple = simplify(carried, options);
  if (const Region arranged = arrange_attention(simple, options); arranged != simple)
    simple = simplify(arranged, options);
  return tune(*merge_select_arms(simple), options);
}

}  // namespace treadle
