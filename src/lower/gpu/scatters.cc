// A scatter whose updates may meet. Sorting them by target lets one thread apply all those of an element in the order
// of the program, so the result has the same bits in every run, which atomic additions of floats would not give.
#include "lower/gpu/steps.h"
#include "lower/outputs.h"

namespace treadle {
namespace {

// Each update's key is the first position of its window, or the array's size if it is dropped.
KeyArray list_targets(const Output& output, const Grid& grid, CommandList& list) {
  const int64_t count = product(grid.extents(grid.along)), size = output.value.type().size();
  const ElementType element = size < UINT32_MAX ? ElementType::U32 : ElementType::U64;
  const KeyArray keys{list.workspace(count * byte_width(element)), element};

  Source target = effect_of(output, visited_point(output, grid.domain_at)).target;
  Point window_start = variables_along(grid.axes);
  for (int a : grid.across) {
    window_start[a] = 0;
    std::erase_if(target.when, [&](const Bound& bound) { return (bound.index.variables() & only(a)) != 0; });
  }
  GpuKernel kernel(list, kBlockThreads);
  Indices& indices = kernel.evaluator.indices();
  const kernel::Value update = kernel.thread_in_grid(count);
  kernel.builder.if_then(update < count, [&] {
    kernel.bind(grid.along, grid.extents(grid.along), update);
    const kernel::Value first = indices.value(flatten(substitute(target.at, window_start), output.value.dims()));
    kernel.builder.store({kernel.address(keys.slot), update},
                         select(indices.holds(target.when), convert(first, element), size));
  });
  kernel.launch("scatter_targets", ceil_div(count, kBlockThreads));
  return keys;
}

}  // namespace

void add_sorted_scatter(const Nest& nest, const Grid& grid, CommandList& list) {
  const Output& output = nest.outputs[0];
  const int64_t updates = product(grid.extents(grid.along)), window = product(grid.extents(grid.across));
  const SortedKeys sorted = sort_rows({list_targets(output, grid, list)}, 1, updates, list);

  GpuKernel kernel(list, kBlockThreads);
  kernel::Builder& builder = kernel.builder;
  const auto read = [&](const KeyArray& array, kernel::Value rank) {
    return builder.read(array.element, {kernel.address(array.slot), min(max(rank, 0), updates - 1)});
  };
  const auto [first, within] = quotient_and_remainder(kernel.thread_in_grid(updates * window), window);
  const kernel::Value key = read(sorted.keys[0], first);
  const kernel::Value starts_run = equal(first, 0) | not_equal(read(sorted.keys[0], first - 1), key);
  builder.if_then((first < updates) & starts_run & (key < output.value.type().size()), [&] {
    kernel.bind(grid.across, grid.extents(grid.across), within);
    const kernel::Local next = builder.local(first);
    builder.loop([&] {
      const kernel::Value rank = next.get();
      kernel.bind(grid.along, grid.extents(grid.along), read(sorted.positions, rank));
      Outputs(nest, kernel.evaluator).emit({{grid.domain_at}});
      next.set(rank + 1);
      builder.break_if(equal(rank + 1, updates) | not_equal(read(sorted.keys[0], rank + 1), key));
    });
  });
  kernel.launch("scatter", ceil_div(updates * window, kBlockThreads));
}

}  // namespace treadle
