// Sources, and ops that move elements. A dynamic_* op is its static twin, with sizes worked out from its operands.
#include <algorithm>

#include "import/lower/rules.h"

namespace treadle::lower {
namespace {

// The op on the first `count` operands.
Values add(const Site& site, Operation operation, size_t count) {
  return site.builder().add(std::move(operation), Values(site.operands().begin(), site.operands().begin() + count), {});
}

Values add(const Site& site, Operation operation) { return add(site, std::move(operation), site.operands().size()); }

Dims known(const Site& site, size_t operand) { return site.known(site.operand(operand)); }

Values broadcast(const Site& site) {
  const Dims sizes = site.integers("broadcast_sizes");
  const Dims dims = joined(sizes, site.operand(0).dims());
  return add(site, op::Broadcast{dims, sequence(std::ssize(sizes), std::ssize(dims))});
}

Values broadcast_in_dim(const Site& site, Dims dims) {
  return {site.builder().broadcast(site.operand(0), std::move(dims), site.integers("broadcast_dimensions"))};
}

Values iota(const Site& site, Dims dims) {
  return {site.builder().iota({site.declared().element, std::move(dims)}, site.integer("iota_dimension"))};
}

Values gather(const Site& site, Dims slice_size) {
  op::IndexingDims indexing{site.integers("offset_dims"),           site.integers("collapsed_slice_dims"),
                            site.integers("operand_batching_dims"), site.integers("start_indices_batching_dims"),
                            site.integers("start_index_map"),       site.integer("index_vector_dim", 0)};
  return add(site, op::Gather{std::move(indexing), std::move(slice_size)}, 2);
}

// The starts may be computed at run time, provided that the sizes are known: JAX writes each limit as start + size.
Values real_dynamic_slice(const Site& site) {
  Importer& importer = site.importer();
  const Value start = site.operand(1);
  const Value limit = site.operand(2);
  const Dims stride = known(site, 3);
  if (importer.known_integers(start)) return add(site, op::Slice{known(site, 1), known(site, 2), stride}, 1);
  if (stride != Dims(stride.size(), 1)) site.unsupported("with strides and starts that are not constant");

  const bool is_sum = limit->is(ScalarOp::Add) && std::ranges::count(limit->operands, start) == 1;
  Dims size = is_sum ? site.known(limit->operands[limit->operands[0] == start ? 1 : 0]) : site.static_result().dims;
  Values operands{site.operand(0)};
  for (int d = 0; d < site.operand(0).rank(); ++d)
    operands.push_back(site.builder().reshape(site.builder().slice_along(start, 0, d, d + 1), {}));
  return {site.builder().add(op::DynamicSlice{std::move(size)}, std::move(operands))};
}

// result[batch..., outer..., index..., inner...] = operand[batch..., outer..., indices[batch..., index...], inner...]
Values torch_index_select(const Site& site) {
  const Value array = site.operand(0);
  const Value indices = site.operand(1);
  const auto from_end = [](int64_t dim, int rank) { return dim < 0 ? dim + rank : dim; };
  const int64_t dim = from_end(site.integer("dim"), array.rank());
  const int64_t batch_rank = from_end(site.integer("batch_dims"), indices.rank());
  site.require_dim(dim, array);
  site.require(batch_rank >= 0 && batch_rank <= std::min<int64_t>(dim, indices.rank()), "has {} batch dims",
               batch_rank);

  const Dims batch = sequence(batch_rank);
  op::Gather gather{{{}, {dim}, batch, batch, {dim}, indices.rank()}, array.dims()};
  for (const int64_t d : joined(batch, std::array{dim})) gather.slice_size[d] = std::min<int64_t>(1, array.dims()[d]);
  for (const int64_t d : other_dims(array.rank(), batch, std::array{dim}))
    gather.indexing.window_dims.push_back(d < dim ? d : d - 1 + indices.rank() - batch_rank);
  return add(site, std::move(gather));
}

Values get_dimension_size(const Site& site) {
  const Value array = site.operand(0);
  return {site.builder().integer(ElementType::S32, array.dims()[site.dim("dimension", array)])};
}

Values set_dimension_size(const Site& site) {
  const Dims size = known(site, 1);
  site.require(size.size() == 1, "needs one size, not {}", size);
  return {site.builder().slice_along(site.operand(0), site.integer("dimension"), 0, size[0])};
}

}  // namespace

Value constant(const Site& site) {
  Builder& builder = site.builder();
  const auto* literal = site.attribute("value").as<source::Literal>();
  site.require(literal != nullptr, "needs a dense value");
  if (!literal->is_elided()) {
    const Value value = builder.constant(literal->elements);
    return literal->is_splat() ? builder.broadcast(value, literal->type.dims) : value;
  }
  const auto& fill = site.importer().options().fill_elided;
  site.require(fill && source::is_static(literal->type),
               "of type {} was printed without its values; export it in full, or use --random-inputs", literal->type);
  return builder.constant(fill(literal->type));
}

Rules movement_rules() {
  using S = const Site&;
  return {
      {"constant", 0, [](S site) { return Values{constant(site)}; }},
      {"iota", 0, [](S site) { return iota(site, site.static_result().dims); }},
      {"dynamic_iota", 1, [](S site) { return iota(site, known(site, 0)); }},
      {"broadcast", 1, broadcast},
      {"broadcast_in_dim", 1, [](S site) { return broadcast_in_dim(site, site.static_result().dims); }},
      {"dynamic_broadcast_in_dim", 2, [](S site) { return broadcast_in_dim(site, known(site, 1)); }},
      {"reshape", 1, [](S site) { return add(site, op::Reshape{site.static_result().dims}); }},
      {"dynamic_reshape", 2, [](S site) { return add(site, op::Reshape{known(site, 1)}, 1); }},
      {"transpose", 1, [](S site) { return add(site, op::Transpose{site.integers("permutation")}); }},
      {"reverse", 1, [](S site) { return add(site, op::Reverse{site.integers("dimensions")}); }},
      {"concatenate", kVariadic, [](S site) { return add(site, op::Concatenate{site.integer("dimension")}); }},
      {"slice", 1,
       [](S site) {
         return add(
             site, op::Slice{site.integers("start_indices"), site.integers("limit_indices"), site.integers("strides")});
       }},
      {"real_dynamic_slice", 4, real_dynamic_slice},
      {"pad", 2,
       [](S site) {
         return add(site, op::Pad{site.integers("edge_padding_low"), site.integers("edge_padding_high"),
                                  site.integers("interior_padding")});
       }},
      {"dynamic_pad", 5, [](S site) { return add(site, op::Pad{known(site, 2), known(site, 3), known(site, 4)}, 2); }},
      {"dynamic_slice", kVariadic, [](S site) { return add(site, op::DynamicSlice{site.integers("slice_sizes")}); }},
      {"dynamic_update_slice", kVariadic, [](S site) { return add(site, op::DynamicUpdateSlice{}); }},
      {"gather", 2, [](S site) { return gather(site, site.integers("slice_sizes")); }},
      {"dynamic_gather", 3, [](S site) { return gather(site, known(site, 2)); }},
      {"torch_index_select", 2, torch_index_select},
      {"get_dimension_size", 1, get_dimension_size},
      {"set_dimension_size", 2, set_dimension_size},
  };
}

}  // namespace treadle::lower
