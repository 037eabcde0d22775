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
Expr fresh_bits(const Site& site, const Dims& dims) {
  const Value state = call_with_side_effect(site, "treadle.random_state", {}, {}, TensorType{U64, {2}});
  return {site.builder(), site.builder().add(op::RandomBits{true, {U64, dims}}, {state}, {})[1]};
}

// In [0, 1), with as many bits as `element` can hold.
Expr fresh_fractions(const Site& site, const Dims& dims, ElementType element) {
  const int bits = info(element).mantissa_bits + 1;
  return (fresh_bits(site, dims) >> (64 - bits)).to(F64) * std::ldexp(1.0, -bits);
}

Expr uniform(const Site& site, const Dims& dims, const Expr& low, const Expr& high) {
  const ElementType element = low.element();
  if (!is(element, kFloat)) {
    const Expr offset = apply(ScalarOp::Remainder, {fresh_bits(site, dims), high.to(U64) - low.to(U64)});
    return (low.to(U64) + offset).to(element);
  }
  const Expr value = (low.to(F64) + (high.to(F64) - low.to(F64)) * fresh_fractions(site, dims, element)).to(element);
  return select(value < high, value, low);  // Rounding may reach the bound, which is excluded.
}

// By the Box-Muller transform.
Expr normal(const Site& site, const Dims& dims, const Expr& mean, const Expr& deviation) {
  const Expr radius = sqrt(-2 * log1p(-fresh_fractions(site, dims, F64)));
  const Expr standard = radius * cos(2 * std::numbers::pi * fresh_fractions(site, dims, F64));
  return (mean.to(F64) + deviation.to(F64) * standard).to(mean.element());
}

Values rng(const Site& site) {
  site.require(is(site.operand(0).element(), kBool | kInteger | kFloat), "does not accept {}", site.operand(0).type());
  const Dims dims = site.operands().size() > 2 ? site.known(site.operand(2)) : site.static_result().dims;
  const auto distribution = site.choice("rng_distribution", {"UNIFORM", "NORMAL"}) == 0 ? uniform : normal;
  return {distribution(site, dims, site.expr(0), site.expr(1)).value()};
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
