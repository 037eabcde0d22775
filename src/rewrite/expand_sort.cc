// A sort by keys goes to the runtime's radix sort, or if it is short becomes a network of exchanges, which fuses and
// runs across vector lanes. Any other comparator is inlined into a merge sort.
#include "graph/formula.h"
#include "rewrite/expansions.h"
#include "rewrite/partial_sorts.h"
#include "rewrite/sort_keys.h"

namespace treadle {
namespace {

using formula::Array;
using enum ElementType;

// Whether each element is its own position along `dim`.
bool counts_positions(Value value, int64_t dim) {
  if (const auto* broadcast = value->as<op::Broadcast>())
    return broadcast->mapping == Dims{dim} && counts_positions(value->operands[0], 0);
  const auto* iota = value->as<op::Iota>();
  return iota && iota->dim == dim && is(value.element(), kInteger) && bit_width(value.element()) >= 8;
}

Values sort_by_keys(Builder& builder, const Values& arrays, const std::vector<bool>& is_position, const Graph& keys) {
  Values operands = builder.map(keys, arrays);
  const int64_t key_count = std::ssize(operands);
  Dims order = sequence(std::ssize(arrays));
  std::ranges::stable_partition(order, [&](int64_t i) { return !is_position[i]; });
  std::vector<TensorType> types;
  for (const int64_t i : order) {
    types.push_back(arrays[i].type());
    if (!is_position[i]) operands.push_back(arrays[i]);
  }
  const Values results = builder.add(sort_call(key_count, 0, types_of(operands), types), operands, {});
  Values sorted(arrays.size());
  for (size_t i = 0; i < results.size(); ++i) sorted[order[i]] = results[i];
  return sorted;
}

// The keys and then the arrays, at one position along the sorted dim.
using Element = std::vector<Array>;

// How many pairs of selects a network may have.
constexpr int64_t kMostExchanges = 140;

void put_in_order(Element& first, Element& second, size_t keys) {
  Array swaps = second[keys - 1] < first[keys - 1];
  for (size_t k = keys - 1; k-- > 0;) swaps = (second[k] < first[k]) | (equal(second[k], first[k]) & swaps);
  for (size_t i = 0; i < first.size(); ++i) {
    const Array earlier = select(swaps, second[i], first[i]);
    second[i] = select(swaps, first[i], second[i]);
    first[i] = earlier;
  }
}

// Exchanges only neighbours, which keeps it stable.
Values sort_by_network(Builder& builder, const Values& arrays, int64_t dim, const Graph& keys) {
  const int64_t length = arrays[0].dims()[dim];
  std::vector<Element> elements(length);
  for (int64_t i = 0; i < length; ++i) {
    Values slices;
    for (const Value array : arrays) slices.push_back(builder.slice_along(array, dim, i, i + 1));
    for (const Values& values : {builder.map(keys, slices), slices})
      for (const Value value : values) elements[i].emplace_back(builder, value);
  }
  const size_t key_count = keys.results().size();
  for (int64_t round = 0; round < length; ++round)
    for (int64_t i = round % 2; i + 1 < length; i += 2) put_in_order(elements[i], elements[i + 1], key_count);

  Values sorted;
  for (size_t a = 0; a < arrays.size(); ++a) {
    Values pieces;
    for (const Element& element : elements) pieces.push_back(element[key_count + a]);
    sorted.push_back(builder.concatenate(pieces, dim));
  }
  return sorted;
}

// A lone short row is quicker to compile as a call.
bool suits_network(const Values& arrays, int64_t length, const Graph& keys) {
  constexpr int64_t kLeastRows = 1024, kAlwaysUpTo = 4;
  return length <= kMostExchanges &&
         length * (length - 1) / 2 * (std::ssize(arrays) + std::ssize(keys.results())) <= kMostExchanges &&
         (length <= kAlwaysUpTo || arrays[0].type().size() / length >= kLeastRows);
}

Array element_at(Value array, Array position) {
  Builder& builder = *position.builder;
  return position.with(builder.reshape(builder.dynamic_slice(array, {position}, {1}), {}));
}

// Sorts the positions of flat arrays, in rows of `length`.
struct MergeSort {
  const Graph& comparator;
  int64_t length, size;

  Value sorted_positions(Builder& builder, const Values& arrays) const {
    const Values start = {builder.integer(S64, 1), builder.iota({S64, {size}}, 0)};
    return loop_below(builder, length, start, arrays, [&](Builder& inner, const Values& arguments) {
      return Values{Array(inner, arguments[0]) * 2, merge_runs(inner, arguments)};
    })[1];
  }

  // `invariants` are the length of the sorted runs, the positions, and the arrays. Places one position a step.
  Value merge_runs(Builder& builder, const Values& invariants) const {
    const Value zero = builder.integer(S64, 0);
    const Values start = {zero, zero, zero, builder.splat({S64, {size}}, 0)};
    return loop_below(builder, size, start, invariants, [&](Builder& inner, const Values& arguments) {
      const Array step(inner, arguments[0]);
      const Array run(inner, arguments[4]);
      const Array column = call(ScalarOp::Remainder, step, length);
      const Array first = step - call(ScalarOp::Remainder, column, run * 2);
      const Array row_end = step - column + length;
      const Array middle = call(ScalarOp::Minimum, first + run, row_end);
      const Array end = call(ScalarOp::Minimum, middle + run, row_end);
      const Array left = select(equal(step, first), first, step.with(arguments[1]));
      const Array right = select(equal(step, first), middle, step.with(arguments[2]));

      const Array left_position = element_at(arguments[5], left);
      const Array right_position = element_at(arguments[5], right);
      const Array right_is_less = precedes(std::span(arguments).subspan(6), right_position, left_position);
      const Array takes_right = (right < end) & ((left >= middle) | right_is_less);
      const Value taken = inner.reshape(select(takes_right, right_position, left_position), {1});
      return Values{step + 1, left + (~takes_right).as(S64), right + takes_right.as(S64),
                    inner.dynamic_update_slice(arguments[3], taken, {step})};
    })[3];
  }

  Array precedes(std::span<const Value> arrays, Array a, Array b) const {
    Values pairs;
    for (const Value array : arrays) pairs.insert(pairs.end(), {element_at(array, a), element_at(array, b)});
    return a.with(a.builder->inline_graph(comparator, pairs)[0]);
  }
};

Values sort_by_comparator(Builder& builder, Values arrays, const Graph& comparator) {
  const Dims dims = arrays[0].dims();
  const int64_t size = product(dims);
  for (Value& array : arrays) array = builder.reshape(array, {size});
  const Value positions = MergeSort{comparator, dims.back(), size}.sorted_positions(builder, arrays);
  const op::Gather gather{{.collapsed_dims = {0}, .index_map = {0}, .index_vector_dim = 1}, {1}};
  for (Value& array : arrays) array = builder.reshape(builder.add(gather, {array, positions}), dims);
  return arrays;
}

}  // namespace

Values expand(const op::Sort& sort, const Expansion& node) {
  const TensorType& type = node.types[0];
  if (type.size() == 0 || type.dims[sort.dim] == 1) return node.operands;

  Builder& builder = node.builder;
  const Graph& comparator = *node.regions[0];
  const Region keys = sort_keys(comparator, builder.location());
  if (keys && keys->results().empty()) return node.operands;
  if (keys && suits_network(node.operands, type.dims[sort.dim], *keys))
    return sort_by_network(builder, node.operands, sort.dim, *keys);

  const std::array sorted_dim = {sort.dim};
  const Dims order = joined(other_dims(type.rank(), sorted_dim), sorted_dim);
  Values arrays = node.operands;
  std::vector<bool> is_position;
  for (Value& array : arrays) {
    is_position.push_back(counts_positions(array, sort.dim));
    array = builder.transpose(array, order);
  }
  arrays = keys ? sort_by_keys(builder, arrays, is_position, *keys) : sort_by_comparator(builder, arrays, comparator);
  for (Value& array : arrays) array = builder.transpose(array, inverse_permutation(order));
  return arrays;
}

}  // namespace treadle
