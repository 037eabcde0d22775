// The last rewrites. They depend on how often a value is used, or would be undone by simplification.
#pragma once

#include "rewrite/rules.h"

namespace treadle {

// select(c, f(a), f(b)) becomes f(select(c, a, b)) where f is costly, as in an upwind scheme.
Region merge_select_arms(const Region& graph);

// Lets the planner keep attention scores in tiles, in the gradient too. Returns the same graph if it has none.
Region arrange_attention(const Region& graph, const RewriteOptions& options);

// A form of a long scatter that several threads can work on.
std::optional<Values> share_scatter(Builder& builder, const Node& scatter, const Values& operands, const Region& region,
                                    const RewriteOptions& options);

// A long reduction in two stages, whose shares depend on its shape alone and not on the number of threads.
std::optional<Values> reduce_in_shares(Builder& builder, const Node& node, const Values& operands, const Region& region,
                                       bool for_gpu);

// For a GPU, a few long scans as many short ones, each of which then takes in the total of those before it.
std::optional<Values> scan_in_shares(Builder& builder, const op::Cumulative& scan, const Values& operands,
                                     const Region& region);

// A loop that multiplies a vector by the same narrow matrix in every trip gets that matrix transposed beforehand.
std::optional<Values> transpose_invariant_matrices(Builder& builder, const Node& loop, Values operands,
                                                   const std::vector<Region>& regions);

// Applies the four above and those of products.h; contracts multiplications into additions, here once so that every
// copy of a value has the same bits; and removes barriers.
Region tune(const Graph& graph, const RewriteOptions& options);

}  // namespace treadle
