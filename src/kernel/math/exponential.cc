// Exponentials, logarithms and their relatives.
#include <cmath>
#include <numbers>

#include "kernel/math/coefficients.h"
#include "kernel/math/functions.h"

namespace treadle::kernel::math {
namespace {

using std::numbers::ln2;

// Beyond these, exp(x) rounds to infinity, rounds to zero, and vanishes beside 1.
double overflow_limit(Value x) { return (exponent_bias(x) + 1.25) * ln2; }
double underflow_limit(Value x) { return -(exponent_bias(x) + mantissa_bits(x) + 1) * ln2; }
double negligible_limit(Value x) { return -(mantissa_bits(x) + 4) * ln2; }

// 2^n for the n in the low bits, which must be the exponent of a normal number.
Value power_of_two(Value n) {
  const Value model = from_bits(n);
  return from_bits((n + exponent_bias(model)) << mantissa_bits(model));
}

// Two factors of 2^n, for an n of up to twice that range.
std::pair<Value, Value> power_of_two_factors(Value n) {
  const Value model = from_bits(n);
  const Value sum_of_fields = n + 2 * exponent_bias(model);
  const Value first = (sum_of_fields << (mantissa_bits(model) - 1)) & exponent_mask(model);
  return {from_bits(first), from_bits((sum_of_fields << mantissa_bits(model)) - first)};
}

// exp(x) = 2^n * (1 + excess). The excess is also head + tail, which is more precise since the head is exact.
struct Exponential {
  Value n, excess, head, tail;
};

// `x_low` is a small addend to x, or nothing.
Exponential reduced_exp(Value x, const Constants& coefficients, Value x_low = {}) {
  const Whole n = nearest_whole(x, std::numbers::log2e);
  const Value head = mad(n.number, -kLn2.of(x)[0], x);
  const Value low = x_low ? mad(n.number, -kLn2.of(x)[1], x_low) : n.number * -kLn2.of(x)[1];
  const Value r = x_low ? head + low : mad(n.number, -kLn2.of(x)[1], head);
  const Value curve = polynomial(r, coefficients);
  return {n.low_bits, mad(r * r, curve, r), head, mad(r * r, curve, low)};
}

// 2^n * (1 + excess), which overflows and underflows as it should.
Value scaled(Value excess, Value n) {
  const auto [first, second] = power_of_two_factors(n);
  return mad(excess, first, first) * second;
}

// log(1 + f) - f + `addend`, from 2 atanh(s) where s = f / (2 + f), so that 2 s = f - s f.
Value log_tail(Value f, Value addend) {
  const Value s = f / (f + 2);
  return mad(s, mad(s * s, polynomial(s * s, kLog), -f), addend);
}

// log(2^exponent * (1 + f))
Value reduced_log(Value f, Value exponent) {
  const Value n = small_integer_to_float(exponent);
  const Value tail = log_tail(f, n * kLn2.of(f)[1]);
  return mad(n, kLn2.of(f)[0], f) + tail;
}

// `usual` where x is positive and finite, and elsewhere the logarithm of x.
Value with_log_limits(Value x, Value usual) {
  const Value limit = select(x < 0, like(x, kNan), select(equal(x, 0), -kInfinity, x));
  return select((x > 0) & (x < kInfinity), usual, limit);
}

// The logarithm of a positive finite x, with about ten bits to spare.
Sum precise_log(Value x, bool strict) {
  const auto [mantissa, exponent] = decompose(x, strict);
  const Value n = small_integer_to_float(exponent);
  const Value f = mantissa - 1;
  const Sum denominator = exact_sum(like(x, 2), f);
  const Value inverse = 1 / denominator.high;
  const Value s = f * inverse;
  const Value s_low = mad(-s, denominator.low, residual(-s, denominator.high, f)) * inverse;

  const Sum square = exact_product(s, s);
  const Sum cube = exact_product(square.high, s);
  const std::span<const double> two_thirds = kTwoThirds.of(x);
  const Sum second_term = exact_product(cube.high, like(x, two_thirds[0]));
  const Sum first = exact_sum(n * kLn2.of(x)[0], s + s);
  const Sum second = exact_sum(first.high, second_term.high);

  Value low = mad(n, kLn2.of(x)[1], first.low + second.low + second_term.low);
  low = mad(mad(square.low, s, cube.low), two_thirds[0], low);
  low = mad(s_low, mad(square.high, mad(square.high, 2, 2), 2), low);
  low = mad(cube.high, mad(square.high, polynomial(square.high, kPreciseLog), two_thirds[1]), low);
  return exact_sum(second.high, low);
}

Value is_whole(Value x) { return equal(apply(Op::Floor, x), x); }

}  // namespace

Value exp(Value x) {
  const Exponential e = reduced_exp(clamp(x, underflow_limit(x), overflow_limit(x)), kExp);
  return scaled(e.excess, e.n);
}

Value exp2(Value x) {
  const Value bounded = clamp(x, underflow_limit(x) / ln2, overflow_limit(x) / ln2);
  const Whole n = nearest_whole(bounded, 1);
  const Value r = (bounded - n.number) * ln2;
  return scaled(mad(r * r, polynomial(r, kExp), r), n.low_bits);
}

Value expm1(Value x) {
  const Exponential e = reduced_exp(clamp(x, negligible_limit(x), overflow_limit(x)), kExpm1);
  const Value half_scale = power_of_two(e.n - 1);  // 2^n itself may overflow where the result does not.
  const Value half = mad(half_scale, e.tail, mad(half_scale, e.head, half_scale - 0.5));
  return select(abs(x) < std::exp(negligible_limit(x)), x, half + half);
}

// With exp(-x) = (1 + excess) / scale, this is scale / (1 + scale + excess), whose denominator is rounded only once.
Value logistic(Value x) {
  const Exponential e = reduced_exp(clamp(-x, negligible_limit(x), -underflow_limit(x)), kExp);
  const auto [first, second] = power_of_two_factors(-e.n);
  const Value scale = first * second;
  const Sum base = exact_sum(like(x, 1), scale);
  return scale / (base.high + (e.excess + base.low));
}

// One polynomial serves both near zero and, through the addition formula, for the rest r = x - n log(2) / 2.
Value tanh(Value x) {
  const Value a = min(-negligible_limit(x) / 2, abs(x));
  const Value is_near_zero = a < 0.625;
  const Whole minus_n = nearest_whole(a, -2 / ln2);
  const Value r = select(is_near_zero, a, mad(minus_n.number, ln2 / 2, a));
  const Value t = mad(r * r * r, polynomial(r * r, kTanh), r);
  const Value decay = power_of_two(minus_n.low_bits);
  const Value half_gap = mad(-decay, t, decay) / mad(t, 1 - decay, 1 + decay);
  return copy_sign(select(is_near_zero, t, mad(half_gap, -2, 1)), x);
}

Value erf(Value x) {
  const Value a = abs(x);
  // Unless it is fused, the product of a tiny number could be flushed where the sum would not.
  const Value excess = polynomial(a * a, kErf);
  const Value near_zero = x.builder->machine().has_fma ? fma(a, excess, a) : (a * 16 * excess + a * 16) * (1.0 / 16);
  const Value root = polynomial(min(kErfIsOne.of(x)[0], a) - 1, kErfcRoot);
  return copy_sign(select(a < 1, near_zero, mad(-(root * root), root * root, 1)), x);
}

Value log(Value x, bool strict) {
  const auto [mantissa, exponent] = decompose(x, strict);
  return with_log_limits(x, reduced_log(mantissa - 1, exponent));
}

Value log2(Value x, bool strict) {
  const auto [mantissa, exponent] = decompose(x, strict);
  const std::span<const double> log2e = kLog2e.of(x);
  const Value f = mantissa - 1;
  const Value tail = log_tail(f, f * (log2e[1] / log2e[0])) * log2e[0];
  return with_log_limits(x, residual(f, like(x, log2e[0]), tail) + small_integer_to_float(exponent));
}

// 1 + x gives only the exponent; the mantissa comes from x itself, as x / 2^n + (1 / 2^n - 1).
Value log1p(Value x) {
  const Value exponent = decompose(x + 1, false).exponent;
  const Value field = exponent << mantissa_bits(x);
  const Value inverse_scale = from_bits(max(bits_of(like(x, 1)) - field, 0));
  const Value f = from_bits(bits_of(x) - field) + (inverse_scale - 1);
  return select(equal(x, 0), x, with_log_limits(x + 1, reduced_log(f, exponent)));
}

Value pow(Value x, Value y, bool strict) {
  const Value a = abs(x);
  const Sum logarithm = precise_log(a, strict);
  const Sum product = exact_product(y, with_log_limits(a, logarithm.high));
  const Value high = clamp(product.high, underflow_limit(x), overflow_limit(x));
  const Value low = select(equal(high, product.high), mad(y, logarithm.low, product.low), 0);
  const Exponential e = reduced_exp(high, kExp, low);
  // Adding the head and tail keeps the error before the last rounding under half an ulp: exact powers come out exact.
  const Value magnitude = select(equal(y, 0) | equal(a, 1), 1, scaled(e.head + e.tail, e.n));
  const Value of_whole_power = select(is_whole(y * 0.5), magnitude, copy_sign(magnitude, x));
  return select(is_whole(y), of_whole_power, select((x < 0) & (a < kInfinity), kNan, magnitude));
}

}  // namespace treadle::kernel::math
