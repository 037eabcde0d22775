// Pointers, block pointers and descriptors, and the accesses through them.
#include <cmath>

#include "triton/site.h"

namespace treadle::triton {
namespace {

using enum ElementType;
using enum ScalarOp;
using S = const Site&;
using TypeKind = syntax::Type::Kind;

Id all_true(Builder& builder) { return builder.bits(Bool, 1); }

// The pointers of an access, with what it reads where its mask is false.
struct Target {
  ElementType element;
  Id pointers, mask;
  std::optional<Id> padding;
};

// The parts of a block pointer are a base and, as S64, the sizes, the strides and the offsets. A descriptor has whether
// it pads with NaN in place of the offsets. It may have more axes than the blocks that are moved through it.
class Window {
 public:
  Window(Builder& builder, const Item& item) : builder_(builder), item_(item), rank_(item.type.dims.size()) {}

  Id& offset(size_t axis) { return item_.parts[1 + 2 * rank_ + axis]; }
  const Item& item() const { return item_; }

  // With `positions` along each axis, all of one shape. Those of the `checked` axes may be outside.
  Target at(const Ids& positions, const Dims& checked, Id pads_with_nan) const {
    Target target{item_.type.element, item_.parts[0], all_true(builder_)};
    for (size_t axis = 0; axis < rank_; ++axis) {
      const Id offsets = builder_.apply(Multiply, {positions[axis], item_.parts[1 + rank_ + axis]});
      target.pointers = builder_.advance(target.pointers, offsets, target.element);
      if (std::ranges::count(checked, axis) == 0) continue;
      const Id is_inside =
          builder_.apply(Less, {as_unsigned(builder_, positions[axis]), as_unsigned(builder_, item_.parts[1 + axis])});
      target.mask = builder_.apply(And, {target.mask, is_inside});
    }
    if (is(target.element, kFloat))
      target.padding = builder_.apply(
          Select, {pads_with_nan, builder_.number(target.element, NAN), builder_.number(target.element, 0)});
    return target;
  }

  Id positions(const Dims& dims, int64_t axis, Id start) const {
    return builder_.apply(Add, {builder_.convert(builder_.iota(dims, axis), S64), builder_.convert(start, S64)});
  }

 private:
  Builder& builder_;
  Item item_;
  size_t rank_;
};

Id scalar(const Site& site, size_t position) {
  site.require(site.builder.dims(site.number(position)).empty(), "takes scalars as sizes, strides and offsets");
  return site.builder.convert(site.number(position), S64);
}

Item make_window(const Site& site, TypeKind kind, size_t lists) {
  const Item& base = site.operand(0, TypeKind::Pointer);
  Item window{{kind, base.type.element, site.declared().dims}, base.parts};
  site.require(base.type.dims.empty() && !window.type.dims.empty() &&
                   site.operands.size() == 1 + lists * window.type.dims.size(),
               "needs one pointer, and as many sizes and strides as its block has axes");
  for (size_t i = 1; i < site.operands.size(); ++i) window.parts.push_back(scalar(site, i));
  return window;
}

// The printed attribute is a number: 2 for NaN.
bool pads_with_nan(const Site& site) { return site.attribute("padding") == "2" || site.attribute("padding") == "nan"; }

Items make_descriptor(const Site& site) {
  Item descriptor = make_window(site, TypeKind::Descriptor, 2);
  descriptor.parts.push_back(site.builder.bits(Bool, pads_with_nan(site)));
  return {descriptor};
}

Items advance(const Site& site) {
  Window window(site.builder, site.operand(0, TypeKind::BlockPointer));
  for (size_t axis = 0; axis < window.item().type.dims.size(); ++axis)
    window.offset(axis) = site.builder.apply(Add, {window.offset(axis), scalar(site, 1 + axis)});
  return {window.item()};
}

// The first operand, with a mask from operand `mask` if the op has so many.
Target pointed_at(const Site& site, size_t mask) {
  Builder& builder = site.builder;
  if (site.operands.empty() || site.operands[0].type.kind != TypeKind::BlockPointer) {
    const Item& pointers = site.operand(0, TypeKind::Pointer);
    return {pointers.type.element, pointers.parts[0],
            mask < site.operands.size() ? site.number(mask) : all_true(builder)};
  }
  Window window(builder, site.operands[0]);
  const Dims& dims = window.item().type.dims;
  Ids positions;
  for (int64_t axis = 0; axis < std::ssize(dims); ++axis)
    positions.push_back(window.positions(dims, axis, window.offset(axis)));
  return window.at(positions, site.integers("boundaryCheck"), builder.bits(Bool, pads_with_nan(site)));
}

// The block of a descriptor, at the offsets that are the operands after it.
Target described_block(const Site& site) {
  const Window window(site.builder, site.operand(0, TypeKind::Descriptor));
  const Dims& dims = window.item().type.dims;
  Ids positions;
  for (int64_t axis = 0; axis < std::ssize(dims); ++axis)
    positions.push_back(window.positions(dims, axis, scalar(site, 1 + axis)));
  return window.at(positions, sequence(std::ssize(dims)), window.item().parts.back());
}

// The rows that operand 1 lists, from the column in operand 2 on.
Target described_rows(const Site& site) {
  Builder& builder = site.builder;
  const Window window(builder, site.operand(0, TypeKind::Descriptor));
  const Dims& block = window.item().type.dims;
  site.require(block.size() == 2 && builder.dims(site.number(1)).size() == 1, "needs a list of a matrix's rows");
  const Id rows = builder.insert_axis(builder.convert(site.number(1), S64), 1, block[1]);
  return window.at({rows, window.positions(builder.dims(rows), 1, scalar(site, 2))}, {0, 1},
                   window.item().parts.back());
}

Id atomic(Builder& builder, const Target& target, kernel::Atomic kind, kernel::Ordering ordering, const Ids& values) {
  const ElementType element = builder.element(values[0]);
  builder.require(bit_width(element) == bit_width(target.element) && bit_width(element) >= 16,
                  "there is no atomic operation with {} on {}", element, target.element);
  Op op{.kind = Kind::Atomic, .operands = {target.pointers, target.mask}, .atomic = kind, .ordering = ordering};
  op.operands.insert(op.operands.end(), values.begin(), values.end());
  return builder.bitcast(builder.access(std::move(op), element)[0], target.element);
}

// A volatile load is an atomic that changes nothing, since that is never moved or shared.
Id load(const Site& site, const Target& target) {
  Builder& builder = site.builder;
  const int width = bit_width(target.element);
  const Id value =
      site.attribute("isVolatile") == "true" && width >= 32
          ? atomic(builder, target, kernel::Atomic::Or, kernel::Ordering::Relaxed,
                   {builder.bits(integer_type(width, false), 0)})
          : builder.access({.kind = Kind::Load, .operands = {target.pointers, target.mask}}, target.element)[0];
  return target.padding ? builder.apply(Select, {target.mask, value, *target.padding}) : value;
}

Id load_through_pointers(const Site& site) {
  Target target = pointed_at(site, 1);
  if (site.operands.size() > 2) target.padding = site.number(2);
  return load(site, target);
}

Id last_operand_for(const Site& site, const Target& target) {
  return site.builder.reshape(site.number(site.operands.size() - 1), site.builder.dims(target.pointers));
}

Items store(const Site& site, const Target& target, Id value) {
  site.builder.access({.kind = Kind::Store, .operands = {target.pointers, target.mask, value}}, target.element);
  return {};
}

kernel::Ordering ordering(const Site& site, size_t word) {
  const bool is_relaxed = site.choice(word, {"relaxed", "acquire", "release", "acq_rel"}) == 0;
  return is_relaxed ? kernel::Ordering::Relaxed : kernel::Ordering::AcquireRelease;
}

// The operation is the op's first keyword.
Id update(const Site& site, const Target& target, Id value, kernel::Ordering ordering, bool is_unsigned = false) {
  using kernel::Atomic;
  constexpr Atomic kKinds[] = {Atomic::Add, Atomic::Add, Atomic::Max, Atomic::Min, Atomic::Max,
                               Atomic::Min, Atomic::And, Atomic::Or,  Atomic::Xor, Atomic::Exchange};
  constexpr size_t kFirstOnBits = 4;
  const size_t choice = site.choice(0, {"add", "fadd", "max", "min", "umax", "umin", "and", "or", "xor", "exch"});
  if (choice >= kFirstOnBits || is_unsigned) value = as_unsigned(site.builder, value);
  return atomic(site.builder, target, kKinds[choice], ordering, {value});
}

Items update_through_descriptor(const Site& site) {
  const Target target = described_block(site);
  update(site, target, last_operand_for(site, target), kernel::Ordering::Relaxed,
         !site.op.types.empty() && site.op.types[0].is_unsigned);
  return {};
}

Id compare_and_swap(const Site& site) {
  return atomic(site.builder, pointed_at(site, 3), kernel::Atomic::CompareExchange, ordering(site, 0),
                {as_unsigned(site.builder, site.number(2)), as_unsigned(site.builder, site.number(1))});
}

Items add_to_pointers(const Site& site) {
  const Item& pointers = site.operand(0, TypeKind::Pointer);
  return {site.like(pointers, site.builder.advance(pointers.parts[0], site.number(1), pointers.type.element))};
}

Items integers_to_pointers(const Site& site) {
  const Id integers = site.builder.convert(site.number(0), kPointer);
  const Id pointers =
      site.builder.add({.kind = Kind::FromInteger, .operands = {integers}}, site.builder.type(integers));
  return {{{TypeKind::Pointer, site.declared().element, site.builder.dims(pointers)}, {pointers}}};
}

// Any value will do, of the parts that its type has.
Items poison(const Site& site) {
  Builder& builder = site.builder;
  const syntax::Type& type = site.declared();
  if (type.kind == TypeKind::Number || type.kind == TypeKind::Pointer)
    return {
        {type, {builder.splat(builder.bits(type.kind == TypeKind::Number ? type.element : kPointer, 0), type.dims)}}};
  const size_t lists = type.kind == TypeKind::Descriptor ? 2 : 3;
  Item window{type, Ids(1 + lists * type.dims.size(), builder.bits(S64, 0))};
  if (type.kind == TypeKind::Descriptor) window.parts.push_back(builder.bits(Bool, 0));
  return {window};
}

}  // namespace

Rules memory_rules() {
  return {
      {"ub.poison", poison},
      {"tt.addptr", add_to_pointers},
      {"tt.int_to_ptr", integers_to_pointers},
      {"tt.ptr_to_int", [](S site) { return site.operand(0, TypeKind::Pointer).parts[0]; }},
      {"tt.make_tensor_ptr", [](S site) { return Items{make_window(site, TypeKind::BlockPointer, 3)}; }},
      {"tt.advance", advance},
      {"tt.load", load_through_pointers},
      {"tt.store", [](S site) { return store(site, pointed_at(site, 2), site.number(1)); }},
      {"tt.atomic_rmw", [](S site) { return update(site, pointed_at(site, 2), site.number(1), ordering(site, 1)); }},
      {"tt.atomic_cas", compare_and_swap},
      {"tt.make_tensor_descriptor", make_descriptor},
      {"tt.descriptor_load",
       [](S site) { return site.builder.reshape(load(site, described_block(site)), site.declared().dims); }},
      {"tt.descriptor_store",
       [](S site) {
         const Target target = described_block(site);
         return store(site, target, last_operand_for(site, target));
       }},
      {"tt.descriptor_reduce", update_through_descriptor},
      {"tt.descriptor_gather", [](S site) { return load(site, described_rows(site)); }},
      {"tt.descriptor_scatter", [](S site) { return store(site, described_rows(site), site.number(3)); }},
  };
}

}  // namespace treadle::triton
