// The prebuilt tensor contraction: a packed, threaded GEMM whose operands are arbitrary strided views. Transposes,
// slices, broadcasts and convolution windows therefore cost no copy beyond the packing.
#pragma once

#include <vector>

#include "support/element_type.h"

namespace treadle {

// One loop of a contraction. Strides count elements; they may be zero or negative in the operands.
struct ContractionLoop {
  int64_t extent, lhs_stride, rhs_stride, result_stride;
};

// result[batch, row, column] = sum over depth of lhs[batch, row, depth] * rhs[batch, depth, column], where each of the
// four is a nest of loops, outermost first, and may be empty. No extent is zero.
struct Contraction {
  ElementType lhs, rhs;  // Any float type no wider than the result; widened while packing.
  ElementType result;    // F32 or F64.
  std::vector<ContractionLoop> batch, rows, columns, depth;
};

// The result has the same bits at every thread count.
void contract(const Contraction& contraction, const void* lhs, const void* rhs, void* result);

}  // namespace treadle
