#include "graph/sources.h"

#include "graph/analysis.h"
#include "support/interrupt.h"
#include "support/overloaded.h"

namespace treadle {
namespace {

Point place(Point point, std::span<const int64_t> dims, const Point& indices) {
  for (size_t i = 0; i < dims.size(); ++i) point[dims[i]] = indices[i];
  return point;
}

Point pick(const Point& point, std::span<const int64_t> dims) {
  Point picked;
  for (int64_t d : dims) picked.push_back(point[d]);
  return picked;
}

// Adds `source` as an alternative, unless it cannot be chosen. Returns whether it is the last that can.
bool offer(Sources& sources, Source source) {
  if (source.value.type().size() == 0 || std::ranges::any_of(source.when, &Bound::never_holds)) return false;
  std::erase_if(source.when, std::mem_fn(&Bound::always_holds));
  return sources.data.emplace_back(std::move(source)).when.empty();
}

// `value` at `at`, if that lies inside it.
Source if_inside(Value value, Point at) {
  Source source{value, std::move(at)};
  for (int d = 0; d < value.rank(); ++d) {
    source.when.push_back({source.at[d], {0, value.dims()[d] - 1}});
    if (value.dims()[d] == 1) source.at[d] = 0;
  }
  return source;
}

// The clamped starts of a dynamic slice or update of `size`, which are the last operands.
Point dynamic_start(const Node& node, const Dims& size, Sources& sources) {
  const Dims& dims = node.operands[0].dims();
  const std::span<const Value> starts = std::span(node.operands).last(dims.size());
  Point start;
  for (size_t d = 0; d < dims.size(); ++d) start.push_back(sources.look_up(starts[d], {}, {0, dims[d] - size[d]}));
  return start;
}

Point operator+(Point a, const Point& b) {
  for (size_t d = 0; d < a.size(); ++d) a[d] = a[d] + b[d];
  return a;
}

// The element of the array that corresponds to `at` in the gathered result or the updates, with `when` saying that
// no start had to be clamped.
Source indexed(const op::IndexingDims& indexing, Value array, Value indices, const Dims& window, const Point& at,
               Sources& sources) {
  Point index_at = pick(at, other_dims(std::ssize(at), indexing.window_dims));
  const bool has_vector_dim = indexing.index_vector_dim < indices.rank();
  if (has_vector_dim) index_at.insert(index_at.begin() + indexing.index_vector_dim, 0);

  const Dims window_dims = other_dims(array.rank(), indexing.collapsed_dims, indexing.array_batch_dims);
  Source source{array, place(Point(array.rank()), window_dims, pick(at, indexing.window_dims))};
  source.at = place(std::move(source.at), indexing.array_batch_dims, pick(index_at, indexing.index_batch_dims));
  for (int64_t k = 0; k < std::ssize(indexing.index_map); ++k) {
    if (has_vector_dim) index_at[indexing.index_vector_dim] = k;
    const int64_t d = indexing.index_map[k], last = array.dims()[d] - window[d];
    source.at[d] = source.at[d] + sources.look_up(indices, index_at, {0, last});
    source.when.push_back({Sources().look_up(indices, index_at, {-1, last + 1}), {0, last}});
  }
  return source;
}

void add_pad(const op::Pad& pad, const Node& node, const Point& at, Sources& sources) {
  Point inner;
  std::vector<Bound> on_grid;
  for (size_t d = 0; d < at.size(); ++d) {
    const Index offset = at[d] - pad.low[d];
    inner.push_back(offset / (pad.interior[d] + 1));
    on_grid.push_back({offset % (pad.interior[d] + 1), {0, 0}});
  }
  Source source = if_inside(node.operands[0], std::move(inner));
  source.when.insert(source.when.end(), on_grid.begin(), on_grid.end());
  if (!offer(sources, std::move(source))) offer(sources, {node.operands[1]});
}

void add_concatenate(int64_t dim, const Node& node, const Point& at, Sources& sources) {
  int64_t start = 0;
  for (const Value& piece : node.operands) {
    const int64_t size = piece.dims()[dim], least = at[dim].range().min;
    const Range range{std::min(least, start), start + size - 1};  // Earlier pieces have had their turn.
    if (least <= range.max || &piece == &node.operands.back()) {
      Source source{piece, at};
      source.at[dim] = size == 1 ? 0 : at[dim] - start;
      if (&piece != &node.operands.back()) source.when = {{at[dim], range}};
      if (offer(sources, std::move(source))) return;
    }
    start += size;
  }
}

void add_reduce(const Node& node, const Point& at, Sources& sources) {
  const size_t count = node.types.size();
  const Dims extents = reduced_extents(node);
  for (Value initial : std::span(node.operands).last(count)) sources.data.push_back({initial});
  for (int64_t position = 0; position < product(extents); ++position) {
    const Point input_at = reduction_input(node, at, unflatten(position, extents));
    for (Value input : std::span(node.operands).first(count)) sources.data.push_back({input, input_at});
  }
}

}  // namespace

Index Sources::look_up(Value table, Point at, Range limits) {
  if (const auto start = integer_splat(table)) return std::clamp(*start, limits.min, limits.max);
  indices.push_back({table, at});
  return Index::lookup(table.id(), std::move(at), limits);
}

Sources sources_of(const Node& node, const Point& at) {
  throw_if_interrupted();
  Sources sources;
  const Value input = node.operands.empty() ? Value() : node.operands[0];
  const auto from = [&](Point point) { sources.data.push_back({input, std::move(point)}); };
  const auto from_each_dim = [&](const auto& index_of) {
    Point point(input.rank());
    for (int d = 0; d < input.rank(); ++d) point[d] = index_of(d);
    from(std::move(point));
  };
  std::visit(
      Overloaded{
          [&](const op::Iota&) {},
          [&](const op::While&) {
            for (Value operand : node.operands) sources.data.push_back({operand, operand.rank() == 0 ? Point() : at});
          },
          [&](const op::Elementwise&) {
            for (Value operand : node.operands) sources.data.push_back({operand, at});
          },
          [&](const op::Broadcast& op) {
            from_each_dim([&](int d) { return input.dims()[d] == 1 ? 0 : at[op.mapping[d]]; });
          },
          [&](const op::Reshape& op) { from(reshape(at, op.dims, input.dims())); },
          [&](const op::Transpose& op) { from(place(at, op.permutation, at)); },
          [&](const op::Slice& op) { from_each_dim([&](int d) { return at[d] * op.stride[d] + op.start[d]; }); },
          [&](const op::Reverse& op) {
            from_each_dim([&](int d) { return std::ranges::count(op.dims, d) ? input.dims()[d] - 1 - at[d] : at[d]; });
          },
          [&](const op::Shift& op) {
            const Index moved = at[op.dim] + op.offset;
            const int64_t size = input.dims()[op.dim];
            from(place(at, std::array{op.dim}, {op.wraps ? moved % size : clamp(moved, {0, size - 1})}));
          },
          [&](const op::Windows& op) {
            from_each_dim([&](int d) { return at[d] * op.stride[d] + at[input.rank() + d] * op.dilation[d]; });
          },
          [&](const op::DynamicSlice& op) { from(at + dynamic_start(node, op.size, sources)); },
          [&](const op::Gather& op) {
            from(indexed(op.indexing, input, node.operands[1], op.slice_size, at, sources).at);
          },
          [&](const op::Pad& op) { add_pad(op, node, at, sources); },
          [&](const op::Concatenate& op) { add_concatenate(op.dim, node, at, sources); },
          [&](const op::DynamicUpdateSlice&) {
            Point inner = dynamic_start(node, node.operands[1].dims(), sources);
            for (size_t d = 0; d < at.size(); ++d) inner[d] = at[d] - inner[d];
            if (!offer(sources, if_inside(node.operands[1], std::move(inner)))) from(at);
          },
          [&](const op::Reduce&) { add_reduce(node, at, sources); },
          [&](const auto& op) { throw CompilerBug(node.location, "{} has no index map", op.kName); },
      },
      node.operation);
  return sources;
}

bool only_renames_positions(const Node& node) {
  return node.is<op::Broadcast, op::Reshape, op::Transpose, op::Slice, op::Reverse, op::Shift, op::Windows,
                 op::DynamicSlice>();
}

Point update_position(const Node& update, const Point& at, Sources& sources) {
  return at + dynamic_start(update, update.operands[1].dims(), sources);
}

Source scatter_position(const Node& scatter, const Point& at, Sources& sources) {
  return indexed(scatter.as<op::Scatter>()->indexing, scatter.operands[0], scatter.operands[scatter.types.size()],
                 scatter_window(scatter), at, sources);
}

Point reduction_input(const Node& reduce, const Point& kept, const Point& reduced) {
  const Dims& dims = reduce.as<op::Reduce>()->dims;
  const int rank = reduce.operands[0].rank();
  return place(place(Point(rank), other_dims(rank, dims), kept), dims, reduced);
}

Dims reduced_extents(const Node& reduce) {
  return treadle::pick(reduce.operands[0].dims(), reduce.as<op::Reduce>()->dims);
}

}  // namespace treadle
