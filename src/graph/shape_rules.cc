#include "graph/shape_rules.h"

#include <algorithm>

namespace treadle {
namespace {

using Types = std::vector<TensorType>;
using enum ElementType;

// Of an array, and of a stride, padding or dilation. It leaves room for sums of them, and for sizes in bytes.
constexpr int kSizeBits = 56;
constexpr int64_t kLargestSize = int64_t{1} << kSizeBits;

// A brace-enclosed list would copy the type.
Types single(TensorType type) {
  Types types;
  types.push_back(std::move(type));
  return types;
}

Types scalars_of(std::span<const Value> values) {
  Types types;
  for (const Value value : values) types.push_back({value.element(), {}});
  return types;
}

Types twice(const Types& types) {
  Types both = types;
  both.insert(both.end(), types.begin(), types.end());
  return both;
}

// The checks that the rules share. Every message starts with the op's name.
class Checks {
 public:
  explicit Checks(const Node& node) : node_(node), operands_(node.operands) {}

  void valid_type(const TensorType& type) const {
    require(std::ranges::all_of(type.dims, [](int64_t dim) { return dim >= 0; }), "has a negative size in {}", type);
    int64_t size = 1;
    for (const int64_t dim : type.dims)
      if (__builtin_mul_overflow(size, std::max<int64_t>(dim, 1), &size) || size > kLargestSize)
        throw ResourceExhausted(node_.location, "{} makes {}; the limit is 2^{} elements", name_of(node_.operation),
                                type, kSizeBits);
  }

 protected:
  template <typename... Args>
  void require(bool holds, fmt::format_string<const Args&...> format, const Args&... args) const {
    if (!holds) fail(format, fmt::make_format_args(args...));
  }

  [[noreturn]] void fail(fmt::string_view format, fmt::format_args args) const {
    throw InvalidInput(node_.location, "{} {}", name_of(node_.operation), fmt::vformat(format, args));
  }

  const TensorType& operand(size_t position) const {
    require(position < operands_.size(), "needs at least {} operands, but has {}", position + 1, operands_.size());
    return operands_[position].type();
  }

  void arity(size_t operands, size_t regions = 0) const {
    require(operands_.size() == operands, "takes {} operands, but has {}", operands, operands_.size());
    require(node_.regions.size() == regions, "takes {} regions, but has {}", regions, node_.regions.size());
  }

  const TensorType& only_operand() const {
    arity(1);
    return operand(0);
  }

  void of_class(const TensorType& type, int classes) const {
    require(is(type.element, classes), "does not accept {}", type);
  }

  void has_type(std::string_view what, const TensorType& type, const TensorType& expected) const {
    require(type == expected, "needs {} of type {}, not {}", what, expected, type);
  }

  void same_dims(std::span<const Value> values) const {
    for (const Value value : values)
      require(value.dims() == values[0].dims(), "has operands {} and {}; sizes must match", values[0].type(),
              value.type());
  }

  void one_per_dim(std::string_view what, const Dims& values, int64_t rank, int64_t least = INT64_MIN) const {
    require(std::ssize(values) == rank, "has {} {}, but needs {} of them", what, values, rank);
    for (const int64_t value : values) {
      require(value >= least, "has {} {}; each must be {} or more", what, values, least);
      require(value >= -kLargestSize && value <= kLargestSize, "has {} {}; the limit is 2^{}", what, values, kSizeBits);
    }
  }

  void is_dim(int64_t dim, const TensorType& type) const {
    require(dim >= 0 && dim < type.rank(), "names dim {}, which {} does not have", dim, type);
  }

  void distinct_dims(std::string_view what, const Dims& dims, int64_t rank) const {
    for (const int64_t dim : dims)
      require(dim >= 0 && dim < rank && std::ranges::count(dims, dim) == 1,
              "has {} {}; they must be distinct dims of an array of rank {}", what, dims, rank);
  }

  void permutation(std::string_view what, const Dims& dims, int64_t rank) const {
    one_per_dim(what, dims, rank);
    distinct_dims(what, dims, rank);
  }

  void fits_inside(std::string_view what, const Dims& size, const TensorType& type) const {
    one_per_dim(what, size, type.rank(), 0);
    require(std::ranges::equal(size, type.dims, std::less_equal()), "has {} {}, which exceed {}", what, size, type);
  }

  void start_indices(size_t first) const {
    arity(first + operand(0).rank());
    for (const Value start : operands_.subspan(first))
      require(start.rank() == 0 && is(start.element(), kInteger), "needs integer scalars as start indices, not {}",
              start.type());
  }

  void signature(size_t region, const Types& parameters, const Types& results) const {
    const Graph& graph = *node_.regions[region];
    if (std::ranges::equal(graph.parameters(), parameters, {}, &Value::type) &&
        std::ranges::equal(graph.results(), results, {}, &Value::type))
      return;
    const auto list = [](const Types& types) { return fmt::format("({})", fmt::join(types, ", ")); };
    require(false, "needs a region of type {} -> {}, not {} -> {}", list(parameters), list(results),
            list(types_of(graph.parameters())), list(types_of(graph.results())));
  }

  // Sizes are computed in 128 bits, where no one product or sum can overflow.
  int64_t narrowed(__int128 size) const {
    require(size >= -kLargestSize && size <= kLargestSize, "has a size beyond the limit of 2^{}", kSizeBits);
    return static_cast<int64_t>(size);
  }

  int64_t dilated(int64_t size, __int128 dilation) const { return size == 0 ? 0 : narrowed((size - 1) * dilation + 1); }

  int64_t window_count(int64_t extent, int64_t size, int64_t stride, int64_t dilation) const {
    const int64_t span = dilated(size, dilation);
    return extent <= 0 || span > extent ? 0 : narrowed(__int128{(extent - span) / stride} + 1);
  }

  Dims windowed(const Dims& dims, const op::WindowShape& window, int64_t least_size = 1) const {
    const int64_t rank = std::ssize(dims);
    one_per_dim("window sizes", window.size, rank, least_size);
    one_per_dim("window strides", window.stride, rank, 1);
    one_per_dim("low paddings", window.low, rank);
    one_per_dim("high paddings", window.high, rank);
    one_per_dim("base dilations", window.base_dilation, rank, 1);
    one_per_dim("window dilations", window.dilation, rank, 1);
    Dims counts;
    for (int64_t d = 0; d < rank; ++d) {
      const __int128 padded = __int128{dilated(dims[d], window.base_dilation[d])} + window.low[d] + window.high[d];
      counts.push_back(window_count(narrowed(padded), window.size[d], window.stride[d], window.dilation[d]));
    }
    return counts;
  }

  // Checks N arrays, N initial values and their region, and gives the arrays' types with other dims.
  Types reduction(const Dims& dims) const {
    const size_t count = operands_.size() / 2;
    arity(2 * count, 1);
    same_dims(operands_.first(count));
    const Types scalars = scalars_of(operands_.first(count));
    Types results;
    for (size_t i = 0; i < count; ++i) {
      has_type("an initial value", operand(count + i), scalars[i]);
      results.push_back({scalars[i].element, dims});
    }
    signature(0, twice(scalars), scalars);
    return results;
  }

  // The dims of what a gather takes from `array`, or a scatter puts there; those of the window are left at -1.
  Dims indexed_dims(const op::IndexingDims& indexing, const TensorType& array, const TensorType& indices) const {
    const int64_t vector_dim = indexing.index_vector_dim;
    require(is(indices.element, kInteger), "needs integer indices, not {}", indices);
    require(vector_dim >= 0 && vector_dim <= indices.rank(), "has index_vector_dim {} for {}", vector_dim, indices);
    one_per_dim("indexed dims", indexing.index_map, vector_dim < indices.rank() ? indices.dims[vector_dim] : 1);
    distinct_dims("indexed and batching dims", joined(indexing.index_map, indexing.array_batch_dims), array.rank());
    const Dims dropped = joined(indexing.collapsed_dims, indexing.array_batch_dims);
    distinct_dims("collapsed and batching dims", dropped, array.rank());
    distinct_dims("index batching dims", indexing.index_batch_dims, indices.rank());
    require(std::ranges::count(indexing.index_batch_dims, vector_dim) == 0, "batches over its index_vector_dim");
    require(pick(array.dims, indexing.array_batch_dims) == pick(indices.dims, indexing.index_batch_dims),
            "pairs dims {} of {} with dims {} of {}; sizes must match", indexing.array_batch_dims, array,
            indexing.index_batch_dims, indices);

    Dims dims = pick(indices.dims, other_dims(indices.rank(), std::array{vector_dim}));
    one_per_dim("window dims", indexing.window_dims, array.rank() - std::ssize(dropped));
    distinct_dims("window dims", indexing.window_dims, std::ssize(dims) + std::ssize(indexing.window_dims));
    require(std::ranges::is_sorted(indexing.window_dims), "has unsorted window dims {}", indexing.window_dims);
    for (const int64_t dim : indexing.window_dims) dims.insert(dims.begin() + dim, -1);
    return dims;
  }

  void square_matrices(const TensorType& type) const {
    of_class(type, kInexact);
    require(type.rank() >= 2 && type.dims.end()[-1] == type.dims.end()[-2], "needs square matrices, not {}", type);
  }

  const Node& node_;
  std::span<const Value> operands_;
};

class Rules : public Checks {
 public:
  using Checks::Checks;

  Types operator()(const op::Parameter& op) const { return single(op.type); }

  Types operator()(const op::Constant& op) const {
    arity(0);
    return single(op.value.type());
  }

  Types operator()(const op::Iota& op) const {
    arity(0);
    of_class(op.type, kAnyValue);
    is_dim(op.dim, op.type);
    return single(op.type);
  }

  Types operator()(const op::Elementwise& op) const {
    const ScalarOpInfo& function = info(op.function);
    arity(function.arity);
    same_dims(operands_);
    const bool selects = op.function == ScalarOp::Select;
    const TensorType& last = operands_.back().type();
    if (selects) require(operand(0).element == Bool, "needs a predicate of pred, not {}", operand(0));
    for (const Value value : operands_.subspan(selects ? 1 : 0))
      require(value.element() == last.element, "has operands {} and {}; types must match", value.type(), last);
    of_class(last, function.accepts);
    if (op.function == ScalarOp::Complex)
      require(is_native_float(last.element), "needs parts of f32 or f64, not {}", last);
    if (op.function == ScalarOp::Bitcast)
      require(bit_width(op.result) == bit_width(last.element), "changes the width from {} to {}", last, op.result);
    require(function.result == ResultRule::Given ? is(op.result, kAnyValue)
                                                 : op.result == result_element(op.function, last.element),
            "of {} cannot give {}", last, op.result);
    return single(last.with(op.result));
  }

  Types operator()(const op::Broadcast& op) const {
    const TensorType& input = only_operand();
    TensorType result{input.element, op.dims};
    one_per_dim("result dims", op.mapping, input.rank());
    distinct_dims("result dims", op.mapping, result.rank());
    for (int d = 0; d < input.rank(); ++d)
      require(input.dims[d] == 1 || input.dims[d] == op.dims[op.mapping[d]],
              "maps dim {} of {} to dim {} of {}; sizes must match", d, input, op.mapping[d], result);
    return single(std::move(result));
  }

  Types operator()(const op::Reshape& op) const {
    const TensorType& input = only_operand();
    TensorType result{input.element, op.dims};
    valid_type(result);
    require(input.size() == result.size(), "of {} to {} changes the number of elements", input, result);
    return single(std::move(result));
  }

  Types operator()(const op::Transpose& op) const {
    const TensorType& input = only_operand();
    permutation("dims", op.permutation, input.rank());
    return single({input.element, pick(input.dims, op.permutation)});
  }

  Types operator()(const op::Slice& op) const {
    TensorType type = only_operand();
    one_per_dim("starts", op.start, type.rank(), 0);
    one_per_dim("strides", op.stride, type.rank(), 1);
    fits_inside("limits", op.limit, type);
    require(std::ranges::equal(op.start, op.limit, std::less_equal()), "starts at {}, past {}", op.start, op.limit);
    for (int d = 0; d < type.rank(); ++d) type.dims[d] = ceil_div(op.limit[d] - op.start[d], op.stride[d]);
    return single(std::move(type));
  }

  Types operator()(const op::Reverse& op) const {
    distinct_dims("dims", op.dims, only_operand().rank());
    return single(operand(0));
  }

  Types operator()(const op::Pad& op) const {
    arity(2);
    TensorType type = operand(0);
    has_type("a fill", operand(1), {type.element, {}});
    one_per_dim("low paddings", op.low, type.rank());
    one_per_dim("high paddings", op.high, type.rank());
    one_per_dim("interior paddings", op.interior, type.rank(), 0);
    for (int d = 0; d < type.rank(); ++d) {
      const int64_t step = narrowed(__int128{op.interior[d]} + 1);
      type.dims[d] = narrowed(__int128{dilated(type.dims[d], step)} + op.low[d] + op.high[d]);
    }
    return single(std::move(type));
  }

  Types operator()(const op::Concatenate& op) const {
    TensorType type = operand(0);
    is_dim(op.dim, type);
    __int128 total = 0;
    for (const Value piece : operands_) {
      if (piece.rank() == type.rank()) type.dims[op.dim] = piece.dims()[op.dim];
      require(piece.type() == type, "joins {} and {}, which may differ only in dim {}", operand(0), piece.type(),
              op.dim);
      total += type.dims[op.dim];
    }
    type.dims[op.dim] = narrowed(total);
    return single(std::move(type));
  }

  Types operator()(const op::Shift& op) const {
    TensorType type = only_operand();
    is_dim(op.dim, type);
    require(type.dims[op.dim] > 0, "reads from the empty dim {} of {}", op.dim, type);
    narrowed(__int128{op.offset} + op.size);
    type.dims[op.dim] = op.size;
    return single(std::move(type));
  }

  Types operator()(const op::Windows& op) const {
    const TensorType& input = only_operand();
    const Dims zeros(input.rank(), 0);
    const op::WindowShape window{op.size, op.stride, zeros, zeros, Dims(input.rank(), 1), op.dilation};
    return single({input.element, joined(windowed(input.dims, window, 0), op.size)});
  }

  Types operator()(const op::DynamicSlice& op) const {
    start_indices(1);
    fits_inside("sizes", op.size, operand(0));
    return single({operand(0).element, op.size});
  }

  Types operator()(const op::Gather& op) const {
    arity(2);
    const TensorType& array = operand(0);
    const op::IndexingDims& indexing = op.indexing;
    Dims dims = indexed_dims(indexing, array, operand(1));
    fits_inside("slice sizes", op.slice_size, array);
    for (const int64_t dim : joined(indexing.collapsed_dims, indexing.array_batch_dims))
      require(op.slice_size[dim] <= 1, "drops dim {} of slices of size {}", dim, op.slice_size);
    const Dims kept = other_dims(array.rank(), indexing.collapsed_dims, indexing.array_batch_dims);
    for (size_t i = 0; i < kept.size(); ++i) dims[indexing.window_dims[i]] = op.slice_size[kept[i]];
    require(array.size() > 0 || product(dims) == 0, "takes elements from the empty {}", array);
    return single({array.element, std::move(dims)});
  }

  Types operator()(const op::DynamicUpdateSlice&) const {
    start_indices(2);
    require(operand(0).element == operand(1).element, "puts {} into {}; types must match", operand(1), operand(0));
    fits_inside("update sizes", operand(1).dims, operand(0));
    return single(operand(0));
  }

  Types operator()(const op::Scatter& op) const {
    const size_t count = std::max<size_t>(operands_.size() - !operands_.empty(), 2) / 2;
    const bool is_checked = op.sorted_indices && operands_.size() == 2 * count + 2;
    const size_t first_update = count + (is_checked ? 2 : 1);
    arity(first_update + count, 1);
    if (is_checked) has_type("check of the order", operand(count + 1), {ElementType::Bool, {}});
    same_dims(operands_.first(count));
    const TensorType& array = operand(0);
    const TensorType& update = operand(first_update);
    const op::IndexingDims& indexing = op.indexing;
    Dims dims = indexed_dims(indexing, array, operand(count));
    require(update.rank() == std::ssize(dims), "needs updates of rank {}, not {}", dims.size(), update);
    const Dims kept = other_dims(array.rank(), indexing.collapsed_dims, indexing.array_batch_dims);
    for (size_t i = 0; i < kept.size(); ++i) {
      const int64_t dim = indexing.window_dims[i];
      dims[dim] = update.dims[dim];
      require(dims[dim] <= array.dims[kept[i]], "has updates {} whose dim {} exceeds {}", update, dim, array);
    }
    for (size_t i = 0; i < count; ++i) has_type("updates", operand(first_update + i), {operand(i).element, dims});
    const Types scalars = scalars_of(operands_.first(count));
    signature(0, twice(scalars), scalars);
    return types_of(operands_.first(count));
  }

  Types operator()(const op::Reduce& op) const {
    const TensorType& input = operand(0);
    distinct_dims("dims", op.dims, input.rank());
    return reduction(pick(input.dims, other_dims(input.rank(), op.dims)));
  }

  Types operator()(const op::ReduceWindow& op) const { return reduction(windowed(operand(0).dims, op.window)); }

  Types operator()(const op::Cumulative& op) const {
    is_dim(op.dim, operand(0));
    return reduction(operand(0).dims);
  }

  Types operator()(const op::SelectAndScatter& op) const {
    arity(3, 2);
    const TensorType scalar{operand(0).element, {}};
    has_type("a source", operand(1), {scalar.element, windowed(operand(0).dims, op.window)});
    has_type("an initial value", operand(2), scalar);
    signature(0, {scalar, scalar}, {{Bool, {}}});
    signature(1, {scalar, scalar}, {scalar});
    return single(operand(0));
  }

  Types operator()(const op::Dot& op) const {
    arity(operands_.size() == 4 ? 4 : 2);
    const TensorType& lhs = operand(0);
    const TensorType& rhs = operand(1);
    const Dims left = joined(op.lhs_batch, op.lhs_contracting);
    const Dims right = joined(op.rhs_batch, op.rhs_contracting);
    one_per_dim("right batch dims", op.rhs_batch, std::ssize(op.lhs_batch));
    one_per_dim("right contracting dims", op.rhs_contracting, std::ssize(op.lhs_contracting));
    distinct_dims("left batch and contracting dims", left, lhs.rank());
    distinct_dims("right batch and contracting dims", right, rhs.rank());
    for (size_t i = 0; i < left.size(); ++i)
      require(lhs.dims[left[i]] == rhs.dims[right[i]], "pairs dim {} of {} with dim {} of {}; sizes must match",
              left[i], lhs, right[i], rhs);
    const Dims rows = pick(lhs.dims, joined(op.lhs_batch, other_dims(lhs.rank(), left)));
    for (size_t i = 2; i < operands_.size(); ++i)
      require(operand(i) == TensorType{ElementType::S32, rows}, "needs a column for each row, not {}", operand(i));
    return contraction({op.result, joined(rows, pick(rhs.dims, other_dims(rhs.rank(), right)))});
  }

  Types operator()(const op::Convolution& op) const {
    arity(2);
    const int rank = operand(0).rank();
    require(rank >= 2 && operand(1).rank() == rank, "needs one rank of 2 or more, not {} and {}", operand(0),
            operand(1));
    permutation("input dims", op.input_order, rank);
    permutation("kernel dims", op.kernel_order, rank);
    permutation("result dims", op.result_order, rank);
    const Dims input = pick(operand(0).dims, op.input_order);
    const Dims kernel = pick(operand(1).dims, op.kernel_order);
    const int64_t features = op.feature_groups;
    const int64_t batches = op.batch_groups;
    require(std::min(features, batches) == 1, "has {} feature groups and {} batch groups", features, batches);
    require(input[1] % features == 0 && input[1] / features == kernel[1],
            "has {} input features in {} groups, but its kernel {} takes {}", input[1], features, operand(1),
            kernel[1]);
    require(input[0] % batches == 0, "cannot split a batch of {} into {} groups", input[0], batches);
    require(kernel[0] % (features * batches) == 0, "cannot split {} output features into {} groups", kernel[0],
            features * batches);
    require(std::ranges::equal(op.window.size, std::span(kernel).subspan(2)), "has a window of {} for the kernel {}",
            op.window.size, operand(1));
    const Dims spatial = windowed(Dims(input.begin() + 2, input.end()), op.window, 0);
    const Dims dims = joined(std::array{input[0] / batches, kernel[0]}, spatial);
    return contraction({op.result, pick(dims, inverse_permutation(op.result_order))});
  }

  Types operator()(const op::Sort& op) const {
    is_dim(op.dim, operand(0));
    arity(operands_.size(), 1);
    same_dims(operands_);
    Types pairs;
    for (const TensorType& scalar : scalars_of(operands_)) pairs.insert(pairs.end(), 2, scalar);
    signature(0, pairs, {{Bool, {}}});
    return types_of(operands_);
  }

  Types operator()(const op::Fft& op) const {
    const TensorType& input = only_operand();
    const int64_t count = std::ssize(op.length);
    require(count >= 1 && count <= std::min(3, input.rank()), "of {} cannot have lengths {}", input, op.length);
    one_per_dim("lengths", op.length, count, 0);
    const bool from_real = op.real && !op.inverse;
    const bool to_real = op.real && op.inverse;
    const ElementType part = real_type(input.element);
    require(is_native_float(part) && from_real == (part == input.element), "does not accept {}", input);
    const Dims whole = joined(std::span(input.dims).first(input.rank() - count), op.length);
    Dims half = whole;
    if (half.back() > 0) half.back() = half.back() / 2 + 1;
    has_type("an operand", input, {input.element, to_real ? half : whole});
    return single({to_real ? part : complex_type(part), from_real ? half : whole});
  }

  Types operator()(const op::Cholesky&) const {
    square_matrices(only_operand());
    return single(operand(0));
  }

  Types operator()(const op::TriangularSolve& op) const {
    arity(2);
    square_matrices(operand(0));
    TensorType expected = operand(0);
    const int free_dim = expected.rank() - (op.left_side ? 1 : 2);
    if (operand(1).rank() == expected.rank()) expected.dims[free_dim] = operand(1).dims[free_dim];
    has_type("a right-hand side", operand(1), expected);
    return single(std::move(expected));
  }

  Types operator()(const op::RandomBits& op) const {
    const TensorType& state = only_operand();
    require(state.element == U64 && (state.dims == Dims{2} || state.dims == Dims{3}),
            "needs a state of u64[2] or u64[3], not {}", state);
    require(is(op.type.element, kInteger | kFloat), "cannot make {}", op.type);
    return {state, op.type};
  }

  Types operator()(const op::While&) const {
    arity(operands_.size(), 2);
    const Types all = types_of(operands_);
    Types state = types_of(operands_.first(std::min(all.size(), node_.regions[1]->results().size())));
    signature(0, all, {{Bool, {}}});
    signature(1, all, state);
    return state;
  }

  Types operator()(const op::Case&) const {
    has_type("a choice", operand(0), {S32, {}});
    require(!node_.regions.empty(), "has no branch");
    const Types arguments = types_of(operands_.subspan(1));
    Types results = types_of(node_.regions[0]->results());
    for (size_t branch = 0; branch < node_.regions.size(); ++branch) signature(branch, arguments, results);
    return results;
  }

  Types operator()(const op::Barrier&) const { return types_of(operands_); }

  Types operator()(const op::CustomCall& op) const {
    arity(op.declared_operands.size());
    require(op.declared_results.size() == op.results.size(), "{} declares {} of its {} results", op.target,
            op.declared_results.size(), op.results.size());
    one_per_dim("result aliases", op.result_aliases, std::ssize(op.results), -1);
    for (size_t i = 0; i < operands_.size(); ++i) same_bytes(operand(i), op.declared_operands[i]);
    for (size_t i = 0; i < op.results.size(); ++i) {
      same_bytes(op.results[i], op.declared_results[i]);
      const int64_t alias = op.result_aliases[i];
      if (alias < 0) continue;
      require(std::ranges::count(op.result_aliases, alias) == 1, "{} aliases operand {} twice", op.target, alias);
      same_bytes(operand(alias), op.results[i]);
    }
    return op.results;
  }

  Types operator()(const op::DeviceNumber& op) const {
    arity(0);
    require(op.count >= 1 && op.count <= INT32_MAX, "cannot count {} devices", op.count);
    return single({S32, {}});
  }

  Types operator()(const op::AllGather& op) const { return single(gathered(only_operand(), op.dim, op.groups)); }

  Types operator()(const op::AllReduce& op) const { return reduction_over(op.groups); }

  Types operator()(const op::ReduceScatter& op) const {
    Types types = reduction_over(op.groups);
    for (TensorType& type : types) type = scattered(type, op.dim, op.groups);
    return types;
  }

  Types operator()(const op::AllToAll& op) const {
    return single(gathered(scattered(only_operand(), op.split_dim, op.groups), op.concat_dim, op.groups));
  }

  Types operator()(const op::CollectiveBroadcast& op) const {
    group_size(op.groups);
    return single(only_operand());
  }

  Types operator()(const op::CollectivePermute& op) const {
    valid_axes(op.pairs.axes);
    one_per_dim("targets", op.pairs.targets, std::ssize(op.pairs.sources));
    distinct_devices("sources", op.pairs.sources);
    distinct_devices("targets", op.pairs.targets);
    return single(only_operand());
  }

  Types operator()(const op::ShardingConstraint& op) const {
    valid_sharding(op.sharding);
    distinct_dims("open dims", op.open_dims, operand(0).rank());
    return single(operand(0));
  }

  Types operator()(const op::ShardAlike&) const { return single(only_operand()); }

  Types operator()(const op::ToBlock& op) const {
    valid_sharding(op.sharding);
    TensorType type = operand(0);
    for (int d = 0; d < type.rank(); ++d) type = scattered(type, d, {op.sharding.axes_of(d), {}});
    return single(std::move(type));
  }

  Types operator()(const op::ToWhole& op) const {
    valid_sharding(op.sharding);
    TensorType type = operand(0);
    for (int d = 0; d < type.rank(); ++d) type = gathered(type, d, {op.sharding.axes_of(d), {}});
    return single(std::move(type));
  }

 private:
  void valid_sharding(const Sharding& sharding) const {
    const TensorType& type = only_operand();
    require(sharding.dims.empty() || std::ssize(sharding.dims) == type.rank(), "has a sharding of rank {} for {}",
            sharding.dims.size(), type);
    for (const DeviceAxes& axes : sharding.dims) valid_axes(axes);
  }

  void valid_axes(const DeviceAxes& axes) const {
    for (const DeviceAxis& axis : axes)
      require(axis.size >= 1 && axis.stride >= 1, "has a device axis of size {} and stride {}", axis.size, axis.stride);
  }

  void distinct_devices(std::string_view what, Dims devices) const {
    std::ranges::sort(devices);
    if (devices.empty()) return;
    require(devices[0] >= 0, "has device {} among its {}", devices[0], what);
    const auto repeated = std::ranges::adjacent_find(devices);
    if (repeated != devices.end()) require(false, "has device {} twice among its {}", *repeated, what);
  }

  int64_t group_size(const DeviceGroups& groups) const {
    valid_axes(groups.axes);
    const int64_t size = groups.size();
    require(size >= 1, "has an empty group");
    Dims members;
    for (const Dims& list : groups.lists) {
      require(std::ssize(list) == size, "has groups of {} and of {} devices; sizes must match", size, list.size());
      members.insert(members.end(), list.begin(), list.end());
    }
    distinct_devices("groups", std::move(members));
    return size;
  }

  TensorType gathered(TensorType type, int64_t dim, const DeviceGroups& groups) const {
    is_dim(dim, type);
    type.dims[dim] = narrowed(__int128{type.dims[dim]} * group_size(groups));
    return type;
  }

  TensorType scattered(TensorType type, int64_t dim, const DeviceGroups& groups) const {
    is_dim(dim, type);
    const int64_t size = group_size(groups);
    require(type.dims[dim] % size == 0, "cannot split dim {} of {} evenly over {} devices", dim, type, size);
    type.dims[dim] /= size;
    return type;
  }

  Types reduction_over(const DeviceGroups& groups) const {
    group_size(groups);
    arity(std::max<size_t>(operands_.size(), 1), 1);
    same_dims(operands_);
    const Types scalars = scalars_of(operands_);
    signature(0, twice(scalars), scalars);
    return types_of(operands_);
  }

  Types contraction(TensorType result) const {
    for (const TensorType& type : {operand(0), operand(1), result}) of_class(type, kAnyValue);
    return single(std::move(result));
  }

  void same_bytes(const TensorType& a, const TensorType& b) const {
    valid_type(a);
    valid_type(b);
    require(a.bytes() == b.bytes(), "holds {} and {} in the same memory; sizes must match", a, b);
  }
};

}  // namespace

std::vector<TensorType> infer_types(const Node& node) {
  const Rules rules(node);
  Types types = std::visit(rules, node.operation);
  for (const TensorType& type : types) rules.valid_type(type);
  return types;
}

ElementType result_element(ScalarOp function, ElementType operand) {
  switch (info(function).result) {
    case ResultRule::Bool: return Bool;
    case ResultRule::Part: return real_type(operand);
    case ResultRule::Complex: return operand == F64 ? C128 : C64;
    default: return operand;
  }
}

}  // namespace treadle
