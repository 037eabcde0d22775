#include <cmath>
#include <numbers>

#include "import/lower/rules.h"

namespace treadle::lower {
namespace {

using enum ElementType;

// The default algorithm is Philox, as on XLA:CPU.
Values random_bits(const Site& site, Dims dims) {
  const bool philox = site.choice("rng_algorithm", {"THREE_FRY", "PHILOX", "DEFAULT"}) != 0;
  return site.builder().add(op::RandomBits{philox, {site.declared(1).element, std::move(dims)}}, {site.operand(0)}, {});
}

// Bits from a state that the runtime has not handed out before.
Array fresh_bits(const Site& site, const Dims& dims) {
  const Value state = call_with_side_effect(site, "treadle.random_state", {}, {}, TensorType{U64, {2}});
  return {site.builder(), site.builder().add(op::RandomBits{true, {U64, dims}}, {state}, {})[1]};
}

// In [0, 1), with as many bits as `element` can hold.
Array fresh_fractions(const Site& site, const Dims& dims, ElementType element) {
  const int bits = info(element).mantissa_bits + 1;
  return (fresh_bits(site, dims) >> (64 - bits)).as(F64) * std::ldexp(1.0, -bits);
}

Array uniform(const Site& site, const Dims& dims, Array low, Array high) {
  const ElementType element = low.element();
  if (!is(element, kFloat)) {
    const Array offset = call(ScalarOp::Remainder, fresh_bits(site, dims), high.as(U64) - low.as(U64));
    return (low.as(U64) + offset).as(element);
  }
  const Array value = (low.as(F64) + (high.as(F64) - low.as(F64)) * fresh_fractions(site, dims, element)).as(element);
  return select(value < high, value, low);  // Rounding may reach the bound, which is excluded.
}

// By the Box-Muller transform.
Array normal(const Site& site, const Dims& dims, Array mean, Array deviation) {
  const Array radius = sqrt(-2 * log1p(-fresh_fractions(site, dims, F64)));
  const Array standard = radius * cos(2 * std::numbers::pi * fresh_fractions(site, dims, F64));
  return (mean.as(F64) + deviation.as(F64) * standard).as(mean.element());
}

Values rng(const Site& site) {
  site.require(is(site.operand(0).element(), kBool | kInteger | kFloat), "does not accept {}", site.operand(0).type());
  const Dims dims = site.operands().size() > 2 ? site.known(site.operand(2)) : site.static_result().dims;
  const auto distribution = site.choice("rng_distribution", {"UNIFORM", "NORMAL"}) == 0 ? uniform : normal;
  return {distribution(site, dims, site.array(0), site.array(1))};
}

}  // namespace

Rules random_rules() {
  using S = const Site&;
  return {
      {"rng", kVariadic, rng},
      {"rng_bit_generator", 1, [](S site) { return random_bits(site, site.static_result(1).dims); }},
      {"@stablehlo.dynamic_rng_bit_generator", 2,
       [](S site) { return random_bits(site, site.known(site.operand(1))); }},
  };
}

}  // namespace treadle::lower
