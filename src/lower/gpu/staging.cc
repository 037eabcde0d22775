// A nest in which a block takes a tile of two axes, and first copies some of what it will read into shared memory.
#include "kernel/math/elementwise.h"
#include "lower/gpu/steps.h"
#include "lower/outputs.h"

namespace treadle {
namespace {

class StagedKernel {
 public:
  StagedKernel(const Nest& nest, const Grid& grid, GpuKernel& kernel)
      : nest_(nest),
        grid_(grid),
        kernel_(kernel),
        builder_(kernel.builder),
        sides_{grid.across.end()[-2], grid.across.back()} {}

  void launch() {
    Dims blocks = grid_.extents(grid_.across);
    for (int side : {0, 1}) blocks.end()[side - 2] = ceil_div(blocks.end()[side - 2], grid_.tile[side]);
    kernel_.bind(grid_.across, blocks, kernel_.block(product(nest_.domain)));
    for (int side : {0, 1}) corner_[side] = kernel_.evaluator.indices().variable(sides_[side]) * grid_.tile[side];

    for (const StagedArray& array : grid_.staged) stage(array);
    builder_.barrier();
    const auto [first_row, column] = quotient_and_remainder(kernel_.thread(), grid_.tile[1]);
    builder_.for_range(first_row, kernel_.number(grid_.tile[0]), kernel_.threads() / grid_.tile[1],
                       [&](kernel::Value row) { compute({row, column}); });
    kernel_.launch(name_of(nest_.outputs[0].node().operation), product(blocks));
  }

 private:
  using Offsets = std::array<kernel::Value, 2>;

  int64_t extent(const StagedArray& array, int side) const {
    return grid_.tile[side] + array.sides[side].halo.count() - 1;
  }
  // Odd, so that the elements of a column lie in different banks.
  int64_t pitch(const StagedArray& array) const { return extent(array, 1) | 1; }

  kernel::Value move_to(int side, kernel::Value offset) {
    const kernel::Value position = corner_[side] + convert(offset, corner_[side].element());
    kernel_.bind(sides_[side], position);
    return position;
  }

  // What lies outside the array is never chosen, so any of its elements will do there.
  void stage(const StagedArray& array) {
    const ElementType element = kernel::register_type(array.value.element());
    const kernel::Value shared =
        tiles_.emplace_back(builder_.shared(extent(array, 0) * pitch(array) * byte_width(element)));
    std::array<Index, 2> places;
    for (int side : {0, 1}) {
      const auto [axis, length, stride, edge, halo] = array.sides[side];
      places[side] = Index::variable(axis, {halo.min, round_up(length, grid_.tile[side]) - 1 + halo.max});
    }
    const Index position = clamp(array.position(places), {0, array.value.type().size() - 1});
    const int dense = std::abs(array.sides[0].stride) == 1 ? 0 : 1;
    builder_.for_range(kernel_.thread(), kernel_.number(extent(array, 0) * extent(array, 1)), kernel_.threads(),
                       [&](kernel::Value cell) {
                         Offsets at;
                         std::tie(at[1 - dense], at[dense]) = quotient_and_remainder(cell, extent(array, dense));
                         for (int side : {0, 1}) move_to(side, at[side] + array.sides[side].halo.min);
                         builder_.store(
                             {shared, at[0] * pitch(array) + at[1]},
                             builder_.load(element, kernel_.evaluator.accesses().element(array.value, position)));
                       });
  }

  void compute(const Offsets& at) {
    kernel::Value is_inside = builder_.boolean(true);
    for (int side : {0, 1})
      is_inside = is_inside & is_below(move_to(side, at[side]), grid_.axes[sides_[side]].extent, grid_.tile[side]);
    kernel_.evaluator.accesses().ask_first(
        [&](Value value, const Index& position) { return staged_element(value, position, at); });
    builder_.if_then(is_inside, [&] { Outputs(nest_, kernel_.evaluator).emit({{grid_.domain_at}}); });
  }

  kernel::Value staged_element(Value value, const Index& position, const Offsets& at) {
    for (size_t i = 0; i < tiles_.size(); ++i) {
      const StagedArray& array = grid_.staged[i];
      const std::optional<StagedArray::Steps> steps = array.find(value, position);
      if (!steps) continue;
      const auto [down, right] = *steps;
      return builder_.load(kernel::register_type(value.element()),
                           {tiles_[i], at[0] * pitch(array) + at[1],
                            (down - array.sides[0].halo.min) * pitch(array) + right - array.sides[1].halo.min});
    }
    return {};
  }

  const Nest& nest_;
  const Grid& grid_;
  GpuKernel& kernel_;
  kernel::Builder& builder_;
  std::array<int, 2> sides_;
  Offsets corner_;
  kernel::Values tiles_;
};

}  // namespace

void add_staged_nest(const Nest& nest, const Grid& grid, GpuKernel& kernel) {
  StagedKernel(nest, grid, kernel).launch();
}

}  // namespace treadle
