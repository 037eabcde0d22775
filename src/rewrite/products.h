// Other forms of a product: which operand is the lhs, which the planner can compute a tile at a time, and its depth in
// shares.
#pragma once

#include "graph/builder.h"

namespace treadle {

// A product whose operands later passes leave on their sides.
Value keeping_sides(Builder& builder, const op::Dot& dot, Value lhs, Value rhs);

// [batch..., depth, m] times [batch..., depth, n] gives [batch..., shares, m, n]. One thread adds up the tiles of each
// matrix, so a small batch is cut into shares of the depth, which `sum_shares` then joins.
Value multiply_along_rows(Builder& builder, Value lhs, Value rhs, ElementType result);
Value sum_shares(Builder& builder, Value shares);

// (e / sum(e)) v becomes (e v) / sum(e) where e is an exponential, which saves softmax a pass over the scores.
Value normalise_afterwards(Builder& builder, const op::Dot& dot, const Values& operands);

// The transpose of a product is the product with its operands exchanged.
Value exchange_operands(Builder& builder, const op::Transpose& transpose, Value product);

// For a GPU, which gives each tile of a result to one block: a deep product with few tiles, as the sum of several
// shallower ones.
Value split_depth(Builder& builder, const op::Dot& dot, const Values& operands);

// A thin product with a large matrix that has to be computed, such as dequantised weights, gets that as its lhs.
Value with_computed_matrix_first(Builder& builder, const op::Dot& dot, const Values& operands);

}  // namespace treadle
