#include "triton/vector_access.h"

#include <bit>

namespace treadle::triton {
namespace {

using kernel::Access;
using kernel::Builder;
using kernel::Op;
using kernel::Value;

// Where `guard` is missing or true, lane i of an integer vector is first + i * step.
struct Progression {
  Value first, step, guard;

  bool is_uniform() const { return !guard && step.builder->as_constant(step) == 0; }
};

class Progressions {
 public:
  Progression of(Value vector) {
    if (const auto known = known_.find(vector.id); known != known_.end()) return known->second;
    const std::optional<Progression> derived = derive(vector);
    return known_[vector.id] = derived ? *derived : guess(vector);
  }

 private:
  static Progression guess(Value vector) {
    const Value first = lane_of(vector, 0), step = lane_of(vector, 1) - first;
    const Value expected = first + vector.builder->lane(vector.element(), vector.lanes()) * step;
    return {first, step, ~vector.builder->any(not_equal(vector, expected))};
  }

  std::optional<Progression> derive(Value vector) {
    Builder& builder = *vector.builder;
    const ElementType element = vector.element();
    const Value zero = builder.integer(element, 0);
    const auto operand = [&](int position) { return of(builder.operand(vector, position)); };
    switch (const Op op = builder.instruction(vector).op) {
      case Op::Constant: return Progression{builder.integer(element, *builder.as_constant(vector)), zero};
      case Op::Splat: return Progression{builder.operand(vector, 0), zero};
      case Op::Lane: return Progression{zero, builder.integer(element, 1)};
      case Op::Add:
      case Op::Subtract: {
        const Progression a = operand(0), b = operand(1);
        return Progression{apply(op, a.first, b.first), apply(op, a.step, b.step), both(a.guard, b.guard)};
      }
      case Op::Multiply: {
        const Progression a = operand(0), b = operand(1);
        if (!a.is_uniform() && !b.is_uniform()) return std::nullopt;
        return Progression{a.first * b.first, a.step * b.first + b.step * a.first, both(a.guard, b.guard)};
      }
      case Op::Bitcast:
      case Op::Convert: {
        // An offset that wraps around is wanted only in a type that is short or has no sign.
        const ElementType from = builder.operand(vector, 0).element();
        if (!is(from, kInteger) || (bit_width(from) < bit_width(element) && from != ElementType::S32))
          return std::nullopt;
        const Progression a = operand(0);
        return Progression{convert(a.first, element), convert(a.step, element), a.guard};
      }
      default: return std::nullopt;
    }
  }

  std::unordered_map<kernel::Id, Progression> known_;
};

// The two ways to make an access of several lanes.
struct Ways {
  Ways(const Access& access, ElementType element) : lanes(std::max(access.address.lanes(), access.index.lanes())) {
    Builder& builder = *access.address.builder;
    const bool has_addresses = access.address.lanes() > 1;
    const Progression progression = Progressions().of(has_addresses ? access.address : access.index);
    is_uniform = progression.is_uniform();
    contiguous = scattered = access;
    (has_addresses ? contiguous.address : contiguous.index) = progression.first;
    is_contiguous = both(equal(progression.step, has_addresses ? byte_width(element) : 1), progression.guard);
    if (!has_addresses) return;
    scattered.address = builder.integer(kernel::kAddress, 0);
    scattered.index = bitcast(access.address >> std::countr_zero<uint64_t>(byte_width(element)), ElementType::S64);
  }

  int lanes;
  bool is_uniform;
  Value is_contiguous;
  Access contiguous, scattered;
};

bool is_scalar(const Access& access) { return access.address.lanes() == 1 && access.index.lanes() == 1; }

Access without_true_mask(Access access) {
  if (access.mask && access.mask.builder->as_constant(access.mask) == 1) access.mask = {};
  return access;
}

bool is_masked_off(const Access& access) { return access.mask && access.mask.builder->as_constant(access.mask) == 0; }

}  // namespace

Value lane_of(Value vector, int64_t lane) { return vector.builder->shuffle({vector}, {lane}); }

Value load_lanes(ElementType element, const Access& masked) {
  Builder& builder = *masked.address.builder;
  if (is_masked_off(masked)) return builder.constant_bits(element, 0);
  const Access access = without_true_mask(masked);
  const auto load_one = [&](const Access& one) {
    const Value value = builder.load(element, {one.address, one.index, 0, one.mask ? builder.any(one.mask) : Value()});
    return one.mask && one.mask.lanes() > 1 ? select(one.mask, value, 0) : value;
  };
  if (is_scalar(access)) return load_one(access);
  const Ways ways(access, element);
  if (ways.is_uniform) return load_one(ways.contiguous);
  if (const auto known = builder.as_constant(ways.is_contiguous))
    return builder.load(element, *known ? ways.contiguous : ways.scattered, ways.lanes);
  const kernel::Local loaded = builder.local(builder.splat(builder.constant_bits(element, 0), ways.lanes));
  builder.if_then(
      ways.is_contiguous, [&] { loaded.set(builder.load(element, ways.contiguous, ways.lanes)); },
      kernel::Odds::Likely);
  builder.if_then(~ways.is_contiguous, [&] { loaded.set(builder.load(element, ways.scattered)); });
  return loaded.get();
}

void store_lanes(const Access& masked, Value value) {
  Builder& builder = *value.builder;
  if (is_masked_off(masked)) return;
  const Access access = without_true_mask(masked);
  const int lanes = std::max(value.lanes(), access.mask ? access.mask.lanes() : 1);
  if (is_scalar(access))
    return builder.store({access.address, builder.splat(access.index, lanes), 0, access.mask}, value);
  const Ways ways(access, value.element());
  builder.if_then(
      ways.is_contiguous, [&] { builder.store(ways.contiguous, builder.splat(value, ways.lanes)); },
      kernel::Odds::Likely);
  builder.if_then(~ways.is_contiguous, [&] { builder.store(ways.scattered, value); });
}

}  // namespace treadle::triton
