// The ops on sliding windows, in terms of op::Windows, which only says where each element of each window comes from.
#include "graph/formula.h"
#include "rewrite/expansions.h"

namespace treadle {
namespace {

using formula::Array;

// `window` covers the dims `along`.
Value padded_for(Builder& builder, Value array, Value fill, const op::WindowShape& window,
                 std::span<const int64_t> along) {
  Dims low(array.rank()), high(array.rank()), interior(array.rank());
  for (size_t i = 0; i < along.size(); ++i) {
    low[along[i]] = window.low[i];
    high[along[i]] = window.high[i];
    interior[along[i]] = window.base_dilation[i] - 1;
  }
  return builder.pad(array, fill, low, high, interior);
}

// (leading dims..., window positions..., positions in a window...), where `window` covers the last dims of `padded`.
Value windows_of(Builder& builder, Value padded, const op::WindowShape& window) {
  const Dims ones(padded.rank() - window.size.size(), 1);
  const Value windows = builder.add(
      op::Windows{joined(ones, window.size), joined(ones, window.stride), joined(ones, window.dilation)}, {padded});
  return builder.reshape(windows, joined(std::span(windows.dims()).first(padded.rank()), window.size));
}

// `operands` are arrays and then their initial values, which also fill the padding.
Values reduce_windows(Builder& builder, Values operands, const op::WindowShape& window, const Region& reducer) {
  const size_t count = operands.size() / 2;
  const int rank = operands[0].rank();
  for (size_t i = 0; i < count; ++i)
    operands[i] =
        windows_of(builder, padded_for(builder, operands[i], operands[count + i], window, sequence(rank)), window);
  return builder.add(op::Reduce{sequence(rank, int64_t{2} * rank)}, std::move(operands), {reducer});
}

// The op whose windows run from one end of a dim to each position along it, if `window` is that.
std::optional<op::Cumulative> as_cumulative(const op::WindowShape& window, const Dims& dims) {
  std::optional<op::Cumulative> found;
  for (int64_t d = 0; d < std::ssize(dims); ++d) {
    const auto [least, most] = std::minmax(window.low[d], window.high[d]);
    if (window.stride[d] != 1 || window.base_dilation[d] != 1 || least != 0 || most != window.size[d] - 1) return {};
    if (window.size[d] == 1) continue;
    if (found || window.dilation[d] != 1 || window.size[d] < dims[d]) return {};
    found = op::Cumulative{d, window.low[d] == 0};
  }
  return found;
}

// On (value, position) pairs, where position -1 is padding. Asking `keeps_first` about the pairs in the order of their
// positions makes the choice independent of the order in which a reduction meets them.
Region choice_region(const Location& location, const Graph& keeps_first, ElementType position_type) {
  const TensorType value = keeps_first.parameters()[0].type();
  const TensorType position{position_type, {}};
  return make_region(
      location, std::array{value, position, value, position}, [&](Builder& builder, const Values& pairs) {
        const Array a(builder, pairs[0]), a_at(builder, pairs[1]), b(builder, pairs[2]), b_at(builder, pairs[3]);
        const Array in_order = a_at < b_at;
        const Value first_wins = builder.inline_graph(keeps_first, {select(in_order, a, b), select(in_order, b, a)})[0];
        const Array a_wins = (b_at < 0) | ((a_at >= 0) & equal(in_order, a.with(first_wins)));
        return Values{select(a_wins, a, b), select(a_wins, a_at, b_at)};
      });
}

// Where there is no window, padding might cut off more than there is.
Values empty_results(const Expansion& node) {
  Values results;
  for (const TensorType& type : node.types) results.push_back(node.builder.splat(type, 0));
  return results;
}

}  // namespace

Values expand(const op::ReduceWindow& reduce_window, const Expansion& node) {
  if (node.types[0].size() == 0) return empty_results(node);
  if (const auto cumulative = as_cumulative(reduce_window.window, node.operands[0].dims()))
    return node.builder.add(*cumulative, node.operands, node.regions);
  return reduce_windows(node.builder, node.operands, reduce_window.window, node.regions[0]);
}

Values expand(const op::SelectAndScatter& select_and_scatter, const Expansion& node) {
  Builder& builder = node.builder;
  const Value array = node.operands[0];
  const Value source = node.operands[1];
  const Value initial = node.operands[2];
  const int64_t size = array.type().size();
  if (size == 0 || source.type().size() == 0) return {builder.broadcast(initial, array.dims())};

  const ElementType position = size <= std::numeric_limits<int32_t>::max() ? ElementType::S32 : ElementType::S64;
  const Value positions = builder.reshape(builder.iota({position, {size}}, 0), array.dims());
  const Value chosen =
      reduce_windows(builder, {array, positions, initial, builder.integer(position, -1)}, select_and_scatter.window,
                     choice_region(builder.location(), *node.regions[0], position))[1];
  const op::IndexingDims by_position{.collapsed_dims = {0}, .index_map = {0}, .index_vector_dim = chosen.rank()};
  const Value flat = builder.add(op::Scatter{by_position, false, false},
                                 {builder.broadcast(initial, {size}), chosen, source}, {node.regions[1]})[0];
  return {builder.reshape(flat, array.dims())};
}

// A product, per group, of a matrix with a row for each window and one with a column for each output feature.
Values expand(const op::Convolution& convolution, const Expansion& node) {
  if (node.types[0].size() == 0) return empty_results(node);
  Builder& builder = node.builder;
  const int64_t spatial = std::ssize(convolution.window.size);
  const int64_t groups = convolution.feature_groups * convolution.batch_groups;
  // The input is padded in the layout that it has, as the product reads any.
  const Value padded = padded_for(builder, node.operands[0], builder.scalar(node.operands[0].element(), 0),
                                  convolution.window, std::span(convolution.input_order).subspan(2));
  // (group, batch, input feature, position..., tap...) and (group, output feature, input feature, tap...).
  const Value input = builder.stack_blocks(builder.transpose(padded, convolution.input_order),
                                           convolution.batch_groups > 1 ? 0 : 1, groups);
  const Value windows = windows_of(builder, input, convolution.window);
  const Value kernel = builder.stack_blocks(builder.transpose(node.operands[1], convolution.kernel_order), 0, groups);

  const op::Dot dot{{0},
                    {0},
                    joined(sequence(3 + spatial, 3 + 2 * spatial), Dims{2}),
                    joined(sequence(3, 3 + spatial), Dims{2}),
                    convolution.result};
  // From (group, batch, position..., output feature) to (batch, group and output feature, position...).
  const Value sums =
      builder.transpose(builder.add(dot, {windows, kernel}), joined(Dims{1, 0, 2 + spatial}, sequence(2, 2 + spatial)));
  const Value merged = builder.reshape(sums, pick(node.types[0].dims, convolution.result_order));
  return {builder.transpose(merged, inverse_permutation(convolution.result_order))};
}

}  // namespace treadle
