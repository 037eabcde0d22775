// A tiled step: each thread slides down its rows, and at every stop each member computes the rows that have newly
// come into its window.
#include "lower/contractions.h"
#include "plan/costs.h"

namespace treadle {
namespace {

// A thread starts by filling the halos, so its share should be this many times as long.
constexpr int64_t kRowsPerHaloRow = 6;

}  // namespace

Kernel lower_tiles(const Step& step, const Schedule& schedule, const PlanOptions& options, CodeTable& code) {
  Kernel tiles{.count = step.members.back().window.rows};
  kernel::Builder builder(options.machine);
  Caller caller(builder);
  const auto number = [&](int64_t value) { return builder.integer(ElementType::S64, value); };
  const kernel::Value begin = builder.argument(kernel::Argument::Begin), end = builder.argument(kernel::Argument::End);
  int64_t halo_rows = 0;

  builder.for_range(begin, end, step.tile_rows, [&](kernel::Value first) {
    for (const Step& member : step.members) {
      const auto [leading_dims, rows, halo, wraps, tile_rows] = member.window;
      const kernel::Value from = select(equal(first, begin), first + halo.min, first + halo.max);
      const kernel::Value to = min(first + tile_rows, end) + halo.max;
      const Kernel kernel = member.kind == Step::Kind::Nest ? lower_nest(member, schedule, options, code)
                                                            : lower_contraction_rows(member, options, code);
      const kernel::Value buffers = caller.pack(kernel, [&](Value value) {
        if (schedule.home(value) != Home::Tile) return bind_parameter(builder, tiles.bindings, value, 0).address;
        const TileSlot& slot = schedule.tile_slots.at(value.id());
        const kernel::Value address = builder.argument(kernel::Argument::Scratch) + slot.offset;
        return slot.ring_rows > 0 ? address
                                  : address - bitcast(first * (value.type().bytes() / slot.rows), kernel::kAddress);
      });
      builder.for_range(number(wraps ? -rows : 0), number(wraps ? 2 * rows : rows), rows, [&](kernel::Value turn) {
        const kernel::Value low = max(from + turn, 0), high = min(to + turn, rows);
        builder.if_then(low < high, [&] { caller.call(kernel.function, buffers, low, high); });
      });
      tiles.work += kernel.work;
      halo_rows = std::max(halo_rows, halo.count() - 1);
    }
  });
  tiles.function = code.add(builder.finish("tiles"));
  if (tiles.work >= costs::kLeastParallelWork)
    tiles.grain = std::max(choose_grain(tiles, step.tile_rows),
                           round_up(std::min(kRowsPerHaloRow * halo_rows, ceil_div(tiles.count, 2)), step.tile_rows));
  return tiles;
}

}  // namespace treadle
