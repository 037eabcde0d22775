// Steps that move elements without changing them.
#include "random_programs/generator.h"

namespace treadle::fuzz {
namespace {

int64_t some_dim(Generator& g, Value value) { return g.random.between(0, value.rank() - 1); }
Value some_fill(Generator& g, Value value) { return g.some_value({value.element(), {}}); }

void broadcast(Generator& g) {
  const Value value = g.some_value();
  Dims dims = value.dims();
  const int64_t added = g.random.between(0, value.rank());
  for (int64_t& length : dims)
    if (length == 1) length = g.random.between(1, 5);
  dims.insert(dims.begin() + added, g.random.among(g.theme.lengths));
  g.keep(g.broadcast(value, dims, other_dims(value.rank() + 1, Dims{added})));
}

// Merges or splits dims, or regroups their factors.
void reshape(Generator& g) {
  const Value value = g.some_value();
  Dims dims = value.dims();
  for (int64_t changes = g.random.between(1, 3); changes > 0; --changes) {
    if (dims.empty()) dims.push_back(1);
    const auto dim = dims.begin() + g.random.between(0, std::ssize(dims) - 1);
    if (dim != dims.begin() && g.random.chance(0.5)) {
      dim[-1] *= *dim;
      dims.erase(dim);
    } else {
      const int64_t factor = std::gcd(*dim, g.random.among<int64_t>({1, 2, 3, 4, 8, 10, 16, 21}));
      *dim /= factor;
      dims.insert(dim + g.random.between(0, 1), factor);
    }
  }
  g.keep(g.reshape(value, dims));
}

void transpose(Generator& g) {
  const Value value = g.some_value();
  g.keep(g.transpose(value, g.random.permutation(value.rank())));
}

void reverse(Generator& g) {
  const Value value = g.some_value();
  g.keep(g.add(op::Reverse{g.random.subset(value.rank())}, {value}));
}

void slice(Generator& g) {
  const Value value = g.some_value();
  op::Slice slice;
  for (const int64_t length : value.dims()) {
    const int64_t most_cut = std::min(length / 2, g.random.among<int64_t>({0, 2, length}));
    slice.start.push_back(g.random.between(0, most_cut));
    slice.limit.push_back(length - g.random.between(0, std::min(most_cut, std::max<int64_t>(length - 1, 0) / 2)));
    slice.stride.push_back(g.random.among({1, 1, 1, 1, 2, 3}));
  }
  g.keep(g.add(slice, {value}));
}

void pad(Generator& g) {
  const Value value = g.some_value();
  op::Pad pad;
  for (const int64_t length : value.dims()) {
    const auto amount = [&] { return std::max(-length / 2, g.random.among<int64_t>({0, 0, 0, 1, 1, 2, 17, -1, -3})); };
    pad.low.push_back(amount());
    pad.high.push_back(amount());
    pad.interior.push_back(g.random.among({0, 0, 0, 0, 1, 2}));
  }
  g.keep(g.add(pad, {value, some_fill(g, value)}));
}

void concatenate(Generator& g) {
  Values pieces{g.some_array()};
  const int64_t dim = some_dim(g, pieces[0]);
  for (int64_t more = g.random.among({1, 1, 2, 3, 9}); more > 0; --more) {
    TensorType type = pieces[0].type();
    if (g.random.chance(0.6)) type.dims[dim] = std::min(type.dims[dim], g.random.between(0, 3));
    pieces.insert(pieces.begin() + g.random.between(0, std::ssize(pieces)), g.some_value(type));
  }
  g.keep(g.concatenate(pieces, dim));
}

// A neighbour of each element, spelled in one of the ways that programs spell it.
Value shifted(Generator& g, Value value) {
  const int64_t dim = some_dim(g, value);
  const int64_t length = value.dims()[dim];
  if (length < 2) return value;
  const auto part = [&](int64_t start, int64_t limit) { return g.slice_along(value, dim, start, limit); };
  const int64_t cut = g.random.among({int64_t{1}, length - 1, g.random.between(1, length - 1)});
  Dims low(value.rank()), high(value.rank());
  low[dim] = g.random.among({-1, 1});
  high[dim] = -low[dim];
  switch (g.random.between(0, 5)) {
    case 0: return g.concatenate({part(0, 1), part(0, length - 1)}, dim);
    case 1: return g.concatenate({part(1, length), part(length - 1, length)}, dim);
    case 2: return g.pad(value, g.scalar(value.element(), 0), low, high);
    case 3:
      return g.add(op::Shift{dim, g.random.between(-length - 2, length + 2), length, g.random.chance(0.5)}, {value});
    default: return g.concatenate({part(cut, length), part(0, cut)}, dim);
  }
}

void stencil(Generator& g) {
  Value value = g.some_array();
  for (int64_t stages = g.random.between(1, 3); stages > 0 && value; --stages) {
    g.keep(value);
    value = g.exactly({value}, [&](const Values& center) {
      Value sum = shifted(g, center[0]);
      for (int64_t i = g.random.between(1, 3); i > 0; --i) sum = g.apply(ScalarOp::Add, {sum, shifted(g, center[0])});
      return sum;
    });
  }
  g.keep(value);
}

// Wrapped, repeated or mirrored edges.
void add_halo(Generator& g) {
  const Value value = g.some_array();
  const int64_t dim = some_dim(g, value);
  const int64_t length = value.dims()[dim];
  const int64_t width = std::min(length, g.random.between(1, 2));
  Value before = g.slice_along(value, dim, 0, width);
  Value after = g.slice_along(value, dim, length - width, length);
  if (g.random.chance(0.5)) std::swap(before, after);
  if (g.random.chance(0.2)) before = g.add(op::Reverse{{dim}}, {before});
  g.keep(g.concatenate({before, value, after}, dim));
}

void windows(Generator& g) {
  const Value value = g.some_value();
  op::Windows windows;
  for (const int64_t length : value.dims()) {
    windows.size.push_back(std::min(length, g.random.between(1, 3)));
    windows.stride.push_back(g.random.between(1, 3));
    windows.dilation.push_back(g.random.between(1, 2));
  }
  g.keep(g.add(windows, {value}));
}

Dims some_box(Generator& g, Value value) {
  Dims size;
  for (const int64_t length : value.dims())
    size.push_back(
        g.random.among({length, length, std::min<int64_t>(length, 1), g.random.between(length / 2, length)}));
  return size;
}

Values some_start(Generator& g, Value value) {
  Values start;
  for (const int64_t length : value.dims()) start.push_back(g.some_indices({}, length / 2));
  return start;
}

void dynamic_slice(Generator& g) {
  const Value value = g.some_value();
  g.keep(g.dynamic_slice(value, some_start(g, value), some_box(g, value)));
}

// The update often comes from the array itself, which an update in place must not overwrite too soon.
void dynamic_update_slice(Generator& g) {
  const Value value = g.some_value();
  const Dims size = some_box(g, value);
  const Values start = some_start(g, value);
  Value update = g.some_value({value.element(), size});
  if (g.random.chance(0.4)) {
    const Value old = g.dynamic_slice(value, g.random.chance(0.5) ? start : some_start(g, value), size);
    update = g.apply(ScalarOp::Maximum, {old, update});
  }
  g.keep(g.dynamic_update_slice(value, update, start));
}

struct Indexed {
  op::Gather gather;
  Value indices;
};

Indexed some_indexing(Generator& g, Value array) {
  op::Gather gather{{}, some_box(g, array)};
  op::IndexingDims& indexing = gather.indexing;
  Dims batch;
  for (const int64_t d : g.random.permutation(array.rank())) {
    const bool is_batch = g.random.chance(0.15);
    const bool is_indexed = !is_batch && (indexing.index_map.empty() || g.random.chance(0.4));
    if (is_indexed) indexing.index_map.push_back(d);
    if (is_batch) indexing.array_batch_dims.push_back(d);
    if (is_indexed && g.random.chance(0.6)) indexing.collapsed_dims.push_back(d);
  }
  std::ranges::sort(indexing.collapsed_dims);
  std::ranges::sort(indexing.array_batch_dims);
  for (const int64_t d : joined(indexing.collapsed_dims, indexing.array_batch_dims)) gather.slice_size[d] = 1;
  batch = pick(array.dims(), indexing.array_batch_dims);
  for (int64_t more = g.random.between(0, 2); more > 0; --more) {
    batch.push_back(g.random.among(g.theme.lengths));
    if (product(batch) * product(gather.slice_size) > g.theme.largest_size) batch.back() = 2;
  }

  const int64_t batch_rank = std::ssize(batch);
  const bool has_vector_dim = indexing.index_map.size() != 1 || g.random.chance(0.7);
  indexing.index_vector_dim = has_vector_dim && g.random.chance(0.3) ? g.random.between(0, batch_rank) : batch_rank;
  if (has_vector_dim) batch.insert(batch.begin() + indexing.index_vector_dim, std::ssize(indexing.index_map));
  for (int64_t i = 0; i < std::ssize(indexing.array_batch_dims); ++i)
    indexing.index_batch_dims.push_back(i < indexing.index_vector_dim ? i : i + 1);

  const int64_t window_rank = std::ssize(other_dims(array.rank(), indexing.collapsed_dims, indexing.array_batch_dims));
  const Dims order =
      g.random.chance(0.7) ? sequence(batch_rank + window_rank) : g.random.permutation(batch_rank + window_rank);
  indexing.window_dims.assign(order.begin() + batch_rank, order.end());
  std::ranges::sort(indexing.window_dims);
  return {gather, g.some_indices(batch, indexing.index_map.empty() ? 0 : array.dims()[indexing.index_map[0]])};
}

void gather(Generator& g) {
  const Value array = g.some_array();
  if (array.type().size() == 0) return;
  const auto [gather, indices] = some_indexing(g, array);
  g.keep(g.add(gather, {array, indices}));
}

void scatter(Generator& g) {
  const Value array = g.some_array();
  if (array.type().size() == 0) return;
  const Indexed indexed = some_indexing(g, array);
  const Value gathered = g.add(indexed.gather, {array, indexed.indices});
  const TensorType scalar{array.element(), {}};
  const Region overwrite =
      make_region({}, std::array{scalar, scalar}, [](Builder&, const Values& both) { return Values{both[1]}; });
  const Region combine = g.random.among(
      {overwrite, binary_region(ScalarOp::Add, array.element()), binary_region(ScalarOp::Maximum, array.element())});
  g.keep(
      g.exactly({array, g.random.chance(0.2) ? gathered : g.some_value(gathered.type())}, [&](const Values& operands) {
        return g.add(op::Scatter{indexed.gather.indexing, false, false}, {operands[0], indexed.indices, operands[1]},
                     {combine})[0];
      }));
}

void sort(Generator& g) {
  const Value value = g.some_array();
  const Value keys = g.tamed(value, g.random.among({ElementType::F32, ElementType::S32, ElementType::U8}));
  const TensorType key{keys.element(), {}};
  const TensorType payload{value.element(), {}};
  const int first = static_cast<int>(g.random.between(0, 1));
  const Region comparator =
      make_region({}, std::array{key, key, payload, payload}, [&](Builder& inner, const Values& pairs) {
        return Values{inner.apply(ScalarOp::Less, {pairs[first], pairs[1 - first]})};
      });
  for (const Value sorted : g.add(op::Sort{some_dim(g, value)}, {keys, value}, {comparator})) g.keep(sorted);
}

constexpr Step kSteps[] = {
    {4, broadcast},   {6, reshape}, {5, transpose}, {2, reverse}, {5, slice},         {4, pad},
    {4, concatenate}, {6, stencil}, {2, add_halo},  {1, windows}, {3, dynamic_slice}, {5, dynamic_update_slice},
    {3, gather},      {3, scatter}, {1, sort},
};

}  // namespace

std::span<const Step> movement_steps() { return kSteps; }

}  // namespace treadle::fuzz
