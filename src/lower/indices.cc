#include "lower/indices.h"

namespace treadle {
namespace {

using enum ElementType;

// Leaves room for the lanes beyond the end of a loop.
constexpr Range kNarrowRange{-(int64_t{1} << 30), int64_t{1} << 30};

ElementType lane_type(Range range) { return kNarrowRange.contains(range) ? S32 : S64; }

kernel::Value as_unsigned(kernel::Value value) {
  return bitcast(value, integer_type(bit_width(value.element()), false));
}

}  // namespace

// A GPU takes several instructions for each one on 64 bits.
ElementType Indices::scalar_type(const Index& index) const {
  if (!builder_.machine().gpu) return S64;
  double largest = std::abs(static_cast<double>(index.constant()));
  for (const auto& [coefficient, atom] : index.terms())
    largest += std::abs(static_cast<double>(coefficient)) *
               static_cast<double>(std::max({-atom->range.min, atom->range.max, int64_t{1}}));
  return largest <= kNarrowRange.max ? S32 : S64;
}

void Indices::with_vector(int id, int lanes, kernel::Value active, const std::function<void()>& body) {
  varying_ = only(id);
  lanes_ = lanes;
  active_ = active;
  if (active) mask_ = builder_.lane(S32, lanes) < convert(active, S32);
  body();
  varying_ = 0;
  lanes_ = 1;
  active_ = mask_ = {};
}

void Indices::with_trusted(const Point& lookups, const std::function<void()>& body) {
  for (const Index& index : lookups)
    for (const Term& term : index.terms()) trusted_.push_back(term.atom.get());
  body();
  trusted_.clear();
}

LoweredIndex Indices::lower(const Index& index) {
  LoweredIndex lowered{.constant = index.constant()};
  const ElementType scalar = scalar_type(index);
  Index irregular;
  std::vector<std::pair<kernel::Value, int64_t>> vectors;
  for (const Term& term : index.terms()) {
    const bool is_variable = term.atom->kind == Atom::Kind::Variable;
    if (is_variable && (term.atom->variables & varying_)) lowered.stride = term.coefficient;
    const kernel::Value part = is_variable ? variables_[term.atom->number] : value(*term.atom);
    if (part.lanes() > 1) {
      vectors.emplace_back(part, term.coefficient);
      irregular = irregular + Index(term);
    } else if (const auto constant = builder_.as_constant(part)) {
      lowered.constant += *constant * term.coefficient;
    } else {
      lowered.uniform.push_back(convert(part, scalar) * term.coefficient);
    }
  }
  std::ranges::stable_sort(lowered.uniform, {}, [&](kernel::Value part) { return builder_.depth(part); });
  for (const auto& [vector, coefficient] : vectors) {
    const kernel::Value part = convert(vector, lane_type(irregular.range())) * coefficient;
    lowered.irregular = lowered.irregular ? lowered.irregular + part : part;
  }
  return lowered;
}

kernel::Value Indices::lane_offsets(const LoweredIndex& index) {
  ElementType type = lane_type({0, std::abs(index.stride) * lanes_});
  if (index.irregular && index.irregular.element() == S64) type = S64;
  const kernel::Value ramp = builder_.lane(type, lanes_) * index.stride;
  return index.irregular ? convert(index.irregular, type) + ramp : ramp;
}

kernel::Value Indices::value(const Index& index) {
  const LoweredIndex lowered = lower(index);
  kernel::Value sum = builder_.integer(scalar_type(index), lowered.constant);
  for (kernel::Value part : lowered.uniform) sum = part + sum;
  if (lowered.is_uniform()) return sum;
  const ElementType type = lane_type(index.range());
  return convert(lane_offsets(lowered), type) + convert(sum, type);
}

kernel::Value Indices::value(const Atom& atom) {
  if (atom.kind == Atom::Kind::Lookup) return looked_up(atom);
  const Range range = atom.operands[0].range();
  kernel::Value operand = value(atom.operands[0]);
  if (atom.kind == Atom::Kind::Clamp) {
    if (range.min < atom.range.min) operand = max(operand, atom.range.min);
    return range.max > atom.range.max ? min(operand, atom.range.max) : operand;
  }
  // The normal form keeps dividends from being negative.
  const kernel::Value dividend = as_unsigned(operand);
  if (atom.kind == Atom::Kind::Quotient) return bitcast(dividend / atom.number, operand.element());
  const bool wraps_once = range.max < 2 * atom.number && !std::has_single_bit<uint64_t>(atom.number);
  return bitcast(wraps_once ? min(dividend, dividend - atom.number) : dividend % atom.number, operand.element());
}

kernel::Value Indices::looked_up(const Atom& atom) {
  kernel::Value raw = look_up_(atom);
  const bool is_trusted = std::ranges::any_of(trusted_, [&](const Atom* trusted) { return *trusted == atom; });
  if (raw.element() == U64 && !is_trusted) raw = min(raw, atom.range.max);
  const bool is_narrow =
      (raw.lanes() > 1 || builder_.machine().gpu) && (raw.element() == S32 || bit_width(raw.element()) < 32);
  const kernel::Value wide = convert(raw, is_narrow ? lane_type(atom.range) : S64);
  return is_trusted ? wide : min(max(wide, atom.range.min), atom.range.max);
}

kernel::Value Indices::holds(const Bound& bound) {
  if (bound.always_holds() || bound.never_holds()) return builder_.boolean(bound.always_holds());
  const Range range = bound.index.range();
  const std::span<const Term> terms = bound.index.terms();
  // A lookup that is clamped to just outside the bound need not be clamped to be compared.
  if (terms[0].atom->kind == Atom::Kind::Lookup && bound.index == Index(Term{1, terms[0].atom}) &&
      bound.range.min == 0 && range.min < 0 && range.max > bound.range.max)
    return as_unsigned(convert(look_up_(*terms[0].atom), S64)) <= bound.range.max;

  if (range.min >= bound.range.min) return value(bound.index) <= bound.range.max;
  if (range.max <= bound.range.max) return value(bound.index) >= bound.range.min;
  return as_unsigned(value(bound.index - bound.range.min)) < bound.range.count();
}

kernel::Value Indices::holds(std::span<const Bound> bounds) {
  kernel::Values conditions;
  for (const Bound& bound : bounds) conditions.push_back(holds(bound));
  std::ranges::stable_sort(conditions, {}, [&](kernel::Value condition) { return builder_.depth(condition); });
  kernel::Value all = builder_.boolean(true);
  for (kernel::Value condition : conditions) all = all & condition;
  return all;
}

}  // namespace treadle
