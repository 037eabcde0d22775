#include "graph/analysis.h"
#include "graph/rebuild.h"
#include "rewrite/rules.h"

namespace treadle {
namespace {

// An array this small costs nothing to keep.
constexpr int64_t kSmall = 64;
// A loop is unrolled if all its trips together cost no more than this.
constexpr int64_t kLargestUnrolled = 800, kRealOpsPerComplex = 8;

bool only_moves_elements(const Node& node) {
  return node.is<op::Broadcast, op::Reshape, op::Transpose, op::Slice, op::Reverse, op::Shift, op::Windows, op::Pad>();
}

// A copy of `graph` in `builder`. `given` has the values, by id, that are not to be computed. What depends on a null
// argument is null.
Values copy_graph(Builder& builder, const Graph& graph, const Values& arguments,
                  const std::unordered_map<int, Value>& given = {}) {
  return replay(graph, arguments, [&](const Node& node, Values operands) {
    Values results(node.types.size());
    if (!results.empty() && given.contains(node.first_value_id)) {
      for (Value result : node.results()) results[result.index] = given.at(result.id());
      return results;
    }
    if (std::ranges::count(operands, Value()) > 0) return results;
    builder.set_location(node.location);
    return builder.add(node.operation, std::move(operands), node.regions);
  });
}

template <typename T>
std::vector<T> kept(const std::vector<T>& items, const std::vector<bool>& is_kept) {
  std::vector<T> result;
  for (size_t i = 0; i < items.size(); ++i)
    if (i >= is_kept.size() || is_kept[i]) result.push_back(items[i]);
  return result;
}

Values spread(const Values& values, const std::vector<bool>& is_kept) {
  Values result;
  auto next = values.begin();
  for (bool keep : is_kept) result.push_back(keep ? *next++ : Value());
  return result;
}

// The graph without some parameters, and whatever depends on them, and without some results.
Region pruned(const Graph& graph, const std::vector<bool>& parameters, const std::vector<bool>& results) {
  Builder builder;
  Values arguments;
  for (size_t k = 0; k < graph.parameters().size(); ++k)
    arguments.push_back(k >= parameters.size() || parameters[k] ? builder.parameter(graph.parameters()[k].type())
                                                                : Value());
  return builder.finish(kept(copy_graph(builder, graph, arguments), results));
}

// Marks the states that the condition, a side effect or a marked state depends on.
void mark_needed_states(const Node& loop, std::vector<bool>& is_needed) {
  const Graph &condition = *loop.regions[0], &body = *loop.regions[1];
  const std::vector<int> tested = count_uses(condition);
  std::vector<const Node*> work;
  for (size_t k = 0; k < is_needed.size(); ++k)
    if (is_needed[k] || tested[condition.parameters()[k].id()] > 0) work.push_back(body.parameters()[k].node);
  std::ranges::copy_if(body.nodes(), std::back_inserter(work), &Node::has_side_effect);
  std::vector<bool> is_seen(body.nodes().size());
  while (!work.empty()) {
    const Node& node = *work.back();
    work.pop_back();
    if (is_seen[node.id]) continue;
    is_seen[node.id] = true;
    for (Value operand : node.operands) work.push_back(operand.node);
    const auto* parameter = node.as<op::Parameter>();
    if (!parameter || parameter->position >= std::ssize(is_needed)) continue;
    is_needed[parameter->position] = true;
    work.push_back(body.results()[parameter->position].node);
  }
}

// What a region receives, and how its old parameter is made from that: constants and broadcasts are cheaper to
// repeat inside than to pass.
class Captures {
 public:
  explicit Captures(Values states) : operands_(std::move(states)) {}

  static bool is_remade(Value value) { return value->is<op::Constant, op::Iota, op::Broadcast>(); }
  const Values& operands() const { return operands_; }

  void add(Value value) {
    if (is_remade(value)) {
      if (!value->operands.empty()) add(value->operands[0]);
    } else if (positions_.try_emplace(value.id(), operands_.size()).second) {
      operands_.push_back(value);
    }
  }

  Value inside(Builder& builder, const Values& parameters, Value value) const {
    if (!is_remade(value)) return parameters[positions_.at(value.id())];
    return builder.add(value->operation,
                       value->operands.empty() ? Values() : Values{inside(builder, parameters, value->operands[0])});
  }

 private:
  Values operands_;
  std::unordered_map<int, size_t> positions_;
};

// The values of a loop's region that are the same in every iteration and worth keeping, with their equals outside.
std::vector<std::pair<Value, Value>> hoist(Builder& outer, const Graph& region, const Values& invariant_operands) {
  Values outside(region.value_count());
  std::vector<int64_t> source_size(region.value_count());  // Of the largest stored array that it is made from.
  std::vector<bool> is_kept(region.value_count()), is_read_inside(region.value_count());
  for (const Node* node : region.nodes()) {
    if (node->is<op::While, op::CustomCall>() || node->has_side_effect || node->types.empty()) continue;
    const int id = node->first_value_id;
    if (const auto* parameter = node->as<op::Parameter>()) {
      outside[id] = invariant_operands[parameter->position];
      source_size[id] = node->types[0].size();
      is_kept[id] = static_cast<bool>(outside[id]);
      continue;
    }
    Values operands;
    for (Value operand : node->operands) {
      operands.push_back(outside[operand.id()]);
      source_size[id] = std::max(source_size[id], source_size[operand.id()]);
    }
    if (std::ranges::count(operands, Value()) > 0) continue;
    std::ranges::copy(outer.add(node->operation, operands, node->regions), outside.begin() + id);
    if (node->is<op::Constant>()) source_size[id] = node->types[0].size();
    const bool is_work = !node->operands.empty() && !only_moves_elements(*node);
    std::fill_n(is_kept.begin() + id, node->types.size(),
                is_work && (node->is<op::Dot>() || node->types[0].size() <= std::max(source_size[id], kSmall)));
  }

  for (Value result : region.results()) is_read_inside[result.id()] = true;
  std::vector<std::pair<Value, Value>> hoisted;
  for (size_t n = region.nodes().size(); n-- > 0;) {
    const Node& node = *region.nodes()[n];
    const Values results = node.results();
    if (!node.has_side_effect &&
        std::ranges::none_of(results, [&](Value result) { return is_read_inside[result.id()]; }))
      continue;
    if (!results.empty() && is_kept[node.first_value_id])
      for (Value result : results) hoisted.emplace_back(result, outside[result.id()]);
    else
      for (Value operand : node.operands) is_read_inside[operand.id()] = true;
  }
  return hoisted;
}

// Takes out of a loop the states that never change, and the work that depends only on those.
Rewritten loop_invariants(const op::While& op, const Match& match) {
  const Node& loop = match.node;
  const Graph& body = *loop.regions[1];
  std::vector<bool> changes(loop.operands.size());
  Values invariants = loop.operands;
  bool pays = false;
  for (size_t k = 0; k < loop.operands.size(); ++k) {
    const bool is_state = k < loop.types.size();
    changes[k] = is_state && body.results()[k] != body.parameters()[k];
    if (changes[k]) invariants[k] = {};
    pays |= !changes[k] && (is_state || Captures::is_remade(invariants[k]));
  }
  Captures captures(kept(loop.operands, changes));
  std::vector<std::vector<std::pair<Value, Value>>> hoisted;
  for (const Region& region : loop.regions) {
    for (const auto& [inner, outer] : hoisted.emplace_back(hoist(match.builder, *region, invariants))) {
      captures.add(outer);
      pays |= !inner->is<op::Parameter>() && !Captures::is_remade(outer);
    }
  }
  if (!pays && captures.operands().size() == loop.operands.size()) return {};

  std::vector<Region> regions;
  for (size_t r = 0; r < 2; ++r) {
    const Graph& region = *loop.regions[r];
    regions.push_back(
        make_region(loop.location, types_of(captures.operands()), [&](Builder& builder, const Values& parameters) {
          Values arguments = spread(parameters, changes);
          std::unordered_map<int, Value> given;
          for (const auto& [inner, outer] : hoisted[r]) {
            const auto* parameter = inner->as<op::Parameter>();
            (parameter ? arguments[parameter->position] : given[inner.id()]) =
                captures.inside(builder, parameters, outer);
          }
          return kept(copy_graph(builder, region, arguments, given), r == 0 ? std::vector<bool>() : changes);
        }));
  }
  Values results = spread(match.builder.add(op, captures.operands(), regions), changes);
  results.resize(loop.types.size());
  for (size_t k = 0; k < results.size(); ++k)
    if (!changes[k]) results[k] = loop.operands[k];
  return results;
}

// A short loop is unrolled if its trips then fuse into one kernel, or if all its arrays are small.
Rewritten short_loop(const op::While& /*op*/, const Match& match) {
  const Node& loop = match.node;
  const auto counter = find_counter(loop);
  if (!counter || loop.regions[0]->has_side_effect() || counter->trips > kLargestUnrolled) return {};
  int64_t cost = 0;
  bool is_pointwise = true, is_small = true, has_large = false;
  for (const Node* node : loop.regions[1]->nodes()) {
    if (node->is<op::Parameter, op::Constant>()) continue;
    const bool on_small =
        std::ranges::all_of(node->operands, [](Value operand) { return operand.type().size() <= kSmall; });
    const bool is_opaque = node->is<op::While, op::Case, op::CustomCall>();
    is_small &= on_small && !is_opaque && node->types[0].size() <= kSmall;
    is_pointwise &= node->is<op::Elementwise, op::Broadcast, op::Reshape>() || (on_small && !is_opaque);
    has_large |= !on_small;
    const auto* elementwise = node->as<op::Elementwise>();
    const bool is_complex = elementwise && is(node->operands.back().element(), kComplex);
    cost += (elementwise ? info(elementwise->function).cost : 1) * (is_complex ? kRealOpsPerComplex : 1);
  }
  const bool fuses = (is_pointwise && has_large) || (is_small && counter->trips <= 8);
  if (counter->trips > 1 && (!fuses || counter->trips * cost > kLargestUnrolled)) return {};

  Values values = loop.operands;
  for (int64_t trip = 0; trip < counter->trips; ++trip)
    std::ranges::copy(match.builder.inline_graph(*loop.regions[1], values), values.begin());
  values.resize(loop.types.size());
  return values;
}

Rewritten known_branch(const op::Case& /*op*/, const Match& match) {
  const Node& node = match.node;
  const std::optional<int64_t> choice = node.regions.size() == 1 ? 0 : integer_splat(match.operand(0));
  if (!choice) return {};
  const Region& branch = node.regions[std::min<uint64_t>(*choice, node.regions.size() - 1)];
  return match.builder.inline_graph(*branch, {node.operands.begin() + 1, node.operands.end()});
}

Rewritten branch_captures(const op::Case& op, const Match& match) {
  const Node& node = match.node;
  const Values given(node.operands.begin() + 1, node.operands.end());
  Captures captures({});
  for (Value operand : given) captures.add(operand);
  if (captures.operands() == given) return {};

  std::vector<Region> regions;
  regions.reserve(node.regions.size());
  for (const Region& region : node.regions) {
    regions.push_back(
        make_region(node.location, types_of(captures.operands()), [&](Builder& builder, const Values& parameters) {
          Values arguments;
          for (Value operand : given) arguments.push_back(captures.inside(builder, parameters, operand));
          return builder.inline_graph(*region, arguments);
        }));
  }
  Values operands = captures.operands();
  operands.insert(operands.begin(), match.operand(0));
  return match.builder.add(op, operands, regions);
}

constexpr Rule kRules[] = {
    {"loop-invariants", on<op::While, loop_invariants>},
    {"short-loop", on<op::While, short_loop>},
    {"known-branch", on<op::Case, known_branch>},
    {"branch-captures", on<op::Case, branch_captures>},
};

}  // namespace

std::span<const Rule> control_flow_rules() { return kRules; }

Values add_without_unused_results(Builder& builder, const Node& node, const Values& operands,
                                  std::vector<bool> is_used) {
  const bool is_loop = node.is<op::While>();
  if (is_loop) mark_needed_states(node, is_used);
  if (std::ranges::count(is_used, false) == 0) return builder.add(node.operation, operands, node.regions);

  const std::vector<bool> all, parameters = is_loop ? is_used : all;
  std::vector<Region> regions;
  regions.reserve(node.regions.size());
  for (const Region& region : node.regions)
    regions.push_back(pruned(*region, parameters, is_loop && regions.empty() ? all : is_used));
  return spread(builder.add(node.operation, kept(operands, parameters), regions), is_used);
}

}  // namespace treadle
