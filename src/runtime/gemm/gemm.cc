// Walks a plan's tasks and blocks. Tasks share nothing: each packs what it needs into its own thread's scratch memory.
#include "runtime/gemm/gemm.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "runtime/gemm/kernels.h"
#include "runtime/gemm/plan.h"
#include "runtime/memory.h"
#include "runtime/thread_pool.h"
#include "support/error.h"

namespace treadle::gemm {
namespace {

constexpr int64_t kMaxTileColumns = 64;

struct Range {
  int64_t begin, end;

  int64_t size() const { return end - begin; }
  Range part(int64_t number, int64_t size) const {
    return {begin + number * size, std::min(begin + (number + 1) * size, end)};
  }
  void for_each_block(int64_t size, auto visit) const {
    for (int64_t at = begin; at < end; at += size) visit(Range{at, std::min(at + size, end)});
  }
};

template <typename T>
struct Operand {
  Operand(ElementType element, const Kernels<T>& all) : kernels(all.reading(element)), width(byte_width(element)) {
    if (width > 1) return;
    byte_values.resize(256);
    for (int bits = 0; bits < 1 << bit_width(element); ++bits) byte_values[bits] = decode_float(element, bits);
  }

  const void* at(const void* data, int64_t offset) const {
    return static_cast<const std::byte*>(data) + offset * width;
  }
  void pack(T* to, int64_t panel_width, const void* from, Offsets lines, Offsets across) const {
    kernels.pack({to, panel_width, from, lines, across, byte_values.data()});
  }

  const OperandKernels<T>& kernels;
  int64_t width;
  std::vector<T> byte_values;
};

template <typename T>
struct Setup {
  explicit Setup(const Contraction& contraction)
      : plan(make_plan(contraction, {kernels.lanes, kernels.tile_columns()}, thread_count())) {}

  const Kernels<T>& kernels = gemm::kernels<T>();
  Plan plan;
  Operand<T> lhs{plan.lhs, kernels}, rhs{plan.rhs, kernels};
};

// The buffers of a task, in one piece of scratch memory.
template <typename T>
class Workspace {
 public:
  explicit Workspace(const Setup<T>& setup) : scratch_(lay_out(setup, 0)) {
    lay_out(setup, reinterpret_cast<uintptr_t>(scratch_.data()));
  }

  T *packed_lhs, *packed_rhs;
  const T** lhs_row_starts;
  int64_t *lhs_rows, *result_rows, *rhs_columns, *result_columns, *lhs_depth, *rhs_depth, *packed_depth;

 private:
  int64_t lay_out(const Setup<T>& setup, uintptr_t base) {
    const Plan& plan = setup.plan;
    int64_t bytes = 0;
    const auto place = [&]<typename Item>(Item*& buffer, int64_t count) {
      buffer = reinterpret_cast<Item*>(base + bytes);
      bytes += round_up(count * static_cast<int64_t>(sizeof(Item)), Tensor::kAlignment);
    };
    const int64_t depth = round_up(plan.depth_block, setup.kernels.lanes);
    const bool packs_lhs = plan.lhs_access != LhsAccess::InPlace;
    place(packed_lhs, packs_lhs ? round_up(plan.row_block, setup.kernels.lanes) * depth : 0);
    place(packed_rhs, depth * (plan.method == Method::Dots ? plan.columns.size() : plan.column_block));
    place(lhs_row_starts, plan.row_block);
    for (int64_t** table : {&lhs_rows, &result_rows}) place(*table, plan.row_block);
    for (int64_t** table : {&rhs_columns, &result_columns}) place(*table, plan.column_block);
    for (int64_t** table : {&lhs_depth, &rhs_depth, &packed_depth}) place(*table, depth);
    return bytes;
  }

  Scratch scratch_;
};

Offsets offsets(const Nest& nest, Stride array, Range range, int64_t* room) {
  return nest.offsets(array, range.begin, {room, static_cast<size_t>(range.size())});
}

// One matrix product over a part of the rows, the columns and the depth.
template <typename T>
class Task {
 public:
  Task(const Setup<T>& setup, const Workspace<T>& room, const void* lhs, const void* rhs, T* result)
      : setup_(setup), plan_(setup.plan), room_(room), lhs_(lhs), rhs_(rhs), result_(result) {}

  void run(Range rows, Range columns, Range depth) {
    columns.for_each_block(plan_.column_block, [&](Range column_block) {
      enter_columns(column_block);
      depth.for_each_block(plan_.depth_block, [&](Range depth_block) {
        accumulate_ = depth_block.begin > depth.begin;
        enter_depth(depth_block);
        rows.for_each_block(plan_.row_block, [&](Range row_block) {
          lhs_rows_ = offsets(plan_.rows, kLhs, row_block, room_.lhs_rows);
          offsets(plan_.rows, kResult, row_block, room_.result_rows);
          plan_.method == Method::Dots ? multiply_by_dots() : multiply_by_tiles();
        });
      });
    });
  }

 private:
  int64_t lanes() const { return setup_.kernels.lanes; }
  int64_t panel_width() const { return setup_.kernels.tile_columns(); }
  int64_t padded_depth() const { return round_up(std::ssize(rhs_depth_), lanes()); }

  void enter_columns(Range block) {
    rhs_columns_ = offsets(plan_.columns, kRhs, block, room_.rhs_columns);
    result_columns_ = offsets(plan_.columns, kResult, block, room_.result_columns);
    result_is_contiguous_ = is_contiguous(result_columns_);
    // Tiles read whole vectors, and only the streamed ones can widen them.
    const int64_t unit = setup_.rhs.width == sizeof(T) && block.size() % lanes() == 0 ? lanes() : panel_width();
    columns_in_place_ = plan_.rhs_in_place && setup_.rhs.kernels.streamed_tiles[0] ? block.size() / unit * unit : 0;
  }

  void enter_depth(Range block) {
    lhs_depth_ = offsets(plan_.depth, kLhs, block, room_.lhs_depth);
    rhs_depth_ = offsets(plan_.depth, kRhs, block, room_.rhs_depth);
    if (plan_.method == Method::Dots) {
      setup_.rhs.pack(room_.packed_rhs, padded_depth(), rhs_, rhs_columns_, rhs_depth_);
    } else if (const Offsets rest = rhs_columns_.subspan(columns_in_place_); !rest.empty()) {
      packed_width_ = std::min(round_up(std::ssize(rest), lanes()), panel_width());
      setup_.rhs.pack(room_.packed_rhs, packed_width_, rhs_, rhs_depth_, rest);
    }
    if (plan_.lhs_access == LhsAccess::InPlace) return;
    const int64_t stride = plan_.lhs_access == LhsAccess::PackedByRow ? 1 : lanes();
    for (int64_t k = 0; k < block.size(); ++k) room_.packed_depth[k] = k * stride;
  }

  // Fills in where each row starts, and returns the offsets along it.
  Offsets prepare_lhs() const {
    const int64_t count = std::ssize(lhs_rows_);
    const T** starts = room_.lhs_row_starts;
    T* packed = room_.packed_lhs;
    switch (plan_.lhs_access) {
      case LhsAccess::InPlace:
        for (int64_t i = 0; i < count; ++i) starts[i] = static_cast<const T*>(lhs_) + lhs_rows_[i];
        return lhs_depth_;
      case LhsAccess::PackedByRow:
        setup_.lhs.pack(packed, padded_depth(), lhs_, lhs_rows_, lhs_depth_);
        for (int64_t i = 0, stride = padded_depth(); i < count; ++i) starts[i] = packed + i * stride;
        break;
      case LhsAccess::PackedByDepth:
        setup_.lhs.pack(packed, lanes(), lhs_, lhs_depth_, lhs_rows_);
        for (int64_t i = 0; i < count; ++i)
          starts[i] = packed + (i & -lanes()) * lhs_depth_.size() + (i & (lanes() - 1));
        break;
    }
    return {room_.packed_depth, lhs_depth_.size()};
  }

  void multiply_by_tiles() const {
    Tile<T> tile{.depth = prepare_lhs(), .accumulate = accumulate_};
    Range{0, std::ssize(lhs_rows_)}.for_each_block(kTileRows, [&](Range rows) {
      tile.lhs = room_.lhs_row_starts + rows.begin;
      tile.result_rows = room_.result_rows + rows.begin;
      Range{0, std::ssize(rhs_columns_)}.for_each_block(panel_width(), [&](Range columns) {
        const TileKernel<T> kernel = aim_at_rhs(tile, rows.size(), columns);
        const Offsets targets = result_columns_.subspan(columns.begin, columns.size());
        tile.columns = columns.size();
        tile.result = result_ + targets[0];
        result_is_contiguous_ || is_contiguous(targets) ? kernel(tile)
                                                        : scatter_tile(kernel, tile, rows.size(), targets);
      });
    });
  }

  TileKernel<T> aim_at_rhs(Tile<T>& tile, int64_t rows, Range columns) const {
    if (columns.begin < columns_in_place_) {
      tile.rhs = setup_.rhs.at(rhs_, rhs_depth_[0] + rhs_columns_[columns.begin]);
      tile.rhs_stride = plan_.depth.innermost().rhs_stride;
      if (plan_.method == Method::StreamedTiles && columns.size() == panel_width())
        return setup_.rhs.kernels.streamed_tiles[rows - 1];
    } else {
      tile.rhs = room_.packed_rhs + (columns.begin - columns_in_place_) * rhs_depth_.size();
      tile.rhs_stride = packed_width_;
    }
    return setup_.kernels.tiles[(columns.size() - 1) >> std::countr_zero<uint64_t>(lanes())][rows - 1];
  }

  // For columns that are not adjacent in the result.
  void scatter_tile(TileKernel<T> kernel, const Tile<T>& tile, int64_t rows, Offsets targets) const {
    alignas(Tensor::kAlignment) T sums[kTileRows * kMaxTileColumns];
    int64_t starts[kTileRows];
    for (int i = 0; i < kTileRows; ++i) starts[i] = i * kMaxTileColumns;
    kernel({tile.lhs, tile.depth, tile.rhs, tile.rhs_stride, sums, starts, round_up(tile.columns, lanes()), false});
    for (size_t j = 0; j < targets.size(); ++j) {
      for (int64_t i = 0; i < rows; ++i) deliver(tile.result_rows[i] + targets[j], sums[starts[i] + j]);
    }
  }

  void multiply_by_dots() const {
    T sums[kDotRows];
    Dots<T> dots{.lhs = setup_.lhs.at(lhs_, lhs_depth_[0]),
                 .depth = std::ssize(lhs_depth_),
                 .sums = sums,
                 .byte_values = setup_.lhs.byte_values.data()};
    const int64_t column_size = padded_depth();
    Range{0, std::ssize(lhs_rows_)}.for_each_block(kDotRows, [&](Range rows) {
      for (int i = 0; i < kDotRows; ++i) dots.rows[i] = lhs_rows_[std::min(rows.begin + i, rows.end - 1)];
      for (size_t j = 0; j < result_columns_.size(); ++j) {
        dots.rhs = room_.packed_rhs + j * column_size;
        setup_.lhs.kernels.dots(dots);
        for (int i = 0; i < rows.size(); ++i) deliver(room_.result_rows[rows.begin + i] + result_columns_[j], sums[i]);
      }
    });
  }

  void deliver(int64_t offset, T sum) const { result_[offset] = accumulate_ ? result_[offset] + sum : sum; }

  const Setup<T>& setup_;
  const Plan& plan_;
  const Workspace<T>& room_;
  const void *lhs_, *rhs_;
  T* result_;

  // The current block.
  Offsets lhs_rows_, rhs_columns_, result_columns_, lhs_depth_, rhs_depth_;
  int64_t columns_in_place_ = 0;  // The rest are packed.
  int64_t packed_width_ = 0;
  bool result_is_contiguous_ = false, accumulate_ = false;
};

template <typename T>
class Gemm {
 public:
  explicit Gemm(const Contraction& contraction) : setup_(contraction) {
    Plan& plan = setup_.plan;
    row_parts_ = ceil_div(plan.rows.size(), plan.row_part);
    column_parts_ = ceil_div(plan.columns.size(), plan.column_part);
    depth_parts_ = ceil_div(plan.depth.size(), plan.depth_part);
    if (depth_parts_ == 1) return;
    // Each part of the depth gets a dense result of its own.
    final_ = {plan.batch, plan.rows, plan.columns};
    plan.columns = plan.columns.with_dense_result(1);
    plan.rows = plan.rows.with_dense_result(plan.columns.size());
    plan.batch = plan.batch.with_dense_result(plan.rows.size() * plan.columns.size());
  }

  void operator()(const void* lhs, const void* rhs, void* result) const {
    if (setup_.plan.swapped) std::swap(lhs, rhs);
    if (depth_parts_ == 1) return multiply(lhs, rhs, static_cast<T*>(result));
    const Scratch partial(depth_parts_ * result_size() * sizeof(T));
    multiply(lhs, rhs, partial.data<T>());
    sum_parts(partial.data<T>(), static_cast<T*>(result));
  }

 private:
  int64_t result_size() const {
    return setup_.plan.batch.size() * setup_.plan.rows.size() * setup_.plan.columns.size();
  }

  void multiply(const void* lhs, const void* rhs, T* result) const {
    const Plan& plan = setup_.plan;
    const int64_t tasks = depth_parts_ * plan.batch.size() * row_parts_ * column_parts_;
    parallel_for(tasks, plan.tasks_per_grain, [&](int64_t begin, int64_t end) {
      const Workspace<T> room(setup_);
      for (int64_t task = begin; task < end; ++task) {
        const auto [rest, column_part] = std::div(task, column_parts_);
        const auto [matrix, row_part] = std::div(rest, row_parts_);
        const auto [depth_part, batch] = std::div(matrix, plan.batch.size());
        Task<T>(setup_, room, setup_.lhs.at(lhs, plan.batch.offset(kLhs, batch)),
                setup_.rhs.at(rhs, plan.batch.offset(kRhs, batch)),
                result + depth_part * result_size() + plan.batch.offset(kResult, batch))
            .run(Range{0, plan.rows.size()}.part(row_part, plan.row_part),
                 Range{0, plan.columns.size()}.part(column_part, plan.column_part),
                 Range{0, plan.depth.size()}.part(depth_part, plan.depth_part));
      }
    });
  }

  void sum_parts(T* partial, T* result) const {
    const auto& [batch, rows, columns] = final_;
    const int64_t size = result_size();
    for (int64_t part = 1; part < depth_parts_; ++part) {
      for (int64_t i = 0; i < size; ++i) partial[i] += partial[part * size + i];
    }
    const Scratch table(columns.size() * sizeof(int64_t));
    const Offsets targets = offsets(columns, kResult, {0, columns.size()}, table.data<int64_t>());
    for (int64_t line = 0; line < batch.size() * rows.size(); ++line) {
      T* row = result + batch.offset(kResult, line / rows.size()) + rows.offset(kResult, line % rows.size());
      for (const int64_t target : targets) row[target] = *partial++;
    }
  }

  struct ResultNests {
    Nest batch, rows, columns;
  };

  Setup<T> setup_;
  int64_t row_parts_, column_parts_, depth_parts_;
  ResultNests final_;
};

}  // namespace

Prepared prepare(const Contraction& contraction) {
  for (const ElementType operand : {contraction.lhs, contraction.rhs}) {
    if (!is(operand, kFloat) || byte_width(operand) > byte_width(contraction.result)) {
      throw CompilerBug("a contraction cannot widen {} to {}", operand, contraction.result);
    }
  }
  if (contraction.result == ElementType::F32) return Gemm<float>(contraction);
  if (contraction.result == ElementType::F64) return Gemm<double>(contraction);
  throw CompilerBug("a contraction cannot sum in {}", contraction.result);
}

}  // namespace treadle::gemm

void treadle::contract(const Contraction& contraction, const void* lhs, const void* rhs, void* result) {
  gemm::prepare(contraction)(lhs, rhs, result);
}
