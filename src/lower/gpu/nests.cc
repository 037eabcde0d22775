// A nest in which each thread, or each team of them, takes one point of the parallel axes.
#include "lower/gpu/steps.h"
#include "lower/gpu/team.h"
#include "lower/outputs.h"

namespace treadle {
namespace {

class NestKernel {
 public:
  NestKernel(const Nest& nest, const Grid& grid, GpuKernel& kernel)
      : nest_(nest),
        grid_(grid),
        kernel_(kernel),
        builder_(kernel.builder),
        teams_(grid.threads / grid.team),
        team_(kernel, grid.team, grid.team_is_inner ? 1 : teams_),
        points_(unrolled_points(grid.axes, grid.unrolled, grid.domain_at, variables_along(grid.axes))),
        count_(product(grid.extents(grid.across))),
        length_(product(grid.extents(grid.along))) {}

  void launch() {
    const auto [outer, inner] = quotient_and_remainder(kernel_.thread(), grid_.team_is_inner ? grid_.team : teams_);
    const kernel::Value first = kernel_.block(count_) * teams_;
    const kernel::Value position = first + convert(grid_.team_is_inner ? outer : inner, first.element());
    const kernel::Value is_live = is_below(position, count_, teams_);
    if (grid_.team > 1 && nest_.has(Output::Kind::Cumulative)) {
      kernel_.bind(grid_.across, grid_.extents(grid_.across), select(is_live, position, 0));
      scan(is_live);
    } else {
      kernel_.bind(grid_.across, grid_.extents(grid_.across), position);
      walk(is_live);
    }
    kernel_.launch(name_of(nest_.outputs[0].node().operation), ceil_div(count_, teams_));
  }

 private:
  kernel::Value counted(int64_t value) { return builder_.integer(GpuKernel::counter_type(length_), value); }
  kernel::Value member() { return convert(team_.member(), GpuKernel::counter_type(length_)); }

  void walk(kernel::Value is_live) {
    Outputs outputs(nest_, kernel_.evaluator);
    const kernel::Value is_first = equal(team_.member(), 0);
    outputs.open_shared_accumulators(points_.size(), is_first);
    builder_.if_then(is_live, [&] {
      builder_.for_range(member(), counted(length_), grid_.team, [&](kernel::Value position) {
        kernel_.bind(grid_.along, grid_.extents(grid_.along), position);
        grid_.scatter == Grid::Scatter::Atomic ? update_atomically() : outputs.emit(points_);
      });
    });
    outputs.combine_accumulators(
        [&](const Graph& reducer, kernel::Values values) { return team_.reduce(reducer, std::move(values)); });
    builder_.if_then(is_live & is_first, [&] { outputs.close_accumulators(points_); });
  }

  void update_atomically() {
    const Output& output = nest_.outputs[0];
    const auto [sources, target] = effect_of(output, visited_point(output, points_[0][0]));
    Evaluator& evaluator = kernel_.evaluator;
    builder_.if_then(evaluator.indices().holds(target.when), [&] {
      builder_.atomic(as_atomic(output.node()).value(), kernel::Ordering::Relaxed,
                      evaluator.accesses().element(output.value, flatten(target.at, output.value.dims())),
                      evaluator.at(sources.data[0].value, sources.data[0].at));
    });
  }

  // Each member takes one element at a time, on top of the total so far. Those past the end only repeat the last.
  void scan(kernel::Value is_live) {
    const Output& output = nest_.outputs[0];
    const Node& node = output.node();
    Evaluator& evaluator = kernel_.evaluator;
    std::vector<kernel::Local> carry;
    for (Value initial : std::span(node.operands).last(node.types.size()))
      carry.push_back(builder_.local(evaluator.at(initial, {})));
    builder_.for_range(counted(0), counted(length_), grid_.team, [&](kernel::Value first) {
      const kernel::Value is_inside = is_below(first + member(), length_, grid_.team);
      kernel_.bind(grid_.along[0], select(is_inside, first + member(), length_ - 1));
      const Point at = effect_of(output, visited_point(output, points_[0][0])).target.at;
      kernel::Values arguments, elements;
      for (size_t i = 0; i < carry.size(); ++i) {
        arguments.push_back(carry[i].get());
        elements.push_back(evaluator.at(node.operands[i], at));
      }
      std::ranges::copy(team_.scan(*node.regions[0], std::move(elements)), std::back_inserter(arguments));
      const kernel::Values totals = evaluator.apply(*node.regions[0], arguments);
      builder_.if_then(is_live & is_inside, [&] {
        for (Value result : node.results())
          evaluator.accesses().store(result, std::array{Write{at, totals[result.index]}});
      });
      const kernel::Values last = team_.from(kernel_.number(grid_.team - 1), totals);
      for (size_t i = 0; i < carry.size(); ++i) carry[i].set(last[i]);
    });
  }

  const Nest& nest_;
  const Grid& grid_;
  GpuKernel& kernel_;
  kernel::Builder& builder_;
  int teams_;  // In a block.
  Team team_;
  Outputs::Groups points_;
  int64_t count_, length_;
};

}  // namespace

void add_nest(const Step& step, CommandList& list) {
  if (product(step.nest.domain) == 0) return;
  const Grid grid = choose_grid(step, list.schedule, list.program.options);
  if (grid.scatter == Grid::Scatter::Sorted) return add_sorted_scatter(step.nest, grid, list);
  GpuKernel kernel(list, grid.threads);
  for (const Output& output : step.nest.outputs)
    if (output.kind == Output::Kind::Map) kernel.evaluator.compute_here(output.value);
  if (grid.staged.empty())
    NestKernel(step.nest, grid, kernel).launch();
  else
    add_staged_nest(step.nest, grid, kernel);
}

}  // namespace treadle
