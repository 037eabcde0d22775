#include "plan/loops.h"

#include <bit>

#include "plan/costs.h"

namespace treadle {
namespace {

// On fewer points than this, longer code takes more time to compile than it saves.
constexpr double kLeastHotPoints = 16'000;
// With mask registers, a body that costs this much does not notice its masks.
constexpr int kCostThatHidesMasks = 24;
// The most that the body of a reduction is widened to.
constexpr int64_t kWidenedCost = 72;
// A body with a polynomial in it runs two vectors side by side, if it is short enough and runs long enough.
constexpr int64_t kLongestInterleaved = 300;
constexpr double kLeastInterleavedWork = 4e6;
constexpr int64_t kLeastNarrowCost = 32, kMostCopies = 64;
// Longer code must be expected to be this much faster.
constexpr double kGainForUnrolling = 1.3;
// Threads get at least this many shares to balance.
constexpr int64_t kLeastShares = 8;

class LoopChooser {
 public:
  LoopChooser(const Step& step, const Schedule& schedule, const PlanOptions& options)
      : step_(step), nest_(step.nest), schedule_(schedule), options_(options), footprint_(step, schedule) {}

  Loops run() {
    footprint_.simplify();
    choose_unrolled();
    choose_vector_axis();
    choose_order();
    choose_range_axis();
    choose_interior();
    loops_.axes = std::move(footprint_.axes);
    loops_.domain_at = std::move(footprint_.domain_at);
    return std::move(loops_);
  }

 private:
  int axis_count() const { return static_cast<int>(footprint_.axes.size()); }
  const Axis& axis(int a) const { return footprint_.axes[a]; }
  bool is_unrolled(int a) const { return std::ranges::count(loops_.unrolled, a) > 0; }
  bool is_tiled() const { return step_.window.leading_dims > 0; }

  // Whether the axis runs over a scatter's indices, which are taken one by one and in order.
  bool picks_target(int a) const {
    if (!nest_.has(Output::Kind::Scatter)) return false;
    const Index& target = footprint_.touches.back().position;
    const Effect effect = effect_of(nest_.outputs[0], every_point(nest_.outputs[0].visited().dims()));
    VariableSet looked_up = 0;
    for (const Source& index : effect.sources.indices)
      looked_up |= variables_of(substitute(index.at, footprint_.domain_at));
    return target.stride(a) == 0 || (looked_up & only(a));
  }

  // What the loops inside the body add to each point.
  double repeated_cost() const {
    double cost = 0;
    for (const auto& [node, variables] : nest_.inlined)
      cost += node->is<op::While>() ? costs::trips(*node) * costs::of(*node->regions[1]) : 0;
    return cost;
  }

  bool is_hot() const {
    return (points() + points() * repeated_cost() / nest_.cost) * schedule_.repeats >= kLeastHotPoints;
  }
  double points() const { return static_cast<double>(product(nest_.domain)); }

  // How many copies unrolling makes of something that depends on these axes.
  int64_t copies_of(VariableSet axes) const {
    int64_t copies = 1;
    for (int a : loops_.unrolled) copies *= (axes & only(a)) ? axis(a).extent : 1;
    return copies;
  }

  // Of the unrolled body, in which the ops that do not depend on an unrolled axis are shared. Those that depend on no
  // axis are hoisted out of it.
  int64_t body_cost() const {
    int64_t cost = nest_.cost + std::ssize(nest_.outputs) * (copies_of(~VariableSet{0}) - 1);
    for (const auto& [node, variables] : nest_.inlined) {
      VariableSet axes = 0;
      for (int d = 0; d < std::ssize(nest_.domain); ++d)
        axes |= (variables & only(d)) ? footprint_.domain_at[d].variables() : 0;
      cost += costs::of(*node) * (variables == 0 ? -1 : copies_of(axes) - 1);
    }
    for (const Touch& touch : footprint_.touches) cost += copies_of(touch.position.variables()) - 1;
    return std::max<int64_t>(cost, 1);
  }

  bool try_to_unroll(int a) {
    if (axis(a).is_pinned || picks_target(a)) return false;
    loops_.unrolled.insert(loops_.unrolled.begin(), a);
    if (body_cost() <= 2 * int64_t{costs::kLargestKernel} && copies_of(~VariableSet{0}) <= kMostCopies) return true;
    loops_.unrolled.erase(loops_.unrolled.begin());
    return false;
  }

  void choose_unrolled() {
    const int last = axis_count() - 1;
    for (int a = last; a >= 0; --a)
      if (axis(a).extent <= costs::kUnrolledExtent) try_to_unroll(a);
    // A last axis that is somewhat longer can be in the lanes, or be unrolled with its neighbour in them.
    if (last < 1 || is_unrolled(last) || axis(last).extent > kLargestShuffledStride || !is_hot()) return;
    const double rolled = cost_with(cheapest_vector_axis());
    if (try_to_unroll(last) && cost_with(cheapest_vector_axis()) * kGainForUnrolling > rolled)
      loops_.unrolled.erase(loops_.unrolled.begin());
  }

  // The iterations of an axis in one call of the kernel.
  int64_t run_of(int a) const { return a == 0 && is_tiled() ? step_.window.tile_rows : axis(a).extent; }

  int lanes_for(int a) const {
    const int64_t full = options_.machine.vector_bytes / nest_.widest_element;
    return static_cast<int>(std::clamp<int64_t>(static_cast<int64_t>(std::bit_ceil<uint64_t>(run_of(a))), 2, full));
  }

  static bool is_transposed(const Touch& touch, int vector_axis, int blocked_axis) {
    return !touch.is_store && blocked_axis != kNoAxis && touch.position.stride(blocked_axis) == 1 &&
           std::abs(touch.position.stride(vector_axis)) > costs::kUnrolledExtent &&
           (touch.position.nonlinear_variables() & (only(vector_axis) | only(blocked_axis))) == 0;
  }

  int blocked_axis_for(int v) const {
    if (v == kNoAxis || axis(v).is_sequential || nest_.has(Output::Kind::Scatter) || !is_hot()) return kNoAxis;
    if (repeated_cost() > 0) return kNoAxis;  // Its loads hardly count, and its lanes are better spent on `widen`.
    for (int a = axis_count() - 1; a >= 0; --a) {
      const bool can_be_innermost = a != v && !is_unrolled(a) && (axis(a).is_sequential || nest_.sequential == 0);
      const auto transposes = [&](const Touch& touch) { return is_transposed(touch, v, a); };
      if (can_be_innermost && std::ranges::any_of(footprint_.touches, transposes)) return a;
      if (axis(a).is_sequential && options_.strict) break;
    }
    return kNoAxis;
  }

  // Cycles for one access of `lanes` elements along an axis.
  double access_cost(const Touch& touch, int a, int lanes) const {
    const int64_t stride = touch.position.stride(a);
    bool is_irregular = false;
    int pieces = 0;
    for (const Term& term : touch.position.terms()) {
      if (term.atom->kind == Atom::Kind::Variable || !(term.atom->variables & only(a))) continue;
      const bool is_piecewise =
          !pieces_of(*term.atom).empty() && std::abs(term.coefficient * term.atom->operands[0].stride(a)) == 1;
      pieces += is_piecewise ? 1 : 0;
      is_irregular |= !is_piecewise;
    }
    if (!is_irregular && std::abs(stride) <= 1) return 1 + pieces * 0.25;
    // The members of a group share their shuffles if they are unrolled, and only then can they be stored together.
    const bool is_group =
        std::ranges::any_of(loops_.unrolled, [&](int member) { return touch.position.stride(member) == 1; });
    if (!is_irregular && is_shuffled_out(touch.position, stride) && (is_group || !touch.is_store)) {
      const int twos = std::countr_zero<uint64_t>(stride);
      return static_cast<double>(is_group ? twos + (stride >> twos) : stride);
    }
    return lanes * (touch.is_store ? 3 : 2);
  }

  // Cycles for the whole nest, if `a` is vectorised.
  double cost_with(int a) const {
    const int lanes = a == kNoAxis ? 1 : lanes_for(a);
    double bodies = points() / static_cast<double>(copies_of(~VariableSet{0})), run_length = 1;
    if (a != kNoAxis) bodies *= static_cast<double>(ceil_div(run_of(a), lanes)) / static_cast<double>(run_of(a));
    VariableSet sequential = 0;
    for (int s = 0; s < axis_count(); ++s) {
      if (!axis(s).is_sequential || is_unrolled(s)) continue;
      sequential |= only(s);
      run_length *= static_cast<double>(s == a ? ceil_div(axis(s).extent, lanes) : axis(s).extent);
    }
    auto cost = static_cast<double>(body_cost()) + repeated_cost();
    const int blocked = blocked_axis_for(a);
    for (const Touch& touch : footprint_.touches) {
      double each = a == kNoAxis ? 1 : access_cost(touch, a, lanes);
      if (is_transposed(touch, a, blocked)) each = 1 + std::bit_width<unsigned>(lanes);
      each *= static_cast<double>(copies_of(touch.position.variables()));
      cost += (touch.position.variables() & sequential) ? each : each / run_length;
    }
    if (a != kNoAxis && axis(a).is_sequential && !nest_.has(Output::Kind::Scatter)) {
      double across_lanes = 0;
      for (const Output& output : nest_.outputs)
        if (output.kind != Output::Kind::Map)
          across_lanes += std::bit_width<unsigned>(lanes) * (2 + costs::of(output.node()));
      cost += nest_.has(Output::Kind::Cumulative) ? across_lanes : across_lanes / run_length;
    }
    return bodies * cost;
  }

  bool may_vectorise(int a) const {
    if (is_unrolled(a) || picks_target(a)) return false;
    if (!options_.strict || !axis(a).is_sequential || nest_.has(Output::Kind::Scatter)) return true;
    return !nest_.combines_floats();
  }

  int cheapest_vector_axis() const {
    std::pair best(cost_with(kNoAxis), kNoAxis);
    for (int a = axis_count() - 1; a >= 0; --a)
      if (const double cost = may_vectorise(a) ? cost_with(a) : INFINITY; cost < best.first) best = {cost, a};
    return best.second;
  }

  void choose_vector_axis() {
    loops_.vector_axis = cheapest_vector_axis();
    loops_.work = cost_with(loops_.vector_axis);
    const auto streams = static_cast<double>(std::min<size_t>(footprint_.touches.size(), 2));
    for (const Touch& touch : footprint_.touches) loops_.work += footprint_.bytes_of(touch) / kBytesPerCycle / streams;
    if (loops_.vector_axis == kNoAxis) return;

    loops_.lanes = lanes_for(loops_.vector_axis);
    loops_.blocked_axis = blocked_axis_for(loops_.vector_axis);
    if (is_hot() && loops_.blocked_axis == kNoAxis) widen();
    loops_.has_partial_vector =
        axis(loops_.vector_axis).extent % loops_.lanes != 0 || (is_tiled() && loops_.vector_axis == 0);
  }

  // Whether most of the work is on elements that fill half a vector or less, as in making random bits from 64-bit
  // counters. Twice the lanes then take little more code.
  bool is_mostly_narrow() const {
    int64_t narrow = 0, wide = 0;
    const auto count = [&](const Node* node) {
      // A mask is as wide as whatever it was compared in.
      if (!node->is<op::Elementwise>() || node->operands.back().element() == ElementType::Bool) return;
      const int64_t width =
          std::max(costs::working_width(node->operands.back().element()), costs::working_width(node->types[0].element));
      (width < nest_.widest_element ? narrow : wide) += costs::of(*node);
    };
    for (const auto& [node, variables] : nest_.inlined) {
      if (variables == 0) continue;
      count(node);
      if (node->is<op::While>()) std::ranges::for_each(node->regions[1]->nodes(), count);
    }
    return narrow >= kLeastNarrowCost && narrow > wide;
  }

  // A reduction waits for its previous step, and a long body for its own results, so several vectors go at once.
  void widen() {
    const Axis along{run_of(loops_.vector_axis), axis(loops_.vector_axis).is_sequential,
                     axis(loops_.vector_axis).is_pinned};
    const bool has_chain =
        nest_.has(Output::Kind::Reduce) || (nest_.has(Output::Kind::Cumulative) && !along.is_sequential);
    int64_t copies = has_chain ? std::clamp<int64_t>(kWidenedCost / body_cost(), 1, 4) : 1;
    const bool has_long_chain = std::ranges::any_of(nest_.inlined, [](const auto& op) {
      return op.second != 0 && costs::of(*op.first) > info(ScalarOp::Rsqrt).cost;
    });
    if (has_long_chain && body_cost() <= kLongestInterleaved && loops_.work * schedule_.repeats > kLeastInterleavedWork)
      copies = std::max<int64_t>(copies, 2);
    if (repeated_cost() > 0) copies = std::clamp<int64_t>(2 * kLongestInterleaved / body_cost(), 1, 4);
    if (is_mostly_narrow()) copies = std::max<int64_t>(copies, 2);

    const int lanes = loops_.lanes;
    if (copies >= 3 && along.extent == 3 * int64_t{lanes} && !along.is_sequential && !along.is_pinned)
      return jam(loops_.vector_axis, lanes, false);
    const int64_t padded = round_up(along.extent, lanes), most = std::min<int64_t>(copies * lanes, 64);
    while (2 * int64_t{loops_.lanes} <= most && 8 * round_up(along.extent, 2 * int64_t{loops_.lanes}) <= 9 * padded)
      loops_.lanes *= 2;
    if (nest_.has(Output::Kind::Reduce)) share_loads(loops_.lanes / lanes);
  }

  // Takes several positions of an outer axis at once if they load the same vectors, as the rows of a product do.
  void share_loads(int64_t vectors) {
    const int v = loops_.vector_axis;
    const int64_t most =
        std::min({kWidenedCost * 2 / (body_cost() * vectors), options_.machine.vector_bytes / 4 / vectors, int64_t{4}});
    for (int a = axis_count() - 1; a >= 0; --a) {
      const auto is_shared = [&](const Touch& touch) {
        return !touch.is_store && (touch.position.variables() & (only(a) | only(v))) == only(v);
      };
      if (a == v || is_unrolled(a) || axis(a).is_sequential || axis(a).is_pinned ||
          std::ranges::none_of(footprint_.touches, is_shared))
        continue;
      for (int64_t factor = most; factor > 1; --factor)
        if (axis(a).extent % factor == 0 && axis(a).extent > factor) return jam(a, factor, true);
    }
  }

  // Splits an axis, and unrolls one of the two parts.
  void jam(int a, int64_t inner_extent, bool unrolls_inner) {
    const int unrolled = unrolls_inner ? a + 1 : a;

    footprint_.split(a, inner_extent);
    for (int& other : loops_.unrolled) other += other > a ? 1 : 0;
    loops_.vector_axis += loops_.vector_axis >= a ? 1 : 0;
    loops_.unrolled.push_back(unrolled);
  }

  void choose_order() {
    for (int a = 0; a < axis_count(); ++a)
      if (!is_unrolled(a)) loops_.order.push_back(a);
    const bool is_scatter = nest_.has(Output::Kind::Scatter);
    std::ranges::stable_sort(loops_.order, {}, [&](int a) {
      return std::tuple(is_scatter ? !picks_target(a) : axis(a).is_sequential, a == loops_.vector_axis,
                        a == loops_.blocked_axis);
    });
  }

  void choose_range_axis() {
    if (is_tiled()) {
      loops_.range_axis = 0;
      return;
    }
    const auto shares = [&](int a) {
      return axis(a).is_sequential ? 0 : std::min(ceil_div(axis(a).extent, loops_.step(a)), kLeastShares);
    };
    if (loops_.order.empty()) return;
    if (nest_.outputs[0].order_check() &&
        std::ranges::count_if(loops_.order, [&](int a) { return picks_target(a); }) == 1) {
      loops_.range_axis = loops_.order[0];
      loops_.is_parallel = loops_.keeps_runs_together = true;
      return;
    }
    const int widest = *std::ranges::max_element(loops_.order, {}, shares);
    // Threads that share a scatter's windows each read all its indices.
    const int64_t least_shares = nest_.has(Output::Kind::Scatter) && !picks_target(widest) ? kLeastShares : 2;
    loops_.is_parallel = shares(widest) >= least_shares && loops_.work >= costs::kLeastParallelWork;
    if (loops_.is_parallel)
      loops_.range_axis = widest;
    else if (!schedule_.in_loop)
      loops_.range_axis = loops_.order[0];  // So that nests which differ only in this extent share their code.
  }

  void choose_interior() {
    const int v = loops_.vector_axis;
    if (v == kNoAxis || !is_hot()) return;
    std::vector<Range> interior;
    interior.reserve(footprint_.axes.size());
    for (const Axis& each : footprint_.axes) interior.push_back({0, each.extent - 1});
    const std::vector<Range> whole = interior;

    interior[v] = footprint_.longest_uniform_stretch(v, true);
    if (round_up(interior[v].min, loops_.lanes) + loops_.lanes > interior[v].max + 1) return;
    const bool masks_are_free = options_.machine.has_mask_registers &&
                                body_cost() >= kCostThatHidesMasks * (loops_.lanes > lanes_for(v) ? 2 : 1);
    if (interior == whole && (!loops_.has_partial_vector || masks_are_free) && footprint_.guards.size() < 4) return;

    for (int a : loops_.order) {
      if (a == v || a == loops_.blocked_axis) break;
      const Range stretch = footprint_.longest_uniform_stretch(a, false);
      if (2 * stretch.count() > axis(a).extent) interior[a] = stretch;
    }
    if (interior != whole || loops_.has_partial_vector) loops_.interior = std::move(interior);
  }

  static constexpr double kBytesPerCycle = 16;

  const Step& step_;
  const Nest& nest_;
  const Schedule& schedule_;
  const PlanOptions& options_;
  Footprint footprint_;
  Loops loops_;
};

}  // namespace

bool is_shuffled_out(const Index& position, int64_t stride) {
  if (stride < 2 || stride > kLargestShuffledStride) return false;
  // Members that are picked as the program runs cannot share their groups.
  return stride <= costs::kUnrolledExtent || std::ranges::none_of(position.terms(), [&](const Term& term) {
           return term.atom->kind == Atom::Kind::Lookup && term.coefficient % stride != 0;
         });
}

Loops choose_loops(const Step& step, const Schedule& schedule, const PlanOptions& options) {
  return LoopChooser(step, schedule, options).run();
}

}  // namespace treadle
