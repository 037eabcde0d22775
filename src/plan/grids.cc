#include "plan/grids.h"

#include <bit>

#include "graph/builder.h"
#include "plan/costs.h"

namespace treadle {
namespace {

// About what keeps a large GPU busy.
constexpr int64_t kWantedThreads = 1 << 17;
// A thread's body is unrolled up to this cost, beyond which its registers leave room for too few threads.
constexpr int64_t kLargestUnrolledBody = 400, kMostCopies = 16;
constexpr int64_t kAccessBytes = 16, kLeastVectorisedPoints = 1 << 12;
// A scatter with fewer updates for each thread is not worth sorting.
constexpr int64_t kLeastSortedUpdates = 64;
constexpr int64_t kTileSide = 32, kStencilTileRows = 16, kLeastStencilReads = 5;
// More would leave room for too few blocks.
constexpr int64_t kMostStagedBytes = 24 << 10;

// How far a position moves with an axis, away from the edges of clamps and wraps. 0 if it does not move evenly.
int64_t usual_stride(const Index& position, int axis) {
  int64_t stride = position.stride(axis);
  for (const Term& term : position.terms())
    if (!pieces_of(*term.atom).empty()) stride += term.coefficient * term.atom->operands[0].stride(axis);
  return std::abs(stride);
}

int64_t ceil_to_power_of_two(int64_t count) { return static_cast<int64_t>(std::bit_ceil<uint64_t>(count)); }

class GridChooser {
 public:
  GridChooser(const Step& step, const Schedule& schedule, const PlanOptions& options)
      : nest_(step.nest), options_(options), gpu_(*options.machine.gpu), footprint_(step, schedule) {}

  Grid run() {
    footprint_.simplify();
    if (nest_.has(Output::Kind::Scatter))
      choose_scatter();
    else if (!choose_tile())
      choose_unrolled();
    deal_axes();
    choose_team();
    grid_.axes = std::move(footprint_.axes);
    grid_.domain_at = std::move(footprint_.domain_at);
    return std::move(grid_);
  }

 private:
  static constexpr int kNone = -1;

  int axis_count() const { return static_cast<int>(footprint_.axes.size()); }
  Axis& axis(int a) { return footprint_.axes[a]; }
  bool is_unrolled(int a) const { return std::ranges::count(grid_.unrolled, a) > 0; }

  int64_t points(std::span<const int> axes) const {
    int64_t count = 1;
    for (int a : axes) count *= footprint_.axes[a].extent;
    return count;
  }

  // The rolled axis along which an array's elements lie closest.
  int densest_axis(const Touch& touch, int except = kNone) const {
    std::pair best(INT64_MAX, kNone);
    for (int a = 0; a < axis_count(); ++a)
      if (const int64_t stride = usual_stride(touch.position, a); stride > 0 && a != except && !is_unrolled(a))
        best = std::min(best, {stride, a});
    return best.second;
  }

  // The axis that neighbouring threads should take, so that most accesses coalesce. Only loads can be staged instead.
  int fast_axis() const {
    constexpr double kStoreWeight = 8;
    std::vector<double> votes(axis_count());
    for (const Touch& touch : footprint_.touches)
      if (const int a = densest_axis(touch); a != kNone)
        votes[a] += footprint_.bytes_of(touch) * (touch.is_store && nest_.sequential == 0 ? kStoreWeight : 1);
    const auto best = std::ranges::max_element(votes);
    return best == votes.end() || *best == 0 ? kNone : static_cast<int>(best - votes.begin());
  }

  void choose_scatter() {
    const Node& scatter = nest_.outputs[0].node();
    int64_t updates = 1;
    for (const Axis& each : footprint_.axes) updates *= each.is_sequential ? each.extent : 1;
    if (scatter.as<op::Scatter>()->unique_indices || (updates > 1 && as_atomic(scatter))) {
      if (!scatter.as<op::Scatter>()->unique_indices) grid_.scatter = Grid::Scatter::Atomic;
      for (Axis& each : footprint_.axes) each.is_sequential = false;
    } else if (updates >= kLeastSortedUpdates) {
      grid_.scatter = Grid::Scatter::Sorted;
      const VariableSet looked_up = footprint_.touches.back().position.nonlinear_variables();
      for (int a = 0; a < axis_count(); ++a) axis(a).is_sequential |= (looked_up & only(a)) != 0;
    }
  }

  bool may_unroll(int64_t copies) const {
    copies *= points(grid_.unrolled);
    return copies <= kMostCopies && copies * nest_.cost <= kLargestUnrolledBody;
  }

  // Short axes are unrolled to share the work that does not depend on them. Failing a short dense one, a thread takes
  // a few neighbours along the fast axis, whose accesses become one.
  void choose_unrolled() {
    if (nest_.has(Output::Kind::Cumulative)) return;
    const int fast = fast_axis();
    for (int a = axis_count() - 1; a >= 0; --a)
      if (axis(a).extent <= costs::kUnrolledExtent && !must_keep_order(a) && may_unroll(axis(a).extent))
        grid_.unrolled.insert(grid_.unrolled.begin(), a);
    if (fast == kNone || is_unrolled(fast) || must_keep_order(fast) || product(nest_.domain) < kLeastVectorisedPoints)
      return;
    int64_t run = std::min<int64_t>(kAccessBytes / nest_.widest_element, 4);
    while (run > 1 && (axis(fast).extent % run != 0 || axis(fast).extent == run || !may_unroll(run))) run /= 2;
    if (run <= 1) return;
    footprint_.split(fast, run);
    for (int& a : grid_.unrolled) a += a > fast ? 1 : 0;
    grid_.unrolled.push_back(fast + 1);
  }

  bool must_keep_order(int a) const {
    if (!footprint_.axes[a].is_sequential) return false;
    return nest_.has(Output::Kind::Scatter) || (options_.strict && nest_.combines_floats());
  }

  void deal_axes() {
    for (int a = 0; a < axis_count(); ++a)
      if (!is_unrolled(a)) (axis(a).is_sequential ? grid_.along : grid_.across).push_back(a);
    const int fast = fast_axis();
    std::ranges::stable_sort(grid_.across, {}, [&](int a) { return std::pair(a == fast, a == tile_rows_axis_); });
    grid_.team_is_inner = fast == kNone || axis(fast).is_sequential;
  }

  void choose_team() {
    const int64_t parallel = points(grid_.across), length = points(grid_.along);
    const bool is_scan = nest_.has(Output::Kind::Cumulative);
    if (!grid_.along.empty() && !must_keep_order(grid_.along[0]) && (grid_.team_is_inner || !is_scan)) {
      const int64_t wanted = ceil_to_power_of_two(ceil_div(kWantedThreads, parallel));
      const int64_t beside = grid_.team_is_inner ? 1 : std::min(ceil_to_power_of_two(parallel), kTileSide);
      grid_.team = static_cast<int>(std::min({grid_.team_is_inner ? std::max<int64_t>(wanted, gpu_.warp) : wanted,
                                              is_scan ? gpu_.warp : kBlockThreads / beside,
                                              static_cast<int64_t>(std::bit_floor<uint64_t>(length))}));
    }
    if (grid_.staged.empty() && grid_.scatter != Grid::Scatter::Sorted && parallel < kBlockThreads)
      grid_.threads =
          static_cast<int>(std::clamp<int64_t>(ceil_to_power_of_two(parallel) * grid_.team, gpu_.warp, kBlockThreads));
  }

  // Stages the arrays that are read across their rows, or else those that are read at many neighbouring points.
  bool choose_tile() {
    const int fast = fast_axis();
    if (nest_.sequential != 0 || fast == kNone || axis(fast).extent < kTileSide / 2) return false;
    for (const bool transposes : {true, false}) {
      for (const Touch& touch : footprint_.touches) {
        const int other = densest_axis(touch, fast);
        if (touch.is_store || other == kNone || axis(other).extent < kTileSide / 2 ||
            !candidate({other, fast}, touch, transposes))
          continue;
        tile_rows_axis_ = other;
        grid_.tile = {transposes ? kTileSide : kStencilTileRows, kTileSide};
        stage_arrays({other, fast}, transposes);
        return true;
      }
    }
    return false;
  }

  void stage_arrays(const std::array<int, 2>& sides, bool transposes) {
    int64_t bytes = 0;
    for (const Touch& touch : footprint_.touches) {
      if (std::ranges::any_of(grid_.staged, [&](const StagedArray& array) {
            return array.find(touch.value, touch.position).has_value();
          }))
        continue;
      std::optional<StagedArray> array = candidate(sides, touch, transposes);
      if (!array) continue;
      bytes +=
          (grid_.tile[0] + array->sides[0].halo.count()) * (grid_.tile[1] + array->sides[1].halo.count()) * touch.width;
      if (bytes > kMostStagedBytes) return;
      grid_.staged.push_back(*std::move(array));
    }
  }

  // The reads around this one, if they are worth staging.
  std::optional<StagedArray> candidate(const std::array<int, 2>& sides, const Touch& touch, bool transposes) const {
    if (std::abs(touch.position.stride(sides[transposes ? 0 : 1])) != 1) return std::nullopt;
    std::optional<StagedArray> array = StagedArray::around(touch, sides, footprint_);
    return array && (transposes || std::ssize(array->reads) >= kLeastStencilReads) ? array : std::nullopt;
  }

  const Nest& nest_;
  const PlanOptions& options_;
  const kernel::Gpu& gpu_;
  Footprint footprint_;
  Grid grid_;
  int tile_rows_axis_ = kNone;
};

}  // namespace

Dims Grid::extents(std::span<const int> some) const {
  Dims all;
  for (int a : some) all.push_back(axes[a].extent);
  return all;
}

Grid choose_grid(const Step& step, const Schedule& schedule, const PlanOptions& options) {
  return GridChooser(step, schedule, options).run();
}

std::optional<kernel::Atomic> as_atomic(const Node& scatter) {
  const ElementType element = scatter.types[0].element;
  const std::optional<ScalarOp> function = binary_function(*scatter.regions[0]);
  if (!function || !is(element, kInteger) || bit_width(element) < 32) return std::nullopt;
  switch (*function) {
    case ScalarOp::Add: return kernel::Atomic::Add;
    case ScalarOp::Minimum: return kernel::Atomic::Min;
    case ScalarOp::Maximum: return kernel::Atomic::Max;
    case ScalarOp::And: return kernel::Atomic::And;
    case ScalarOp::Or: return kernel::Atomic::Or;
    case ScalarOp::Xor: return kernel::Atomic::Xor;
    default: return std::nullopt;
  }
}

}  // namespace treadle
