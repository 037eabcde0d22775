#include "runtime/gemm/plan.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "runtime/gemm/kernels.h"
#include "runtime/instruction_set.h"
#include "support/tensor_type.h"

namespace treadle::gemm {
namespace {

constexpr int64_t kFirstLevelCache = 32 << 10;
// Not the machine's own size, since it decides the order of the operands, and so of the sums.
constexpr int64_t kCachedLhs = 1 << 20;
constexpr int64_t kRowBlock = 16 * kTileRows;  // Also a whole number of vectors.
constexpr int64_t kMaxColumnBlock = 4096;
constexpr int64_t kTileDepth = 512;
constexpr int64_t kMaxStreamedRows = 4 * kTileRows;
constexpr int64_t kDotDepth = 4096;
constexpr int64_t kMaxDotColumns = 4;
// Splitting the depth provides this many tasks where the result alone is too small to.
constexpr int64_t kWantedTasks = 16;
// A task shorter than this does not repay the hand-over to another thread.
constexpr double kMinTaskCycles = 12'000;
// The share of one task by which the threads are expected to finish apart.
constexpr double kImbalance = 0.1;

// The loops of a contraction with its operands in one of the two orders.
Plan oriented(Contraction contraction, bool swapped) {
  if (swapped) {
    std::swap(contraction.lhs, contraction.rhs);
    std::swap(contraction.rows, contraction.columns);
    for (auto* loops : {&contraction.batch, &contraction.rows, &contraction.columns, &contraction.depth}) {
      for (ContractionLoop& loop : *loops) std::swap(loop.lhs_stride, loop.rhs_stride);
    }
  }
  Plan plan{.swapped = swapped,
            .lhs = contraction.lhs,
            .rhs = contraction.rhs,
            .batch = {contraction.batch, kResult},
            .rows = {contraction.rows, kLhs},
            .columns = {contraction.columns, kResult},
            .depth = {contraction.depth, kLhs}};
  if (plan.columns.contiguous_steps(kResult) == 1) plan.columns = {contraction.columns, kRhs};
  if (plan.depth.contiguous_steps(kLhs) == 1) plan.depth = {contraction.depth, kRhs};
  return plan;
}

// `size` in equal blocks of at most about `limit`.
int64_t even_block(int64_t size, int64_t limit, int64_t multiple = 1) {
  return round_up(ceil_div(size, ceil_div(size, limit)), multiple);
}

class Planner {
 public:
  Planner(const Contraction& contraction, bool swapped, TileShape tile)
      : plan_(oriented(contraction, swapped)), result_(contraction.result), tile_(tile) {
    plan_.keeps_rhs =
        contraction.part == Contraction::Part::Rows || contraction.part == Contraction::Part::SomeColumnsOfRows;
    const bool repays_grouping = std::min(plan_.rows.size(), plan_.columns.size()) > kMaxStreamedRows;
    // The tiles that share a kept rhs must agree, whatever their lengths.
    plan_.group = is(result_, kInteger) || repays_grouping || plan_.keeps_rhs ? tile.group : 1;
    choose_method();
    choose_lhs_access();
    choose_blocks();
  }

  double cycles() const { return task_cycles(plan_.rows.size(), plan_.columns.size(), plan_.depth.size()); }

  bool keeps_rhs() const { return plan_.keeps_rhs; }

  Plan finish(int threads) {
    split_depth();
    split_result(threads);
    return std::move(plan_);
  }

 private:
  bool has_wide_tiles() const { return tile_.columns == kMaxTileVectors * tile_.lanes; }

  void choose_method() {
    const auto& [rows, columns, depth] = std::tie(plan_.rows, plan_.columns, plan_.depth);
    plan_.method = Method::Tiles;
    if (plan_.keeps_rhs || plan_.group > 1) return;
    if (columns.size() <= kMaxDotColumns && depth.contiguous_steps(kLhs) == depth.size() &&
        depth.size() >= 2 * tile_.lanes) {
      plan_.method = Method::Dots;
      return;
    }
    const bool rhs_is_matrix = depth.is_one_loop() && columns.contiguous_steps(kRhs) == columns.size();
    const int64_t rhs_bytes = depth.size() * std::abs(depth.innermost().rhs_stride) * byte_width(plan_.rhs);
    const bool rhs_is_small = rhs_bytes <= kFirstLevelCache;
    const bool streams = rhs_is_matrix && rows.size() <= (has_wide_tiles() ? kMaxStreamedRows : kTileRows) &&
                         columns.size() > 2 * tile_.columns && !rhs_is_small;
    plan_.method = streams ? Method::StreamedTiles : Method::Tiles;
    plan_.rhs_in_place =
        streams || (rhs_is_matrix && plan_.rhs == result_ &&
                    (rhs_is_small || rows.size() <= kTileRows ||
                     (depth.innermost().rhs_stride == columns.size() && columns.size() <= tile_.columns)));
  }

  void choose_lhs_access() {
    const auto& [rows, columns, depth] = std::tie(plan_.rows, plan_.columns, plan_.depth);
    if (plan_.method == Method::Dots) return;
    if (plan_.group > 1) {
      const bool is_in_pairs = plan_.group == 2 && byte_width(plan_.lhs) == 2 && depth.size() % 2 == 0 &&
                               depth.contiguous_steps(kLhs) == depth.size();
      plan_.lhs_access = is_in_pairs ? LhsAccess::InPlace : LhsAccess::PackedByRow;
      return;
    }
    // Read in place, an lhs whose depth is far apart takes a cache line, and often a page, for each element. That still
    // beats packing if one tile uses the element, and the lines stay cached for the next rows.
    const int64_t step = std::abs(depth.innermost().lhs_stride) * byte_width(plan_.lhs);
    const bool is_read_once =
        columns.size() <= tile_.columns && std::min(depth.size(), kTileDepth) * step <= kCachedLhs;
    if (plan_.lhs == result_ && (step <= 2 * kCacheLine || is_read_once)) {
      plan_.lhs_access = LhsAccess::InPlace;
    } else {
      plan_.lhs_access = depth.contiguous_steps(kLhs) >= rows.contiguous_steps(kLhs) ? LhsAccess::PackedByRow
                                                                                     : LhsAccess::PackedByDepth;
    }
  }

  void choose_blocks() {
    const int64_t depth = plan_.depth.size();
    const int64_t limit = plan_.method == Method::Tiles  ? kTileDepth
                          : plan_.method == Method::Dots ? kDotDepth
                          : has_wide_tiles()             ? kStreamedDepth
                                                         : kNarrowStreamedDepth;
    plan_.depth_block = std::min(even_block(depth, limit, tile_.lanes), depth);
    plan_.row_block = std::min(kRowBlock, plan_.rows.size());
    const int64_t fitting = second_level_cache_bytes() / 2 / (plan_.depth_block * byte_width(result_)) *
                            (plan_.keeps_rhs ? plan_.group : 1);
    const int64_t panels = std::max<int64_t>(std::min(fitting, kMaxColumnBlock) / tile_.columns, 1);
    plan_.column_block = even_block(plan_.columns.size(), panels * tile_.columns, tile_.columns);
  }

  // Per element, to bring a nest into vectors; `other` is the operand's second nest.
  double pack_cycles(const Nest& vectors, const Nest& other, Stride array) const {
    if (vectors.contiguous_steps(array) >= std::min(tile_.lanes, vectors.size())) return 3.0 / tile_.lanes;
    return other.contiguous_steps(array) >= tile_.lanes ? 8.0 / tile_.lanes : 1.5;
  }

  // Per element of the lhs, which each block of columns reads.
  double lhs_cycles(int64_t columns) const {
    const double passes = ceil_div(columns, plan_.column_block);
    if (plan_.lhs_access == LhsAccess::PackedByRow) return passes * pack_cycles(plan_.depth, plan_.rows, kLhs);
    // A block of rows is too short a run for the hardware to prefetch.
    if (plan_.lhs_access == LhsAccess::PackedByDepth) return passes * 2 * pack_cycles(plan_.rows, plan_.depth, kLhs);
    const bool is_fetched_again = std::min(columns, plan_.column_block) < plan_.columns.size() &&
                                  plan_.rows.size() * plan_.depth.size() * byte_width(plan_.lhs) > kCachedLhs;
    return passes * (is_fetched_again ? 6.0 : 1.0) / tile_.lanes;
  }

  double task_cycles(int64_t row_count, int64_t column_count, int64_t depth_count) const {
    const auto& [rows, columns, depth] = std::tuple<double, double, double>(row_count, column_count, depth_count);
    const double rhs_packing = depth * columns * pack_cycles(plan_.columns, plan_.depth, kRhs);
    if (plan_.method == Method::Dots) return rows * columns * (1.5 * depth / tile_.lanes + 8) + depth * columns;

    const double vectors = ceil_div(column_count, tile_.lanes);
    const bool stores_vectors = plan_.columns.contiguous_steps(kResult) >= std::min(tile_.lanes, column_count);
    const double storing = rows * (stores_vectors ? 2 * vectors : 2 * columns) * std::ceil(depth / plan_.depth_block);
    return rows * vectors * depth / static_cast<double>(plan_.group) + rhs_packing + storing +
           rows * depth * lhs_cycles(column_count);
  }

  void split_depth() {
    const int64_t depth = plan_.depth.size();
    const int64_t tasks =
        plan_.batch.size() * ceil_div(plan_.rows.size(), kRowBlock) * ceil_div(plan_.columns.size(), 128);
    const int64_t parts = std::min(kWantedTasks / tasks, depth / (2 * std::max(plan_.depth_block, kTileDepth)));
    const auto even_parts = static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(parts, 1)));
    plan_.depth_part = round_up(ceil_div(depth, even_parts), plan_.depth_block);
  }

  // Each part of the rows packs the rhs again, and each part of the columns reads the lhs again.
  void split_result(int threads) {
    const int64_t rows = plan_.rows.size();
    const int64_t columns = plan_.columns.size();
    const int64_t depth = std::min(plan_.depth_part, plan_.depth.size());
    const int64_t outer_tasks = plan_.batch.size() * ceil_div(plan_.depth.size(), depth);
    const int64_t max_parts = threads == 1 ? 1 : ceil_div(8 * threads, outer_tasks);
    double best = INFINITY;
    for (int64_t row_parts = 1; row_parts <= max_parts; ++row_parts) {
      for (int64_t column_parts = 1; row_parts * column_parts <= max_parts; ++column_parts) {
        const int64_t row_part = std::min(round_up(ceil_div(rows, row_parts), kTileRows), rows);
        const int64_t column_part = std::min(round_up(ceil_div(columns, column_parts), tile_.columns), columns);
        const int64_t tasks = outer_tasks * ceil_div(rows, row_part) * ceil_div(columns, column_part);
        const double task = task_cycles(row_part, column_part, depth);
        const double time = task * (static_cast<double>(ceil_div(tasks, threads)) + kImbalance);
        if (time >= best || (task < kMinTaskCycles && tasks > outer_tasks)) continue;
        best = time;
        plan_.row_part = row_part;
        plan_.column_part = column_part;
        plan_.tasks_per_grain = static_cast<int64_t>(std::ceil(kMinTaskCycles / task));
      }
    }
    plan_.column_block = even_block(plan_.column_part, plan_.column_block, tile_.columns);
  }

  Plan plan_;
  ElementType result_;
  TileShape tile_;
};

}  // namespace

Plan make_plan(const Contraction& contraction, TileShape tile, int threads) {
  Planner straight(contraction, /*swapped=*/false, tile);
  if (contraction.part != Contraction::Part::Whole) threads = 1;
  if (straight.keeps_rhs()) return straight.finish(threads);
  Planner swapped(contraction, /*swapped=*/true, tile);
  return (swapped.cycles() < straight.cycles() ? swapped : straight).finish(threads);
}

}  // namespace treadle::gemm
