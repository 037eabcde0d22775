#include <algorithm>

#include "graph/shape_rules.h"
#include "import/lower/rules.h"

namespace treadle::lower {
namespace {

using enum ElementType;

// Builder::apply would let a scalar pass for an array.
void require_same_type(const Site& site, Value a, Value b) {
  site.require(a.type() == b.type(), "has operands {} and {}; types must match", a.type(), b.type());
}

Values compare(const Site& site) {
  using Comparison = Array (*)(Array, Array);
  constexpr Comparison kComparisons[] = {formula::equal, formula::not_equal, formula::operator>=, formula::operator>,
                                         formula::operator<=, formula::operator<};
  const Comparison comparison = kComparisons[site.choice("comparison_direction", {"EQ", "NE", "GE", "GT", "LE", "LT"})];
  require_same_type(site, site.operand(0), site.operand(1));
  if (site.attribute("compare_type").text() != "TOTALORDER") return {comparison(site.array(0), site.array(1))};
  const Array lhs = total_order_key(site.array(0));
  return {comparison(lhs, total_order_key(site.array(1)))};
}

Values select_elements(const Site& site) {
  require_same_type(site, site.operand(1), site.operand(2));
  return {select(site.array(0), site.array(1), site.array(2))};
}

Values clamp(const Site& site) {
  return {call(ScalarOp::Minimum, call(ScalarOp::Maximum, site.array(1), site.array(0)), site.array(2))};
}

Dims with_last(const Dims& dims, int64_t size) { return joined(dims, std::array{size}); }

// The type that holds the bits of `element` as an unsigned number.
ElementType bits_type(const Site& site, ElementType element) {
  if (bit_width(element) == 6) site.unsupported("between a 6-bit type and one of another width");
  return element == Bool ? Bool : integer_type(bit_width(element), false);
}

// How far each piece along the last dim is from the lowest bit of the whole.
Array piece_shifts(Builder& builder, const TensorType& type, ElementType piece) {
  return Array(builder, builder.iota(type, type.rank() - 1)) * bit_width(piece);
}

Value split_bits(const Site& site, Value whole, ElementType piece) {
  Builder& builder = site.builder();
  const Value bits = builder.bitcast(whole, bits_type(site, whole.element()));
  const Dims dims = with_last(whole.dims(), bit_width(whole.element()) / bit_width(piece));
  const Value copies = builder.broadcast(bits, dims, sequence(whole.rank()));
  Array pieces = Array(builder, copies) >> piece_shifts(builder, copies.type(), piece);
  if (piece == Bool) pieces = pieces & 1;
  return pieces.as(bits_type(site, piece)).bitcast(piece);
}

Value join_bits(const Site& site, Value pieces, ElementType whole) {
  Builder& builder = site.builder();
  const ElementType piece = pieces.element();
  const ElementType bits = bits_type(site, whole);
  site.require(pieces.rank() > 0 && pieces.dims().back() == bit_width(whole) / bit_width(piece),
               "cannot make {} from the last dim of {}", whole, pieces.type());
  const Array widened = Array(builder, pieces).bitcast(bits_type(site, piece)).as(bits);
  const Array placed = widened << piece_shifts(builder, pieces.type().with(bits), piece);
  return builder.bitcast(builder.reduce(placed, builder.integer(bits, 0), ScalarOp::Or, {pieces.rank() - 1}), whole);
}

Value change_width(const Site& site, Value value, ElementType element) {
  if (bit_width(value.element()) == bit_width(element)) return site.builder().bitcast(value, element);
  return bit_width(value.element()) > bit_width(element) ? split_bits(site, value, element)
                                                         : join_bits(site, value, element);
}

// Complex numbers go by way of their parts, laid along a last dim.
Values bitcast_convert(const Site& site) {
  Builder& builder = site.builder();
  Value value = site.operand(0);
  const ElementType from = value.element();
  const ElementType to = site.declared().element;
  site.require(is(from, kAnyValue) && is(to, kAnyValue), "does not accept tokens");
  if (from == to || (!is(from, kComplex) && !is(to, kComplex))) return {change_width(site, value, to)};

  Dims dims = value.dims();
  if (bit_width(from) > bit_width(to)) dims.push_back(bit_width(from) / bit_width(to));
  if (bit_width(from) < bit_width(to) && !dims.empty()) dims.pop_back();
  if (is(from, kComplex)) {
    const auto column = [&](Array part) { return builder.reshape(part, with_last(value.dims(), 1)); };
    value = builder.concatenate({column(real(site.array(0))), column(imag(site.array(0)))}, value.rank());
  }
  if (const int64_t pieces = bit_width(real_type(to)) / bit_width(value.element()); pieces > 1)
    value = builder.reshape(value, {value.type().size() / pieces, pieces});
  value = change_width(site, value, real_type(to));
  if (!is(to, kComplex)) return {builder.reshape(value, dims)};
  value = builder.reshape(value, with_last(dims, 2));
  const auto part = [&](int64_t i) {
    return builder.reshape(builder.slice_along(value, value.rank() - 1, i, i + 1), dims);
  };
  return {builder.apply(ScalarOp::Complex, {part(0), part(1)})};
}

// Rounds the mantissa to nearest, ties to even, then sends exponents out of range to infinity or zero.
Array with_precision(Array x, int64_t exponent_bits, int64_t mantissa_bits) {
  const ElementInfo& format = info(x.element());
  Array bits = x.bitcast(integer_type(format.bits, false));
  if (mantissa_bits < format.mantissa_bits) {
    const int64_t dropped = format.mantissa_bits - mantissa_bits;
    const uint64_t last_kept = uint64_t{1} << dropped;
    const Array is_odd = (bits >> bits.like(dropped)) & 1;
    bits = (bits + is_odd + bits.like(last_kept / 2 - 1)) & bits.like(-last_kept);
  }
  if (exponent_bits < format.exponent_bits) {
    const auto exponent_field = [&](uint64_t biased) { return bits.like(biased << format.mantissa_bits); };
    const uint64_t reduced_bias = (uint64_t{1} << (exponent_bits - 1)) - 1;
    const Array infinity = exponent_field((uint64_t{1} << format.exponent_bits) - 1);
    const Array exponent = bits & infinity;
    const Array zero = bits & exponent_field(uint64_t{1} << format.exponent_bits);
    bits = select(exponent > exponent_field(format.bias + reduced_bias), zero | infinity, bits);
    bits = select(exponent <= exponent_field(format.bias - reduced_bias), zero, bits);
  }
  // Without a mantissa there is no NaN.
  return select(not_equal(x, x), mantissa_bits > 0 ? x : x.like(INFINITY), bits.bitcast(x.element()));
}

Values reduce_precision(const Site& site) {
  const Array x = site.array(0);
  const int64_t exponent_bits = site.integer("exponent_bits");
  const int64_t mantissa_bits = site.integer("mantissa_bits");
  site.require(is(x.element(), kFloat), "does not accept {}", x.type());
  site.require(exponent_bits >= 1 && mantissa_bits >= 0, "has the format e{}m{}", exponent_bits, mantissa_bits);
  const ElementInfo& format = info(x.element());
  if (exponent_bits >= format.exponent_bits && mantissa_bits >= format.mantissa_bits) return {x};
  const Array ieee = format.specials == FloatSpecials::Ieee ? x : x.as(F32);
  const int64_t kept_exponent =
      exponent_bits < format.exponent_bits ? exponent_bits : info(ieee.element()).exponent_bits;
  return {with_precision(ieee, kept_exponent, mantissa_bits).as(x.element())};
}

Values fma(const Site& site) {
  const ElementType element = site.array(0).element();
  site.require(is(element, kFloat), "does not accept {}", element);
  Values operands = site.operands();
  for (Value& operand : operands) {
    site.require(operand.type() == site.array(0).type(), "mixes {} with {}", operand.type(), site.array(0).type());
    if (bit_width(element) < 32) operand = site.builder().convert(operand, F64);
  }
  return {site.builder().convert(site.builder().apply(ScalarOp::MultiplyAdd, operands), element)};
}

}  // namespace

Array total_order_key(Array x) {
  if (!is(x.element(), kFloat)) return x;
  const Array wide = bit_width(x.element()) < 16 ? x.as(F32) : x;
  const int width = bit_width(wide.element());
  const Array bits = wide.bitcast(integer_type(width, true));
  return select(bits < 0, bits ^ bits.like((uint64_t{1} << (width - 1)) - 1), bits);
}

Rules elementwise_rules() {
  Rules rules = {
      {"bitcast_convert", 1, bitcast_convert},
      {"clamp", 3, clamp},
      {"compare", 2, compare},
      {"convert", 1, [](const Site& site) { return Values{site.array(0).as(site.declared().element)}; }},
      {"fma", 3, fma},
      {"reduce_precision", 1, reduce_precision},
      {"select", 3, select_elements},
  };
  using enum ScalarOp;
  constexpr ScalarOp kOurOwn[] = {MultiplyAdd, Equal, NotEqual, Less, LessEqual, Select, Convert, Bitcast};
  for (const ScalarOpInfo& function : scalar_ops()) {
    if (std::ranges::count(kOurOwn, function.op) > 0) continue;
    rules.emplace_back(std::string(function.name), function.arity, [op = function.op](const Site& site) {
      const ElementType result = result_element(op, site.operands().back().element());
      return site.builder().add(op::Elementwise{op, result}, site.operands(), {});
    });
  }
  return rules;
}

}  // namespace treadle::lower
