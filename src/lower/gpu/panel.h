#pragma once

#include "lower/gpu/kernel.h"

namespace treadle {

// One side of a product, as lines that run along its depth: the lhs's rows or the rhs's columns.
struct Factor {
  ElementType element;
  int64_t depth;
  bool is_dense_across_lines = false;  // Or else along them.
  int run = 1;                         // How many neighbours in that direction make one aligned access.
  // The address of the element at a line of the tile, and at a depth that exists. Any will do for a line that does not.
  std::function<kernel::Access(kernel::Value line, kernel::Value k)> locate;
};

// A stretch of a factor's depth in shared memory, in the type that is multiplied. Past the factor's end it is zero.
class Panel {
 public:
  Panel(GpuKernel& kernel, ElementType element, int lines, int64_t depth);
  static int64_t bytes(ElementType element, int lines, int64_t depth) { return lines * pitch(element, depth); }

  ElementType element() const { return element_; }
  int64_t depth() const { return depth_; }

  // All the block's threads copy the stretch from `first` on, between them.
  void fill(const Factor& factor, kernel::Value first) const;
  // The same in two halves, so that loads can be on their way during other work. Only if `fits_registers`.
  bool fits_registers(const Factor& factor) const;
  kernel::Values fetch(const Factor& factor, kernel::Value first) const;
  void put(const Factor& factor, kernel::Value first, const kernel::Values& fetched) const;

  // Converts an element of type `from`.
  void set(kernel::Value line, kernel::Value k, kernel::Value value, ElementType from, kernel::Value is_inside) const;
  // `lanes` words from a byte of a line on.
  kernel::Value read(ElementType word, int lanes, kernel::Value line, kernel::Value byte) const;

 private:
  struct Unit {
    kernel::Value line, k;
  };

  // In bytes. The padding spreads the lines that a warp reads at once over all banks.
  static int64_t pitch(ElementType element, int64_t depth) {
    return depth * byte_width(element) + (byte_width(element) < 4 ? 32 : 16);
  }
  int64_t unit_count(const Factor& factor) const { return lines_ * depth_ / factor.run; }
  Unit unit(const Factor& factor, kernel::Value number) const;
  kernel::Value fetch(const Factor& factor, kernel::Value first, const Unit& unit) const;
  void put(const Factor& factor, kernel::Value first, const Unit& unit, kernel::Value words) const;
  kernel::Access at(ElementType word, kernel::Value line, kernel::Value byte) const;

  GpuKernel& kernel_;
  ElementType element_;
  int lines_;
  int64_t depth_;
  kernel::Value address_;
};

}  // namespace treadle
