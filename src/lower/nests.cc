// The loops of a nest. The vector loop may have two bodies: one for the interior, in which ranges have removed the
// guards and masks, and a general one that all the edges share.
#include "lower/kernels.h"
#include "lower/outputs.h"
#include "plan/loops.h"

namespace treadle {
namespace {

class NestEmitter {
 public:
  NestEmitter(const Nest& nest, const Loops& loops, Evaluator& evaluator)
      : nest_(nest),
        loops_(loops),
        evaluator_(evaluator),
        builder_(evaluator.builder()),
        indices_(evaluator.indices()),
        outputs_(nest, evaluator),
        variables_(variables_along(loops.axes)) {
    for (const Output& output : nest.outputs)
      if (output.kind == Output::Kind::Map) evaluator.compute_here(output.value);
    const auto is_sequential = [&](int a) { return loops.axes[a].is_sequential; };
    if (nest.has(Output::Kind::Reduce) || nest.has(Output::Kind::Cumulative))
      accumulating_level_ = std::ranges::find_if(loops.order, is_sequential) - loops.order.begin();
  }

  void emit_from(size_t level) {
    if (level != accumulating_level_) return emit_loop(level);
    const Outputs::Groups groups = unrolled_points();
    const bool across_lanes = loops_.vector_axis != kNoAxis && loops_.axes[loops_.vector_axis].is_sequential;
    outputs_.open_accumulators(groups.size(), loops_.lanes, across_lanes);
    emit_loop(level);
    outputs_.close_accumulators(groups);
  }

 private:
  Range whole(int axis) const { return {0, loops_.axes[axis].extent - 1}; }
  kernel::Value number(int64_t value) { return builder_.integer(ElementType::S64, value); }

  void bind(int axis, kernel::Value value, Range range) {
    indices_.bind(axis, value);
    variables_[axis] = Index::variable(axis, range);
    evaluator_.forget();
  }

  Outputs::Groups unrolled_points() const {
    return treadle::unrolled_points(loops_.axes, loops_.unrolled, loops_.domain_at, variables_);
  }

  // The first position from `from` on at which a scatter's index changes. If they are not sorted, they are all one run.
  kernel::Value start_of_run(int axis, kernel::Value from) {
    const Output& output = nest_.outputs[0];
    const Source index = effect_of(output, every_point(output.visited().dims())).sources.indices[0];
    const auto index_at = [&](kernel::Value position) {
      bind(axis, position, whole(axis));
      return evaluator_.at(index.value, substitute(index.at, loops_.domain_at));
    };
    const int64_t extent = loops_.axes[axis].extent;
    const kernel::Local start =
        builder_.local(select(evaluator_.at(output.order_check(), {}) | equal(from, 0), from, extent));
    builder_.loop([&] {
      const kernel::Value position = start.get();
      builder_.break_if(equal(position, 0) | equal(position, extent));
      const kernel::Value before = index_at(position - 1);
      builder_.break_if(not_equal(before, index_at(position)));
      start.set(position + 1);
    });
    return start.get();
  }

  void emit_loop(size_t level) {
    if (level == loops_.order.size()) return emit_body();
    const int axis = loops_.order[level];
    const bool is_ranged = axis == loops_.range_axis;
    const auto bound = [&](kernel::Argument which) {
      return loops_.keeps_runs_together ? start_of_run(axis, builder_.argument(which)) : builder_.argument(which);
    };
    const kernel::Value begin = is_ranged ? bound(kernel::Argument::Begin) : number(0);
    const kernel::Value end = is_ranged ? bound(kernel::Argument::End) : number(loops_.axes[axis].extent);
    if (axis == loops_.vector_axis) return emit_vector_loop(level, begin, end);
    builder_.for_range(begin, end, loops_.step(axis), [&](kernel::Value position) {
      bind(axis, position, whole(axis));
      if (axis == loops_.blocked_axis) {
        const bool is_whole = loops_.axes[axis].extent % loops_.lanes == 0 && !loops_.axes[axis].is_pinned;
        block_ = {variables_[axis], axis, position,
                  is_whole ? number(loops_.lanes) : min(end - position, loops_.lanes)};
      }
      emit_from(level + 1);
    });
  }

  void emit_body() {
    if (loops_.blocked_axis == kNoAxis) return outputs_.emit(unrolled_points());
    const kernel::Local offset = builder_.local(number(0));
    builder_.loop([&] {
      block_.offset = offset.get();
      bind(block_.axis, block_.first + block_.offset, whole(block_.axis));
      evaluator_.accesses().within(block_, [&] { outputs_.emit(unrolled_points()); });
      offset.set(block_.offset + 1);
      builder_.break_if(block_.offset + 1 >= block_.length);
    });
  }

  void emit_vector(size_t level, kernel::Value position, Range range, kernel::Value active) {
    bind(loops_.vector_axis, position, range);
    indices_.with_vector(loops_.vector_axis, loops_.lanes, active, [&] { emit_from(level + 1); });
  }

  void emit_general(size_t level, kernel::Value position, kernel::Value end) {
    const kernel::Value active = loops_.has_partial_vector ? min(end - position, loops_.lanes) : kernel::Value();
    emit_vector(level, position, whole(loops_.vector_axis), active);
  }

  // Runs over the whole vectors of the interior from `begin` on, and returns where they end.
  kernel::Value emit_interior(size_t level, kernel::Value begin, kernel::Value end) {
    const Range range = loops_.interior[loops_.vector_axis];
    if (range != whole(loops_.vector_axis)) end = max(min(end, range.max + 1), begin);
    end = begin + ((end - begin) & -loops_.lanes);
    builder_.for_range(begin, end, loops_.lanes,
                       [&](kernel::Value position) { emit_vector(level, position, range, {}); });
    return end;
  }

  void emit_vector_loop(size_t level, kernel::Value begin, kernel::Value end) {
    std::vector<int> narrowed;
    if (!loops_.interior.empty()) {
      for (int a : std::span(loops_.order).first(level))
        if (loops_.interior[a] != whole(a)) narrowed.push_back(a);
      if (!narrowed.empty() || loops_.interior[loops_.vector_axis].min > 0)
        return emit_between_edges(level, begin, end, narrowed);
      begin = emit_interior(level, begin, end);
    }
    builder_.for_range(begin, end, loops_.lanes, [&](kernel::Value position) { emit_general(level, position, end); });
  }

  // Takes general vectors one at a time, and the interior all at once when it gets there.
  void emit_between_edges(size_t level, kernel::Value begin, kernel::Value end, const std::vector<int>& narrowed) {
    std::vector<Bound> inside;
    kernel::Values outer;
    for (int a : narrowed) {
      inside.push_back({variables_[a], loops_.interior[a]});
      outer.push_back(indices_.variable(a));
    }
    const int64_t first = loops_.interior[loops_.vector_axis].min;
    const kernel::Local cursor = builder_.local(begin);
    builder_.loop([&] {
      const kernel::Value position = cursor.get();
      builder_.if_then(indices_.holds(inside) & (position >= first) & (position < max(begin, first) + loops_.lanes),
                       [&] {
                         for (size_t i = 0; i < narrowed.size(); ++i)
                           bind(narrowed[i], builder_.pin(outer[i]), loops_.interior[narrowed[i]]);
                         cursor.set(emit_interior(level, position, end));
                         for (size_t i = 0; i < narrowed.size(); ++i) bind(narrowed[i], outer[i], whole(narrowed[i]));
                       });
      const kernel::Value edge = cursor.get();
      builder_.break_if(edge >= end);
      emit_general(level, edge, end);
      cursor.set(edge + loops_.lanes);
    });
  }

  const Nest& nest_;
  const Loops& loops_;
  Evaluator& evaluator_;
  kernel::Builder& builder_;
  Indices& indices_;
  Outputs outputs_;
  Point variables_;
  std::optional<size_t> accumulating_level_;
  Accesses::Block block_;
};

}  // namespace

Kernel lower_nest(const Step& step, const Schedule& schedule, const PlanOptions& options, CodeTable& code) {
  const Loops loops = choose_loops(step, schedule, options);
  Kernel kernel{.work = loops.work};
  kernel::Builder builder(options.machine);
  Evaluator evaluator(builder, schedule, options.strict, Evaluator::Site::Kernel,
                      [&](Value value, int64_t near) { return bind_parameter(builder, kernel.bindings, value, near); });
  NestEmitter(step.nest, loops, evaluator).emit_from(0);

  kernel.function = code.add(builder.finish(std::string(name_of(step.node->operation))));
  if (loops.range_axis != kNoAxis) kernel.count = loops.axes[loops.range_axis].extent;
  if (loops.is_parallel) kernel.grain = choose_grain(kernel, loops.step(loops.range_axis));
  return kernel;
}

}  // namespace treadle
