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

Value sum_of_neighbours(Generator& g, Value value) {
  return g.exactly({value}, [&](const Values& center) {
    Value sum = shifted(g, center[0]);
    for (int64_t i = g.random.between(1, 4); i > 0; --i) sum = g.apply(ScalarOp::Add, {sum, shifted(g, center[0])});
    return sum;
  });
}

// A stencil on the interior, whose result is smaller.
Value sum_of_slices(Generator& g, Value value) {
  Dims size = value.dims();
  for (int64_t& length : size) length -= length > 3 ? g.random.between(0, 2) : 0;
  return g.exactly({value}, [&](const Values& array) {
    const auto some_slice = [&] {
      Dims start, limit;
      for (size_t d = 0; d < size.size(); ++d)
        limit.push_back(start.emplace_back(g.random.between(0, array[0].dims()[d] - size[d])) + size[d]);
      return g.slice(array[0], start, limit);
    };
    return g.apply(ScalarOp::Add, {g.apply(ScalarOp::Add, {some_slice(), some_slice()}), some_slice()});
  });
}

void stencil(Generator& g) { g.keep(sum_of_neighbours(g, g.some_array())); }

void interior_stencil(Generator& g) {
  const Value whole = g.some_array();
  const Value interior = sum_of_slices(g, whole);
  if (!interior || g.random.chance(0.5)) return g.keep(interior);
  g.keep(g.dynamic_update_slice(whole, interior, Values(whole.rank(), g.integer(ElementType::S32, 1))));
}

// A roll as its gradient spells it.
void padded_halves(Generator& g) {
  const Value value = g.some_array();
  const int64_t dim = some_dim(g, value);
  const int64_t length = value.dims()[dim];
  const int64_t cut = g.random.between(0, length);
  g.keep(g.exactly({value}, [&](const Values& array) {
    const Value zero = g.scalar(value.element(), 0);
    Dims before(value.rank()), after(value.rank());
    before[dim] = length - cut;
    after[dim] = cut;
    return g.apply(ScalarOp::Add, {g.pad(g.slice_along(array[0], dim, 0, cut), zero, before, Dims(value.rank())),
                                   g.pad(g.slice_along(array[0], dim, cut, length), zero, Dims(value.rank()), after)});
  }));
}

// Several fields as one array, worked on together and then taken apart.
void stack(Generator& g) {
  const TensorType type = g.some_array().type();
  if (type.size() > g.theme.largest_size) return;
  Values fields;
  for (int64_t count = g.random.between(2, 6); count > 0; --count)
    fields.push_back(g.reshape(g.some_value(type), joined(Dims{1}, type.dims)));
  const Value all = g.concatenate(fields, 0);
  const Value result = g.apply(ScalarOp::Maximum, {all, g.some_value(all.type())});
  g.keep(result);
  g.keep(g.reshape(g.slice_along(result, 0, 1, 2), type.dims));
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
  const bool is_static = g.random.chance(0.3);
  for (const int64_t length : value.dims())
    start.push_back(is_static ? g.integer(ElementType::S32, g.random.between(-1, length))
                              : g.some_indices({}, length / 2));
  return start;
}

void dynamic_slice(Generator& g) {
  const Value value = g.some_value();
  g.keep(g.dynamic_slice(value, some_start(g, value), some_box(g, value)));
}

// Keeps change(array), or that in one of the disguises that gradients and vmap give it.
void keep_changed(Generator& g, Value array, const std::function<Value(Value)>& change) {
  if (g.random.chance(0.15)) {
    const Value sparse = change(g.splat(array.type(), 0));
    if (sparse) g.keep(g.exactly({array, sparse}, [&](const Values& both) { return g.apply(ScalarOp::Add, both); }));
    return;
  }
  const Value changed = change(array);
  if (!changed || g.random.chance(0.8)) return g.keep(changed);
  const Dims mapping = g.random.subset(array.rank(), 0.3);
  const Value condition =
      g.broadcast(g.some_value({ElementType::Bool, pick(array.dims(), mapping)}), array.dims(), mapping);
  g.keep(g.random.chance(0.5) ? g.select(condition, changed, array) : g.select(condition, array, changed));
}

void pad_to_whole(Generator& g) {
  const Value value = g.some_value();
  const Value part = g.some_value({value.element(), some_box(g, value)});
  Dims low, high;
  for (int d = 0; d < value.rank(); ++d) {
    const int64_t room = value.dims()[d] - part.dims()[d];
    high.push_back(room - low.emplace_back(g.random.between(0, room)));
  }
  const Value padded = g.pad(part, g.scalar(value.element(), 0), low, high);
  g.keep(g.exactly({value, padded}, [&](const Values& both) { return g.apply(ScalarOp::Add, both); }));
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
  keep_changed(g, value, [&](Value array) { return g.dynamic_update_slice(array, update, start); });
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
  const op::Scatter scatter{indexed.gather.indexing, false, false};
  const Value updates = g.random.chance(0.2) ? gathered : g.some_value(gathered.type());
  if (g.random.chance(0.1)) {
    const Region crossed =
        make_region({}, std::vector(4, scalar), [](Builder&, const Values& p) { return Values{p[1], p[2]}; });
    const Values operands{array, g.some_value(array.type()), indexed.indices, updates, gathered};
    for (const Value result : g.add(scatter, operands, {crossed})) g.keep(result);
    return;
  }
  keep_changed(g, array, [&](Value target) {
    return g.exactly({target, updates}, [&](const Values& operands) {
      return g.add(scatter, {operands[0], indexed.indices, operands[1]}, {combine})[0];
    });
  });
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

// Stages that each read the one before at several nearby rows, and cost too much to be recomputed.
void pipeline(Generator& g) {
  Value value = g.some_array();
  for (int64_t stages = g.random.between(2, 4); stages > 0 && value; --stages) {
    value = g.costly(value);
    if (g.random.chance(0.1)) g.keep(value);
    if (g.random.chance(0.2)) {
      const Value largest = g.reduce(value, g.scalar(value.element(), 0), ScalarOp::Maximum, {value.rank() - 1});
      value = g.apply(ScalarOp::Subtract, {value, g.broadcast(largest, value.dims(), sequence(value.rank() - 1))});
    }
    value = g.random.chance(0.7) ? sum_of_neighbours(g, value) : sum_of_slices(g, value);
  }
  g.keep(value);
}

constexpr Step kSteps[] = {
    {4, broadcast}, {6, reshape},       {5, transpose},     {2, reverse},
    {5, slice},     {4, pad},           {4, concatenate},   {6, stencil},
    {2, add_halo},  {1, windows},       {3, dynamic_slice}, {5, dynamic_update_slice},
    {3, gather},    {3, scatter},       {1, sort},          {3, interior_stencil},
    {2, pipeline},  {1, padded_halves}, {1, stack},         {1, pad_to_whole},
};

constexpr Step kGridSteps[] = {{4, pipeline}, {1, stack}};

}  // namespace

std::span<const Step> movement_steps() { return kSteps; }

std::span<const Step> grid_steps() { return kGridSteps; }

}  // namespace treadle::fuzz
