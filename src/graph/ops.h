// The operations of the graph. Each is a struct of attributes; `fields` lists them for printing and hashing.
// Meanings are StableHLO's unless a comment says otherwise, and shape_rules.cc gives the result types.
#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "support/call_attributes.h"
#include "support/scalar_op.h"
#include "support/sharding.h"
#include "support/tensor.h"

namespace treadle::op {

// Gives an op its name, its equality, and `fields(visit)`, which calls visit(names, attributes...).
#define TREADLE_OP(Type, spelling, ...)               \
  static constexpr std::string_view kName = spelling; \
  bool operator==(const Type&) const = default;       \
  void fields(auto&& visit) const { visit(#__VA_ARGS__ __VA_OPT__(, ) __VA_ARGS__); }

// Sources.

struct Parameter {
  int position;
  TensorType type;
  TREADLE_OP(Parameter, "parameter", position)
};

// A splat is a broadcast of a rank-0 constant.
struct Constant {
  Tensor value;
  TREADLE_OP(Constant, "constant", value)
};

struct Iota {
  TensorType type;
  int64_t dim;
  TREADLE_OP(Iota, "iota", dim)
};

// All operands have the result's dims.
struct Elementwise {
  ScalarOp function;
  ElementType result;
  TREADLE_OP(Elementwise, "elementwise", function)
};

// Movement: each says where the elements of its result come from.

// Operand dim d becomes result dim mapping[d]; it may be 1 long there and stretch.
struct Broadcast {
  Dims dims, mapping;
  TREADLE_OP(Broadcast, "broadcast", mapping)
};

struct Reshape {
  Dims dims;
  TREADLE_OP(Reshape, "reshape")
};

// Result dim d is operand dim permutation[d].
struct Transpose {
  Dims permutation;
  TREADLE_OP(Transpose, "transpose", permutation)
};

struct Slice {
  Dims start, limit, stride;
  TREADLE_OP(Slice, "slice", start, limit, stride)
};

struct Reverse {
  Dims dims;
  TREADLE_OP(Reverse, "reverse", dims)
};

// Operands: the array and a rank-0 fill. `low` and `high` may be negative.
struct Pad {
  Dims low, high, interior;
  TREADLE_OP(Pad, "pad", low, high, interior)
};

struct Concatenate {
  int64_t dim;
  TREADLE_OP(Concatenate, "concatenate", dim)
};

// Along `dim`, result[i] = operand[i + offset] for i below `size`; positions off either end wrap around or stop at
// the edge. Rolls and edge paddings arrive as concatenated slices, and are simplified to this.
struct Shift {
  int64_t dim, offset, size;
  bool wraps;
  TREADLE_OP(Shift, "shift", dim, offset, size, wraps)
};

// Every window that fits in the operand: result[p..., w...] = operand[p * stride + w * dilation], of twice the rank.
struct Windows {
  Dims size, stride, dilation;
  TREADLE_OP(Windows, "windows", size, stride, dilation)
};

// Operands: the array, then a rank-0 integer start per dim.
struct DynamicSlice {
  Dims size;
  TREADLE_OP(DynamicSlice, "dynamic_slice", size)
};

// How gather and scatter relate the indexed array, the indices, and the gathered result or scattered updates.
struct IndexingDims {
  Dims window_dims;     // Of the result or updates: offset_dims, update_window_dims.
  Dims collapsed_dims;  // Of the array: collapsed_slice_dims, inserted_window_dims.
  Dims array_batch_dims, index_batch_dims;
  Dims index_map;            // start_index_map, scatter_dims_to_operand_dims.
  int64_t index_vector_dim;  // May equal the rank of the indices.
  TREADLE_OP(IndexingDims, "indexing", window_dims, collapsed_dims, array_batch_dims, index_batch_dims, index_map,
             index_vector_dim)
};

// Operands: the array and the indices.
struct Gather {
  IndexingDims indexing;
  Dims slice_size;
  TREADLE_OP(Gather, "gather", indexing, slice_size)
};

// Updates: the result is the first operand with some elements changed.

// Operands: the array, the update, then a rank-0 integer start per dim.
struct DynamicUpdateSlice {
  TREADLE_OP(DynamicUpdateSlice, "dynamic_update_slice")
};

// Operands: N arrays, the indices, N updates. The region maps (N old, N update) scalars to N new ones. As in XLA, a
// window that is partly out of bounds is dropped whole. Updates to one element apply in the order of the indices.
// After sorted indices may come a rank-0 bool that says whether they really are.
struct Scatter {
  IndexingDims indexing;
  bool sorted_indices, unique_indices;
  TREADLE_OP(Scatter, "scatter", indexing, sorted_indices, unique_indices)
};

// Reductions. Operands: N arrays, then N rank-0 initial values. The region maps (N so far, N next) scalars of the
// operands' element types to N.

struct Reduce {
  Dims dims;
  TREADLE_OP(Reduce, "reduce", dims)
};

struct WindowShape {
  Dims size, stride, low, high, base_dilation, dilation;
  TREADLE_OP(WindowShape, "window", size, stride, low, high, base_dilation, dilation)
};

struct ReduceWindow {
  WindowShape window;
  TREADLE_OP(ReduceWindow, "reduce_window", window)
};

// result[i] reduces the initial value and elements 0 to i along `dim`, or i to the last if `reverse`.
struct Cumulative {
  int64_t dim;
  bool reverse;
  TREADLE_OP(Cumulative, "cumulative", dim, reverse)
};

// Operands: the array, the source and a rank-0 initial value. Regions: select, then scatter.
struct SelectAndScatter {
  WindowShape window;
  TREADLE_OP(SelectAndScatter, "select_and_scatter", window)
};

// Contractions. The operands' element types may differ from each other and from the result's. Products are formed
// and summed in accumulator_type(lhs, rhs, result), and converted to the result's type at the end.

// Two more operands may give, in s32 for each row of the result, the first and the last column that anything reads. The
// other elements are then undefined.
struct Dot {
  Dims lhs_batch, rhs_batch, lhs_contracting, rhs_contracting;
  ElementType result;
  TREADLE_OP(Dot, "dot", lhs_batch, rhs_batch, lhs_contracting, rhs_contracting)
};

// Each order lists dimension numbers: (batch, feature, spatial...) for the input and the result, and
// (output feature, input feature, spatial...) for the kernel. `window` covers the spatial dims.
struct Convolution {
  Dims input_order, kernel_order, result_order;
  WindowShape window;
  int64_t feature_groups, batch_groups;
  ElementType result;
  TREADLE_OP(Convolution, "convolution", input_order, kernel_order, result_order, window, feature_groups, batch_groups)
};

// Whole-array algorithms.

// Always stable. The region takes (a0, b0, a1, b1, ...) and says whether a comes before b.
struct Sort {
  int64_t dim;
  TREADLE_OP(Sort, "sort", dim)
};

// Forward and real is RFFT; inverse and real is IRFFT.
struct Fft {
  Dims length;
  bool inverse, real;
  TREADLE_OP(Fft, "fft", length, inverse, real)
};

struct Cholesky {
  bool lower;
  TREADLE_OP(Cholesky, "cholesky", lower)
};

struct TriangularSolve {
  bool left_side, lower, unit_diagonal, transpose, conjugate;
  TREADLE_OP(TriangularSolve, "triangular_solve", left_side, lower, unit_diagonal, transpose, conjugate)
};

// Operand: the u64 state. Results: the next state and the bits. The algorithm is Philox or else ThreeFry.
struct RandomBits {
  bool philox;
  TensorType type;
  TREADLE_OP(RandomBits, "rng_bit_generator", philox)
};

// Control flow. Regions see nothing but their parameters: what the source captured is passed as further operands.

// Operands: the state, then invariants. Regions: the condition and the body, which both take all operands; the body
// returns the next state. Results: the last state.
struct While {
  TREADLE_OP(While, "while")
};

// Operands: a rank-0 s32 choice, then what every branch takes. A choice out of range means the last branch.
struct Case {
  TREADLE_OP(Case, "case")
};

// Returns its operands, and hides them from simplification.
struct Barrier {
  TREADLE_OP(Barrier, "optimization_barrier")
};

// A call of a handler (runtime/custom_call.h). Calls with side effects run in program order and are never dropped,
// which is why tokens need carry nothing.
struct CustomCall {
  std::string target;
  CallAttributes attributes;
  // The types that the handler is told. Those of the graph's values have the same bytes: the importer transposes
  // around a call that wants another layout, and a complex array may be held as pairs of reals.
  std::vector<TensorType> declared_operands, declared_results;
  std::vector<TensorType> results;
  // For each result, the operand whose memory it must start as, or -1.
  Dims result_aliases;
  bool has_side_effect;
  TREADLE_OP(CustomCall, "custom_call", target, attributes, result_aliases, has_side_effect)
};

// Devices. All run the same graph, so these have no side effect: they may be shared, moved and dropped, and that
// happens alike on every device. A device in no group gets undefined results, or zeros from a broadcast.

// This device's number, a rank-0 s32 below `count`.
struct DeviceNumber {
  int64_t count;
  TREADLE_OP(DeviceNumber, "device_number", count)
};

// Concatenates the operands of a group along `dim`.
struct AllGather {
  DeviceGroups groups;
  int64_t dim;
  TREADLE_OP(AllGather, "all_gather", groups, dim)
};

// Operands: N arrays. The region maps (N so far, N next) scalars to N, and goes through the group in order.
struct AllReduce {
  DeviceGroups groups;
  TREADLE_OP(AllReduce, "all_reduce", groups)
};

// An all-reduce of which member i keeps block i along `dim`.
struct ReduceScatter {
  DeviceGroups groups;
  int64_t dim;
  TREADLE_OP(ReduceScatter, "reduce_scatter", groups, dim)
};

// Member i concatenates, along `concat_dim`, block i along `split_dim` of each member's operand.
struct AllToAll {
  DeviceGroups groups;
  int64_t split_dim, concat_dim;
  TREADLE_OP(AllToAll, "all_to_all", groups, split_dim, concat_dim)
};

// The operand of the group's first member; zeros on a device that is in no group.
struct CollectiveBroadcast {
  DeviceGroups groups;
  TREADLE_OP(CollectiveBroadcast, "collective_broadcast", groups)
};

// The operand of this device's source; zeros if it has none.
struct CollectivePermute {
  DevicePairs pairs;
  TREADLE_OP(CollectivePermute, "collective_permute", pairs)
};

// Annotations of a program on whole arrays, which the partitioner (shard/) turns into one on a device's blocks.

// Returns its operand, which is to be split so. Further axes may follow along `open_dims`, but not the `replicated`.
struct ShardingConstraint {
  Sharding sharding;
  Dims open_dims;
  DeviceAxes replicated;
  TREADLE_OP(ShardingConstraint, "sharding_constraint", sharding, open_dims, replicated)
};

// Returns its operand. The operands of all nodes with one `group` are to be split alike; so none is ever dropped.
struct ShardAlike {
  int64_t group;
  TREADLE_OP(ShardAlike, "shard_alike", group)
};

// The borders of a manual computation, in which each device along the `manual` axes has arrays of its own. Other axes
// may still split those.

// Gives each device its block of the operand. `manual` is all the axes that are so inside.
struct ToBlock {
  Sharding sharding;
  DeviceAxes manual;
  TREADLE_OP(ToBlock, "to_block", sharding, manual)
};

// Takes each device's operand for its block of the result. `manual` is the axes that remain so outside.
struct ToWhole {
  Sharding sharding;
  DeviceAxes manual;
  TREADLE_OP(ToWhole, "to_whole", sharding, manual)
};

#undef TREADLE_OP

}  // namespace treadle::op

namespace treadle {

using Operation =
    std::variant<op::Parameter, op::Constant, op::Iota, op::Elementwise, op::Broadcast, op::Reshape, op::Transpose,
                 op::Slice, op::Reverse, op::Pad, op::Concatenate, op::Shift, op::Windows, op::DynamicSlice, op::Gather,
                 op::DynamicUpdateSlice, op::Scatter, op::Reduce, op::ReduceWindow, op::Cumulative,
                 op::SelectAndScatter, op::Dot, op::Convolution, op::Sort, op::Fft, op::Cholesky, op::TriangularSolve,
                 op::RandomBits, op::While, op::Case, op::Barrier, op::CustomCall, op::DeviceNumber, op::AllGather,
                 op::AllReduce, op::ReduceScatter, op::AllToAll, op::CollectiveBroadcast, op::CollectivePermute,
                 op::ShardingConstraint, op::ShardAlike, op::ToBlock, op::ToWhole>;

// "reduce", or for an elementwise op the name of its function.
std::string_view name_of(const Operation& operation);
// Equal operations hash alike. Takes constant time for a large constant.
uint64_t hash_of(const Operation& operation);

// At least f32 for floats, and otherwise the widest of the three.
ElementType accumulator_type(ElementType lhs, ElementType rhs, ElementType result);

}  // namespace treadle
