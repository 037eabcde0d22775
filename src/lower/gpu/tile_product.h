// A tile of a matrix product, which the four warps of a block hold in registers. It is laid out as the matrix cores
// want it, also for the types that they do not take.
#pragma once

#include "kernel/matrix_layout.h"
#include "lower/gpu/panel.h"
#include "lower/gpu/team.h"

namespace treadle {

inline constexpr int kWarpsPerTile = 4;

// The types in which two factors are multiplied: narrow floats for the matrix cores, or else the result's.
struct ProductTypes {
  ProductTypes(ElementType stored_lhs, ElementType stored_rhs, ElementType result, const kernel::Gpu& gpu, bool strict);

  bool uses_matrix_cores() const { return lhs != result; }
  // A panel's depth is a multiple of this.
  int64_t step() const { return (uses_matrix_cores() ? kernel::MatrixLayout::kDepthBytes : 16) / byte_width(lhs); }

  ElementType lhs, rhs, result;
};

class TileProduct {
 public:
  // Each warp's part is a multiple of 16 on both sides.
  struct Shape {
    int rows, columns;
    int warps_down;
  };

  // The panels hold `depth` at a time.
  TileProduct(GpuKernel& kernel, const Shape& shape, const ProductTypes& types, int64_t depth);

  const Panel& lhs() const { return lhs_; }
  const Panel& rhs() const { return rhs_; }

  void clear();
  // Adds the product of the panels as they are.
  void multiply();
  // Adds the product of two whole factors, through the panels. Has barriers, the last at its end.
  void multiply(const Factor& lhs, const Factor& rhs);

  // This thread's elements are all the pairs of its rows and its columns.
  int row_count() const { return static_cast<int>(sums_.size()); }
  int column_count() const { return static_cast<int>(sums_[0].size()); }
  kernel::Value row(int i) const { return first_row_ + layout_.line() + i * layout_.lines(); }
  kernel::Value column(int j) const {
    return first_column_ + layout_.column_of_sum(j) + j / layout_.run() * layout_.lines();
  }
  kernel::Value at(int i, int j) const { return sums_[i][j].get(); }
  // The threads of this warp that have the same rows.
  Team row_team() const { return {kernel_, 4, layout_.quarter_stride()}; }

 private:
  void multiply_on_matrix_cores(int64_t byte);
  void multiply_elements(kernel::Value byte);

  GpuKernel& kernel_;
  kernel::Builder& builder_;
  kernel::MatrixLayout layout_;
  ProductTypes types_;
  Panel lhs_, rhs_;
  kernel::Value first_row_, first_column_;
  std::vector<std::vector<kernel::Local>> sums_;
};

}  // namespace treadle
