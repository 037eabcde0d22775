#include "kernel/math/library.h"

#include <cmath>
#include <numbers>

#include "kernel/math/elementwise.h"
#include "kernel/math/floats.h"
#include "kernel/math/functions.h"

namespace treadle::kernel::math {
namespace {

using std::numbers::ln2;

struct Call {
  Value x, y, z;
  bool strict;
};
using C = const Call&;

Value sqrt(Value x) { return apply(Op::Sqrt, x); }
Value truth(const Call& call, Value holds) { return select(holds, like(call.x, 1), 0); }
// Beyond this, 1 vanishes beside x.
double huge(Value x) { return std::ldexp(1.0, mantissa_bits(x) + 2); }

// exp(a) / 2, which is finite a little beyond where exp(a) is.
Value half_exp(Value a) { return (0.5 * exp(0.5 * a)) * exp(0.5 * a); }

Value sinh(const Call& call) {
  const Value a = abs(call.x), grown = expm1(a);
  return copy_sign(select(grown < huge(a), 0.5 * (grown + grown / (grown + 1)), half_exp(a)), call.x);
}

Value cosh(const Call& call) {
  const Value a = abs(call.x), grown = exp(a);
  return select(grown < huge(a), 0.5 * (grown + 1 / grown), half_exp(a));
}

Value asinh(const Call& call) {
  const Value a = abs(call.x), is_huge = a > huge(a);
  const Value logarithm = log1p(select(is_huge, a, a + a * a / (1 + sqrt(1 + a * a))));
  return copy_sign(select(is_huge, logarithm + ln2, logarithm), call.x);
}

Value acosh(const Call& call) {
  const Value excess = call.x - 1, is_huge = excess > huge(excess);
  const Value logarithm = log1p(select(is_huge, excess, excess + sqrt(excess * (call.x + 1))));
  return select(excess < 0, kNan, select(is_huge, logarithm + ln2, logarithm));
}

Value hypot(const Call& call) {
  const Value a = abs(call.x), b = abs(call.y), larger = maximum(a, b), ratio = minimum(a, b) / larger;
  return select(equal(a, kInfinity) | equal(b, kInfinity), kInfinity,
                select(equal(larger, 0), 0, larger * sqrt(mad(ratio, ratio, 1))));
}

template <ScalarOp Function>
Value same_as(const Call& call) {
  Values operands{call.x, call.y, call.z};
  operands.resize(info(Function).arity);
  return emit_elementwise(Function, call.x.element(), call.x.element(), operands, call.strict);
}

struct Entry {
  std::string_view name;
  int arity;
  Value (*emit)(const Call&);
};

constexpr Entry kLibrary[] = {
    {"acos", 1, [](C c) { return atan2(sqrt((1 - c.x) * (1 + c.x)), c.x); }},
    {"acosh", 1, acosh},
    {"asin", 1, [](C c) { return atan2(c.x, sqrt((1 - c.x) * (1 + c.x))); }},
    {"asinh", 1, asinh},
    {"atan", 1, [](C c) { return atan2(c.x, like(c.x, 1)); }},
    {"atan2", 2, same_as<ScalarOp::Atan2>},
    {"atanh", 1, [](C c) { return 0.5 * (log1p(c.x) - log1p(-c.x)); }},
    {"cbrt", 1, same_as<ScalarOp::Cbrt>},
    {"ceil", 1, same_as<ScalarOp::Ceil>},
    {"copysign", 2, [](C c) { return copy_sign(c.x, c.y); }},
    {"cos", 1, same_as<ScalarOp::Cos>},
    {"cosh", 1, cosh},
    {"divide", 2, same_as<ScalarOp::Divide>},
    {"erf", 1, same_as<ScalarOp::Erf>},
    {"exp", 1, same_as<ScalarOp::Exp>},
    {"exp10", 1, [](C c) { return pow(like(c.x, 10), c.x, c.strict); }},
    {"exp2", 1, same_as<ScalarOp::Exp2>},
    {"expm1", 1, same_as<ScalarOp::Expm1>},
    {"fabs", 1, same_as<ScalarOp::Abs>},
    {"fdim", 2, [](C c) { return select(c.x <= c.y, 0, c.x - c.y); }},
    {"fdivide", 2, same_as<ScalarOp::Divide>},
    {"finite", 1, [](C c) { return truth(c, abs(c.x) < kInfinity); }},
    {"floor", 1, same_as<ScalarOp::Floor>},
    {"fma", 3, same_as<ScalarOp::MultiplyAdd>},
    {"fmax", 2, [](C c) { return select(is_nan(c.y), c.x, max(c.x, c.y)); }},
    {"fmin", 2, [](C c) { return select(is_nan(c.y), c.x, min(c.x, c.y)); }},
    {"fmod", 2, same_as<ScalarOp::Remainder>},
    {"hypot", 2, hypot},
    {"isfinite", 1, [](C c) { return truth(c, abs(c.x) < kInfinity); }},
    {"isinf", 1, [](C c) { return truth(c, equal(abs(c.x), kInfinity)); }},
    {"isnan", 1, [](C c) { return truth(c, is_nan(c.x)); }},
    {"llrint", 1, same_as<ScalarOp::RoundToEven>},
    {"llround", 1, same_as<ScalarOp::RoundAwayFromZero>},
    {"log", 1, same_as<ScalarOp::Log>},
    {"log10", 1, [](C c) { return log(c.x, c.strict) * std::numbers::log10e; }},
    {"log1p", 1, same_as<ScalarOp::Log1p>},
    {"log2", 1, same_as<ScalarOp::Log2>},
    {"lrint", 1, same_as<ScalarOp::RoundToEven>},
    {"lround", 1, same_as<ScalarOp::RoundAwayFromZero>},
    {"nearbyint", 1, same_as<ScalarOp::RoundToEven>},
    {"pow", 2, same_as<ScalarOp::Power>},
    {"powi", 2, same_as<ScalarOp::Power>},
    {"rint", 1, same_as<ScalarOp::RoundToEven>},
    {"round", 1, same_as<ScalarOp::RoundAwayFromZero>},
    {"rsqrt", 1, same_as<ScalarOp::Rsqrt>},
    {"saturate", 1, [](C c) { return min(max(c.x, 0), 1); }},
    {"signbit", 1, [](C c) { return truth(c, bits_of(c.x) < 0); }},
    {"sin", 1, same_as<ScalarOp::Sin>},
    {"sinh", 1, sinh},
    {"sqrt", 1, same_as<ScalarOp::Sqrt>},
    {"tan", 1, same_as<ScalarOp::Tan>},
    {"tanh", 1, same_as<ScalarOp::Tanh>},
    {"trunc", 1, [](C c) { return apply(Op::Truncate, c.x); }},
};

const Entry* find(std::string_view name) {
  const Entry* found = std::ranges::find(kLibrary, name, &Entry::name);
  return found == std::end(kLibrary) ? nullptr : found;
}

}  // namespace

std::string_view library_name(std::string_view symbol) {
  for (const std::string_view prefix : {"__nv_fast_", "__nv_", "__ocml_native_", "__ocml_"}) {
    if (!symbol.starts_with(prefix)) continue;
    symbol.remove_prefix(prefix.size());
    for (const std::string_view suffix : {"", "f", "d", "_f16", "_f32", "_f64"})
      if (symbol.ends_with(suffix))
        if (const Entry* entry = find(symbol.substr(0, symbol.size() - suffix.size()))) return entry->name;
    break;
  }
  return {};
}

int library_arity(std::string_view name) { return find(name) ? find(name)->arity : 0; }

Value library_function(std::string_view name, const Values& operands, bool strict) {
  Values padded = operands;
  padded.resize(3);
  return find(name)->emit({padded[0], padded[1], padded[2], strict});
}

}  // namespace treadle::kernel::math
