#include "interp/element.h"

#include <bit>
#include <cmath>
#include <numbers>

#include "support/error.h"

namespace treadle::interp {
namespace {

using enum ScalarOp;

uint64_t all_ones(ElementType type) { return ~uint64_t{0} >> (64 - bit_width(type)); }
int64_t sign_extended(ElementType type, uint64_t bits) {
  const int unused = 64 - bit_width(type);
  return static_cast<int64_t>(bits << unused) >> unused;
}

// Rounding to odd first lets the second rounding give what a single one would.
uint64_t encode_real(ElementType type, WideReal value) {
  double nearest = static_cast<double>(value);
  const bool inexact = std::isfinite(nearest) && nearest != value;
  if (type != ElementType::F64 && inexact && (std::bit_cast<uint64_t>(nearest) & 1) == 0)
    nearest = std::nextafter(nearest, value > nearest ? INFINITY : -INFINITY);
  return encode_float(type, nearest);
}

[[noreturn]] void undefined(ScalarOp function, std::string_view domain) {
  throw CompilerBug("{} is not defined on {}", info(function).name, domain);
}

template <typename Number>
bool compare(ScalarOp function, Number a, Number b) {
  switch (function) {
    case Equal: return a == b;
    case NotEqual: return a != b;
    case Less: return a < b;
    default: return a <= b;
  }
}

// Integers.

uint64_t integer_power(uint64_t base, uint64_t exponent, bool is_signed) {
  const bool is_unit = base == 1 || base == ~uint64_t{0};
  if (is_signed && static_cast<int64_t>(exponent) < 0 && !is_unit) return 0;
  uint64_t power = 1;
  for (; exponent != 0; exponent >>= 1, base *= base)
    if (exponent & 1) power *= base;
  return power;
}

// Operands are extended to 64 bits; only the low bits of the result count.
uint64_t integer_function(ScalarOp function, ElementType type, uint64_t a, uint64_t b) {
  const bool is_signed = is(type, kSigned);
  const auto signed_a = static_cast<int64_t>(a);
  const auto signed_b = static_cast<int64_t>(b);
  const uint64_t width = bit_width(type);
  const uint64_t bits = a & all_ones(type);
  const uint64_t shift = b & all_ones(type);
  const bool less = is_signed ? signed_a < signed_b : a < b;
  switch (function) {
    case Add: return type == ElementType::Bool ? a | b : a + b;
    case Subtract: return a - b;
    case Multiply: return a * b;
    case Divide:
      if (b == 0) return ~uint64_t{0};
      if (!is_signed) return a / b;
      return signed_b == -1 ? -a : signed_a / signed_b;
    case Remainder:
      if (b == 0) return a;
      if (!is_signed) return a % b;
      return signed_b == -1 ? 0 : signed_a % signed_b;
    case Maximum: return less ? b : a;
    case Minimum: return less ? a : b;
    case Power: return integer_power(a, b, is_signed);
    case And: return a & b;
    case Or: return a | b;
    case Xor: return a ^ b;
    case Not: return ~a;
    case ShiftLeft: return shift < width ? a << shift : 0;
    case ShiftRightArithmetic: return sign_extended(type, a) >> std::min(shift, width - 1);
    case ShiftRightLogical: return shift < width ? bits >> shift : 0;
    case Popcount: return std::popcount(bits);
    case CountLeadingZeros: return width - std::bit_width(bits);
    case Negate: return -a;
    case Abs: return is_signed && signed_a < 0 ? -a : a;
    case Sign: return is_signed && signed_a < 0 ? -1 : static_cast<int>(a != 0);
    case Equal:
    case NotEqual:
    case Less:
    case LessEqual:
      return static_cast<uint64_t>(is_signed ? compare(function, signed_a, signed_b) : compare(function, a, b));
    default: undefined(function, "integers");
  }
}

// Floats.

template <typename Wide>
Wide transcendental(ScalarOp function, Wide a, Wide b) {
  switch (function) {
    case Power: return std::pow(a, b);
    case Atan2: return std::atan2(a, b);
    case Rsqrt: return 1 / std::sqrt(a);
    case Cbrt: return std::cbrt(a);
    case Exp: return std::exp(a);
    case Exp2: return std::exp2(a);
    case Expm1: return std::expm1(a);
    case Log: return std::log(a);
    case Log2: return std::log2(a);
    case Log1p: return std::log1p(a);
    case Logistic: return 1 / (1 + std::exp(-a));
    case Sin: return std::sin(a);
    case Cos: return std::cos(a);
    case Tan: return std::tan(a);
    case Tanh: return std::tanh(a);
    case Erf: return std::erf(a);
    default: undefined(function, "floats");
  }
}

double maximum(double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) ? a : b;
  return a > b || (a == b && std::signbit(b)) ? a : b;
}

// Double has more than twice the precision of the narrower types, so rounding their arithmetic again does no harm.
double float_function(ScalarOp function, ElementType type, double a, double b, double c) {
  switch (function) {
    case Add: return a + b;
    case Subtract: return a - b;
    case Multiply: return a * b;
    case Divide: return a / b;
    case Remainder: return std::fmod(a, b);
    case Maximum: return maximum(a, b);
    case Minimum: return -maximum(-a, -b);
    case MultiplyAdd:
      if (type == ElementType::F64) return std::fma(a, b, c);
      return std::fma(static_cast<float>(a), static_cast<float>(b), static_cast<float>(c));
    case Negate: return -a;
    case Abs: return std::abs(a);
    case Sign: return a == 0 || std::isnan(a) ? a : std::copysign(1.0, a);
    case Floor: return std::floor(a);
    case Ceil: return std::ceil(a);
    case RoundAwayFromZero: return std::round(a);
    case RoundToEven: return std::nearbyint(a);
    case Sqrt: return std::sqrt(a);
    default:
      if (type == ElementType::F64) return static_cast<double>(transcendental<WideReal>(function, a, b));
      return transcendental(function, a, b);
  }
}

Element apply_to_floats(ScalarOp function, ElementType type, Element a, Element b, Element c) {
  const double x = decode_float(type, a.bits);
  const double y = decode_float(type, b.bits);
  if (function == IsFinite) return {static_cast<uint64_t>(std::isfinite(x))};
  if (info(function).result == ResultRule::Bool) return {static_cast<uint64_t>(compare(function, x, y))};
  const double z = function == MultiplyAdd ? decode_float(type, c.bits) : 0;
  return {encode_float(type, float_function(function, type, x, y, z))};
}

// Complex numbers.

// As in NumPy and XLA, and unlike C, an angle that is not finite makes both parts of these NaN.
constexpr WideComplex kComplexNan(NAN, NAN);

WideComplex complex_tanh(WideComplex z) {
  return std::isfinite(z.real()) && !std::isfinite(z.imag()) ? kComplexNan : std::tanh(z);
}

WideComplex complex_expm1(WideComplex z) {
  if (!std::isfinite(z.imag())) return kComplexNan;
  if (!(std::abs(z.real()) < 1)) return std::exp(z) - 1.0L;
  const auto half_sine = std::sin(z.imag() / 2);
  return {std::expm1(z.real()) * std::cos(z.imag()) - 2 * half_sine * half_sine, std::exp(z).imag()};
}

WideComplex complex_log1p(WideComplex z) {
  const WideComplex plain = std::log(z + 1.0L);
  if (!(std::abs(z) < 0.5)) return plain;
  return {std::log1p(2 * z.real() + std::norm(z)) / 2, plain.imag()};
}

WideComplex complex_power(WideComplex base, WideComplex exponent) {
  if (exponent == 0.0L || base == 1.0L) return 1;
  if (base == 0.0L && exponent.real() > 0) return 0;
  return std::exp(exponent.imag() == 0 ? exponent.real() * std::log(base) : exponent * std::log(base));
}

WideComplex complex_function(ScalarOp function, WideComplex a, WideComplex b) {
  const WideComplex i(0, 1);
  switch (function) {
    case Divide: return a / b;
    case Power: return complex_power(a, b);
    case Atan2: return -i * std::log((b + i * a) / std::sqrt(b * b + a * a));
    case Negate: return -a;
    case Abs: return std::abs(a);
    case Sign: return a == 0.0L ? a : a / std::abs(a);
    case Sqrt: return std::sqrt(a);
    case Rsqrt: return 1.0L / std::sqrt(a);
    case Cbrt: return std::cbrt(std::abs(a)) * std::exp(WideComplex(0, std::arg(a) / 3));
    case Exp: return std::exp(a);
    case Exp2: return std::exp(a * std::numbers::ln2_v<long double>);
    case Expm1: return complex_expm1(a);
    case Log: return std::log(a);
    case Log2: return std::log(a) * std::numbers::log2e_v<long double>;
    case Log1p: return complex_log1p(a);
    case Logistic: return 1.0L / (1.0L + std::exp(-a));
    case Sin: return std::sin(a);
    case Cos: return std::cos(a);
    case Tan: {
      const WideComplex turned = complex_tanh({-a.imag(), a.real()});
      return {turned.imag(), -turned.real()};
    }
    case Tanh: return complex_tanh(a);
    default: undefined(function, "complex numbers");
  }
}

bool compare_complex(ScalarOp function, WideComplex a, WideComplex b) {
  return a.real() == b.real() ? compare(function, a.imag(), b.imag()) : compare(function, a.real(), b.real());
}

Element apply_to_complex(const ScalarFunction& f, Element a, Element b) {
  const auto on_parts = [&](ScalarOp function, uint64_t x, uint64_t y) {
    return apply_to_floats(function, real_type(f.operand), {x}, {y}, {}).bits;
  };
  const auto times = [&](uint64_t x, uint64_t y) { return on_parts(Multiply, x, y); };
  if (f.function == Add || f.function == Subtract)
    return {on_parts(f.function, a.bits, b.bits), on_parts(f.function, a.imaginary_bits, b.imaginary_bits)};
  if (f.function == Multiply)
    return {on_parts(Subtract, times(a.bits, b.bits), times(a.imaginary_bits, b.imaginary_bits)),
            on_parts(Add, times(a.bits, b.imaginary_bits), times(a.imaginary_bits, b.bits))};

  const WideComplex x = complex_of(f.operand, a);
  const WideComplex y = complex_of(f.operand, b);
  if (f.result == ElementType::Bool) return {static_cast<uint64_t>(compare_complex(f.function, x, y))};
  if (f.function == Maximum) return compare_complex(LessEqual, y, x) ? a : b;
  if (f.function == Minimum) return compare_complex(LessEqual, x, y) ? a : b;
  return from_complex(f.result, complex_function(f.function, x, y));
}

// Conversions.

Element saturated(ElementType type, WideReal value) {
  if (std::isnan(value)) return {};
  const bool is_signed = is(type, kSigned);
  const uint64_t highest = all_ones(type) >> (is_signed ? 1 : 0);
  const int64_t lowest = is_signed ? static_cast<int64_t>(~highest) : 0;
  if (value >= static_cast<WideReal>(highest)) return {highest};
  if (value <= static_cast<WideReal>(lowest)) return from_integer(type, lowest);
  return from_integer(type, value < 0 ? static_cast<int64_t>(value) : static_cast<uint64_t>(value));
}

Element convert(Element element, ElementType from, ElementType to) {
  if (from == to) return element;
  if (is(from, kInexact)) {
    const WideComplex value = complex_of(from, element);
    if (to == ElementType::Bool) return {static_cast<uint64_t>(value.real() != 0)};
    return is(to, kInteger) ? saturated(to, value.real()) : from_complex(to, value);
  }
  const int64_t value = integer_of(from, element);
  if (to == ElementType::Bool) return {static_cast<uint64_t>(value != 0)};
  if (is(to, kInteger)) return from_integer(to, value);
  return from_complex(to, is(from, kSigned) ? static_cast<WideReal>(value) : static_cast<WideReal>(element.bits));
}

Element bitcast(Element element, ElementType from, ElementType to) {
  if (from == to) return element;
  if (from == ElementType::C64) return {element.bits | element.imaginary_bits << 32};
  return to == ElementType::C64 ? Element{element.bits & 0xffffffff, element.bits >> 32} : element;
}

}  // namespace

int64_t integer_of(ElementType type, Element element) {
  return is(type, kSigned) ? sign_extended(type, element.bits) : static_cast<int64_t>(element.bits);
}

Element from_integer(ElementType type, uint64_t value) { return {value & all_ones(type)}; }

WideComplex complex_of(ElementType type, Element element) {
  const ElementType part = real_type(type);
  return {decode_float(part, element.bits), part == type ? 0 : decode_float(part, element.imaginary_bits)};
}

Element from_complex(ElementType type, WideComplex value) {
  const ElementType part = real_type(type);
  return {encode_real(part, value.real()), part == type ? 0 : encode_real(part, value.imag())};
}

Element ScalarFunction::operator()(Element a, Element b, Element c) const {
  switch (function) {
    case Select: return a.bits != 0 ? b : c;
    case Convert: return convert(a, operand, result);
    case Bitcast: return bitcast(a, operand, result);
    case Complex: return {a.bits, b.bits};
    case Real: return {a.bits};
    case Imag: return {is(operand, kComplex) ? a.imaginary_bits : encode_float(operand, 0)};
    default: break;
  }
  if (is(operand, kFloat)) return apply_to_floats(function, operand, a, b, c);
  if (is(operand, kComplex)) return apply_to_complex(*this, a, b);
  return from_integer(result, integer_function(function, operand, integer_of(operand, a), integer_of(operand, b)));
}

}  // namespace treadle::interp
