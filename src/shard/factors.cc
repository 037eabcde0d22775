#include "shard/factors.h"

#include <algorithm>

#include "graph/analysis.h"
#include "graph/builder.h"

namespace treadle::shard {
namespace {

using enum Factor::Kind;

bool has(const Dims& dims, int64_t dim) { return std::ranges::count(dims, dim) > 0; }

class Describer {
 public:
  explicit Describer(const Node& node) : node_(node) {}

  std::vector<Factor> factors;

  // Constants, random bits and control flow have no factors.
  void operator()(const auto& /*op*/) {}

  void operator()(const op::Parameter&) { parallel_except({}); }
  void operator()(const op::Iota&) { parallel_except({}); }
  void operator()(const op::Elementwise&) { parallel_except({}); }
  void operator()(const op::ShardingConstraint&) { parallel_except({}); }
  void operator()(const op::ShardAlike&) { parallel_except({}); }
  void operator()(const op::AllReduce&) { parallel_except({}); }
  void operator()(const op::CollectiveBroadcast&) { parallel_except({}); }
  void operator()(const op::CollectivePermute&) { parallel_except({}); }
  void operator()(const op::AllGather& op) { parallel_except({op.dim}); }
  void operator()(const op::ReduceScatter& op) { parallel_except({op.dim}); }
  void operator()(const op::AllToAll& op) { parallel_except({op.split_dim, op.concat_dim}); }
  void operator()(const op::Cumulative& op) { parallel_except({op.dim}); }
  void operator()(const op::Sort& op) { parallel_except({op.dim}); }
  void operator()(const op::Fft& op) { batch(rank() - std::ssize(op.length)); }
  void operator()(const op::Cholesky&) { batch(rank() - 2); }

  void operator()(const op::TriangularSolve& op) {
    batch(rank() - 2);
    const int64_t free_dim = rank() - (op.left_side ? 1 : 2);
    add(Parallel, {kNoDim, free_dim}, free_dim);
  }

  // LAPACK's handlers take matrices under any leading dims, which all their operands and results share.
  void operator()(const op::CustomCall& op) {
    if (!op.target.starts_with("lapack_") || node_.operands.empty() || node_.types.empty()) return;
    const int64_t count = std::max(node_.operands[0].rank() - 2, 0);
    const auto is_batched = [&](const TensorType& type) {
      return type.rank() >= count && std::equal(type.dims.begin(), type.dims.begin() + count, input().begin());
    };
    for (const auto& types : {types_of(node_.operands), node_.types, op.declared_operands, op.declared_results})
      if (!std::ranges::all_of(types, is_batched)) return;
    batch(count);
  }

  void operator()(const op::Broadcast& op) {
    for (int64_t d = 0; d < rank(); ++d) {
      const int64_t source = std::ranges::find(op.mapping, d) - op.mapping.begin();
      add(Parallel, {source < std::ssize(input()) && input()[source] == dims()[d] ? source : kNoDim}, d);
    }
  }

  void operator()(const op::Transpose& op) {
    for (int64_t d = 0; d < rank(); ++d) add(Parallel, {op.permutation[d]}, d);
  }

  void operator()(const op::Reshape&) {
    const Dims from = row_major_strides(input()), to = row_major_strides(dims());
    for (int64_t d = 0; d < rank(); ++d)
      for (int64_t source = 0; source < std::ssize(from); ++source)
        if (dims()[d] > 1 && dims()[d] == input()[source] && to[d] == from[source]) add(Parallel, {source}, d);
  }

  void operator()(const op::Slice& op) {
    for (int64_t d = 0; d < rank(); ++d) moved(d, dims()[d] != input()[d], op.start[d], op.stride[d]);
  }

  void operator()(const op::Reverse& op) {
    for (int64_t d = 0; d < rank(); ++d) moved(d, has(op.dims, d), dims()[d] - 1, -1);
  }

  void operator()(const op::Pad& op) {
    for (int64_t d = 0; d < rank(); ++d)
      if (op.interior[d] == 0) moved(d, op.low[d] != 0 || op.high[d] != 0, -op.low[d]);
  }

  void operator()(const op::Concatenate& op) {
    parallel_except({op.dim});
    Factor& factor = add(Moved, Dims(node_.operands.size(), op.dim), op.dim);
    for (int64_t start = 0; const Value piece : node_.operands) {
      factor.offsets.push_back(-start);
      start += piece.dims()[op.dim];
    }
  }

  // The blocks of a roll are best where those of its operand are. One that repeats its operand often needs it whole.
  void operator()(const op::Shift& op) {
    constexpr int64_t kMostRepeats = 3;
    parallel_except({op.dim});
    const int64_t size = input()[op.dim];
    if (!op.wraps || op.size / size < kMostRepeats) moved(op.dim, true, op.size == size ? 0 : offset_of(op));
  }

  void operator()(const op::DynamicSlice& op) {
    for (int64_t d = 0; d < rank(); ++d) {
      if (op.size[d] == input()[d])
        add(Parallel, {d}, d);
      else if (op.size[d] == 1 && has_zero())
        add(Indexed, {d}, kNoDim);
    }
  }

  void operator()(const op::DynamicUpdateSlice&) {
    for (int64_t d = 0; d < rank(); ++d) {
      const std::optional<int64_t> start = static_start(node_, d);
      if (node_.operands[1].dims()[d] == dims()[d])
        add(Parallel, {d, d}, d);
      else if (start)
        add(Moved, {d, d}, d).offsets = {0, -*start};
      else
        add(Indexed, {d}, d);
    }
  }

  void operator()(const op::Gather& op) {
    const op::IndexingDims& indexing = op.indexing;
    for (const auto [array, indices, result] : lookup_dims(indexing, node_.operands[1], rank()))
      add(Parallel, {array, indices}, result);
    const Dims kept = other_dims(std::ssize(input()), indexing.collapsed_dims, indexing.array_batch_dims);
    for (size_t i = 0; i < kept.size(); ++i)
      if (op.slice_size[kept[i]] == input()[kept[i]]) add(Parallel, {kept[i]}, indexing.window_dims[i]);
    for (const int64_t d : indexing.index_map)
      if (op.slice_size[d] == 1 && input()[d] > 1 && has_zero()) add(Indexed, {d}, kNoDim);
  }

  void operator()(const op::Scatter& op) {
    const op::IndexingDims& indexing = op.indexing;
    const size_t count = node_.types.size();
    const Dims& updates = node_.operands.back().dims();
    const auto add_scatter = [&](Factor::Kind kind, int64_t array, int64_t indices, int64_t update) {
      add(kind, joined(joined(Dims(count, array), Dims{indices}), Dims(count, update)), array);
    };
    const bool adds = binary_function(*node_.regions[0]) == ScalarOp::Add && has_zero();
    for (const auto [array, indices, update] : lookup_dims(indexing, node_.operands[count], std::ssize(updates)))
      if (array != kNoDim || adds) add_scatter(array == kNoDim ? Summed : Parallel, array, indices, update);
    const Dims kept = other_dims(rank(), indexing.collapsed_dims, indexing.array_batch_dims);
    const Dims window = scatter_window(node_);
    for (size_t i = 0; i < kept.size(); ++i)
      if (window[kept[i]] == dims()[kept[i]]) add_scatter(Parallel, kept[i], kNoDim, indexing.window_dims[i]);
    for (const int64_t d : indexing.index_map)
      if (window[d] == 1 && dims()[d] > 1) add_scatter(Indexed, d, kNoDim, kNoDim);
  }

  void operator()(const op::Reduce& op) {
    const Dims kept = other_dims(std::ssize(input()), op.dims);
    for (int64_t d = 0; d < rank(); ++d) add(Parallel, in_arrays(kept[d]), d);
    for (const int64_t d : op.dims) add(Summed, in_arrays(d), kNoDim);
  }

  void operator()(const op::ReduceWindow& op) {
    for (int64_t d = 0; d < rank(); ++d) windowed(op.window, d, in_arrays(d), d);
  }

  void operator()(const op::SelectAndScatter& op) {
    for (int64_t d = 0; d < rank(); ++d)
      if (is_pointwise(op.window, d)) add(Parallel, in_arrays(d), d);
  }

  void operator()(const op::Dot& op) {
    int64_t next = 0;
    for (size_t i = 0; i < op.lhs_batch.size(); ++i) add(Parallel, {op.lhs_batch[i], op.rhs_batch[i]}, next++);
    for (const int64_t d : other_dims(node_.operands[0].rank(), op.lhs_batch, op.lhs_contracting))
      add(Parallel, {d, kNoDim}, next++);
    for (const int64_t d : other_dims(node_.operands[1].rank(), op.rhs_batch, op.rhs_contracting))
      add(Parallel, {kNoDim, d}, next++);
    for (size_t i = 0; i < op.lhs_contracting.size(); ++i)
      add(Summed, {op.lhs_contracting[i], op.rhs_contracting[i]}, kNoDim);
  }

  void operator()(const op::Convolution& op) {
    const Dims &image = op.input_order, &kernel = op.kernel_order, &result = op.result_order;
    if (op.batch_groups == 1) add(Parallel, {image[0]}, result[0]);
    if (op.batch_groups == 1 && op.feature_groups == 1) {
      add(Parallel, {kNoDim, kernel[0]}, result[1]);
      add(Summed, {image[1], kernel[1]}, kNoDim);
    } else if (op.feature_groups == input()[image[1]] && op.feature_groups == dims()[result[1]]) {
      add(Parallel, {image[1], kernel[0]}, result[1]);
    }
    for (int64_t d = 2; d < rank(); ++d) windowed(op.window, d - 2, {image[d]}, result[d]);
  }

 private:
  const Dims& dims() const { return node_.types[0].dims; }
  int64_t rank() const { return node_.types[0].rank(); }
  const Dims& input() const { return node_.operands[0].dims(); }
  // What a device gives for an element that another has.
  bool has_zero() const { return node_.types[0].element != ElementType::F8E8M0FNU; }

  Factor& add(Factor::Kind kind, Dims operands, int64_t result) {
    operands.resize(node_.operands.size(), kNoDim);
    return factors.emplace_back(kind, std::move(operands), result);
  }

  // That dim of every operand that is not a scalar.
  Dims in_arrays(int64_t dim) const {
    Dims operands;
    for (const Value operand : node_.operands) operands.push_back(operand.rank() > 0 ? dim : kNoDim);
    return operands;
  }

  void parallel_except(const Dims& whole) {
    for (const int64_t d : other_dims(rank(), whole)) add(Parallel, in_arrays(d), d);
  }

  void batch(int64_t count) {
    for (int64_t d = 0; d < count; ++d) add(Parallel, in_arrays(d), d);
  }

  void moved(int64_t dim, bool moves, int64_t offset, int64_t stride = 1) {
    Factor& factor = add(moves ? Moved : Parallel, {dim}, dim);
    if (!moves) return;
    factor.stride = stride;
    factor.offsets.assign(node_.operands.size(), offset);
  }

  int64_t offset_of(const op::Shift& op) const {
    return op.wraps ? nearest_turn(op.offset, input()[op.dim]) : op.offset;
  }

  static bool is_pointwise(const op::WindowShape& window, size_t d) {
    return window.size[d] == 1 && window.stride[d] == 1 && window.base_dilation[d] == 1 && window.low[d] == 0 &&
           window.high[d] == 0;
  }

  // A window that spans most of its dim would have all of it for a halo.
  void windowed(const op::WindowShape& window, size_t d, Dims operands, int64_t result) {
    const int64_t extent = extent_of(window, d), size = input()[operands[0]];
    if (is_pointwise(window, d)) {
      add(Parallel, std::move(operands), result);
    } else if (window.base_dilation[d] == 1 && extent > 0 && 2 * extent <= size) {
      Factor& factor = add(Moved, std::move(operands), result);
      factor.stride = window.stride[d];
      factor.offsets.assign(node_.operands.size(), std::max<int64_t>(extent - factor.stride, 0) / 2 - window.low[d]);
    }
  }

  // For each dim that counts lookups: that of the array if it is a batching dim, that of the indices, and that of the
  // gathered result or the updates.
  static std::vector<std::array<int64_t, 3>> lookup_dims(const op::IndexingDims& indexing, Value indices,
                                                         int64_t rank) {
    const Dims of_indices = other_dims(indices.rank(), Dims{indexing.index_vector_dim});
    const Dims of_windows = other_dims(rank, indexing.window_dims);
    std::vector<std::array<int64_t, 3>> dims;
    for (size_t i = 0; i < of_indices.size(); ++i) {
      const size_t k = std::ranges::find(indexing.index_batch_dims, of_indices[i]) - indexing.index_batch_dims.begin();
      dims.push_back(
          {k < indexing.array_batch_dims.size() ? indexing.array_batch_dims[k] : kNoDim, of_indices[i], of_windows[i]});
    }
    return dims;
  }

  const Node& node_;
};

DimAxes with_manual_axes(const Sharding& manual, const DimAxes& block, const Dims& block_dims) {
  DimAxes whole = prime_axes(manual, static_cast<int>(block.size()));
  const DeviceAxes taken = all_axes(whole) + manual.unreduced;
  for (size_t d = 0; d < block.size(); ++d)
    if (block_dims[d] % size_of(block[d]) == 0) whole[d] = whole[d] + prefix_avoiding(block[d], taken);
  return whole;
}

DimAxes without_manual_axes(const Sharding& manual, const DimAxes& whole) {
  DimAxes block = prime_axes(manual, static_cast<int>(whole.size()));
  for (size_t d = 0; d < whole.size(); ++d)
    block[d] = starts_with(whole[d], block[d]) ? without(whole[d], block[d]) : DeviceAxes();
  return block;
}

}  // namespace

std::vector<Factor> factors_of(const Node& node) {
  const auto is_empty = [](const TensorType& type) { return type.size() == 0; };
  if (std::ranges::any_of(node.types, is_empty) || std::ranges::any_of(node.operands, is_empty, &Value::type))
    return {};
  Describer describer(node);
  std::visit(describer, node.operation);
  return std::move(describer.factors);
}

bool regroups(const Node& node) { return node.is<op::Reshape, op::ToBlock, op::ToWhole>(); }

DimAxes result_axes(const Node& node, const DimAxes& operand) {
  const Dims& from = node.operands[0].dims();
  if (const auto* op = node.as<op::ToBlock>()) return without_manual_axes(op->sharding, operand);
  if (const auto* op = node.as<op::ToWhole>()) return with_manual_axes(op->sharding, operand, from);
  return reshaped_axes(operand, from, node.types[0].dims);
}

DimAxes operand_axes(const Node& node, const DimAxes& result) {
  const Dims& from = node.types[0].dims;
  if (const auto* op = node.as<op::ToBlock>()) return with_manual_axes(op->sharding, result, from);
  if (const auto* op = node.as<op::ToWhole>()) return without_manual_axes(op->sharding, result);
  return reshaped_axes(result, from, node.operands[0].dims());
}

std::optional<int64_t> static_start(const Node& update, int64_t dim) {
  const std::optional<int64_t> start = integer_splat(update.operands[2 + dim]);
  const int64_t last = update.types[0].dims[dim] - update.operands[1].dims()[dim];
  return start ? std::optional(std::clamp<int64_t>(*start, 0, last)) : std::nullopt;
}

int64_t extent_of(const op::WindowShape& window, size_t dim) {
  return (window.size[dim] - 1) * window.dilation[dim] + 1;
}

int64_t nearest_turn(int64_t offset, int64_t period) {
  const int64_t rest = offset - floor_div(offset, period) * period;
  return rest > period / 2 ? rest - period : rest;
}

}  // namespace treadle::shard
