// The kernels for each kind of step.
#pragma once

#include "lower/gpu/kernel.h"
#include "plan/grids.h"

namespace treadle {

void add_nest(const Step& step, CommandList& list);
void add_staged_nest(const Nest& nest, const Grid& grid, GpuKernel& kernel);
void add_sorted_scatter(const Nest& nest, const Grid& grid, CommandList& list);
// Also for a lone contraction.
void add_sweep(const Step& step, CommandList& list);
// A call of the runtime's sort.
void add_sort(const Node& call, CommandList& list);

// An array of unsigned keys.
struct KeyArray {
  int slot;
  ElementType element;
};
struct SortedKeys {
  std::vector<KeyArray> keys;
  KeyArray positions;  // In their rows, from before.
};
// Sorts each row stably, the first key being the most significant, into the workspace.
SortedKeys sort_rows(const std::vector<KeyArray>& keys, int64_t rows, int64_t length, CommandList& list);

}  // namespace treadle
