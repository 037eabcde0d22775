#include "support/element_type.h"

#include <bit>
#include <cmath>
#include <limits>

#include "support/error.h"

namespace treadle {
namespace {

using enum ElementType;
using enum FloatSpecials;

constexpr ElementInfo kElementTypes[] = {
    {Bool, "pred", "i1", kBool, 1},
    {S2, "s2", "i2", kSigned, 2},
    {S4, "s4", "i4", kSigned, 4},
    {S8, "s8", "i8", kSigned, 8},
    {S16, "s16", "i16", kSigned, 16},
    {S32, "s32", "i32", kSigned, 32},
    {S64, "s64", "i64", kSigned, 64},
    {U2, "u2", "ui2", kUnsigned, 2},
    {U4, "u4", "ui4", kUnsigned, 4},
    {U8, "u8", "ui8", kUnsigned, 8},
    {U16, "u16", "ui16", kUnsigned, 16},
    {U32, "u32", "ui32", kUnsigned, 32},
    {U64, "u64", "ui64", kUnsigned, 64},
    {F4E2M1FN, "f4e2m1fn", "f4E2M1FN", kFloat, 4, 2, 1, 1, None},
    {F6E2M3FN, "f6e2m3fn", "f6E2M3FN", kFloat, 6, 2, 3, 1, None},
    {F6E3M2FN, "f6e3m2fn", "f6E3M2FN", kFloat, 6, 3, 2, 3, None},
    {F8E3M4, "f8e3m4", "f8E3M4", kFloat, 8, 3, 4, 3, Ieee},
    {F8E4M3, "f8e4m3", "f8E4M3", kFloat, 8, 4, 3, 7, Ieee},
    {F8E4M3FN, "f8e4m3fn", "f8E4M3FN", kFloat, 8, 4, 3, 7, NanAllOnes},
    {F8E4M3FNUZ, "f8e4m3fnuz", "f8E4M3FNUZ", kFloat, 8, 4, 3, 8, NanNegativeZero},
    {F8E4M3B11FNUZ, "f8e4m3b11fnuz", "f8E4M3B11FNUZ", kFloat, 8, 4, 3, 11, NanNegativeZero},
    {F8E5M2, "f8e5m2", "f8E5M2", kFloat, 8, 5, 2, 15, Ieee},
    {F8E5M2FNUZ, "f8e5m2fnuz", "f8E5M2FNUZ", kFloat, 8, 5, 2, 16, NanNegativeZero},
    {F8E8M0FNU, "f8e8m0fnu", "f8E8M0FNU", kFloat, 8, 8, 0, 127, NanAllOnes},
    {BF16, "bf16", "bf16", kFloat, 16, 8, 7, 127, Ieee},
    {F16, "f16", "f16", kFloat, 16, 5, 10, 15, Ieee},
    {F32, "f32", "f32", kFloat, 32, 8, 23, 127, Ieee},
    {F64, "f64", "f64", kFloat, 64, 11, 52, 1023, Ieee},
    {C64, "c64", "complex<f32>", kComplex, 64},
    {C128, "c128", "complex<f64>", kComplex, 128},
    {Token, "token", "!stablehlo.token", kToken, 8},
};

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

uint64_t sign_mask(const ElementInfo& format) { return uint64_t{1} << (format.exponent_bits + format.mantissa_bits); }
uint64_t infinity_bits(const ElementInfo& format) { return sign_mask(format) - (uint64_t{1} << format.mantissa_bits); }

uint64_t largest_finite_bits(const ElementInfo& format) {
  if (format.specials == Ieee) return infinity_bits(format) - 1;
  return sign_mask(format) - (format.specials == NanAllOnes ? 2 : 1);
}

uint64_t encode_nan(const ElementInfo& format, uint64_t sign) {
  switch (format.specials) {
    case Ieee: return sign | infinity_bits(format) | uint64_t{1} << (format.mantissa_bits - 1);
    case NanAllOnes: return sign | (sign_mask(format) - 1);
    case NanNegativeZero: return sign_mask(format);
    case None: return sign ^ sign_mask(format);  // A zero, as in ml_dtypes.
  }
  return 0;
}

uint64_t encode_power_of_two(double value) {
  if (!(value > 0) || std::isinf(value)) return 0xff;
  int exponent = std::ilogb(value);
  if (std::scalbn(value, -exponent) >= 1.5) ++exponent;
  return std::clamp(exponent + 127, 0, 0xff);
}

}  // namespace

std::span<const ElementInfo> element_types() { return kElementTypes; }

ElementType integer_type(int bits, bool is_signed) {
  for (const ElementInfo& element : kElementTypes)
    if (element.bits == bits && element.type_class == (is_signed ? kSigned : kUnsigned)) return element.type;
  throw Unsupported("there is no integer type of {} bits", bits);
}

ElementType real_type(ElementType type) {
  if (type == C64) return F32;
  return type == C128 ? F64 : type;
}

ElementType complex_type(ElementType part) {
  if (!is_native_float(part)) throw InvalidInput("the parts of a complex number are f32 or f64, not {}", part);
  return part == F32 ? C64 : C128;
}

std::optional<ElementType> parse_element_type(std::string_view name) {
  for (const ElementInfo& element : kElementTypes)
    if (element.name == name || element.mlir_name == name) return element.type;
  return std::nullopt;
}

double decode_float(ElementType type, uint64_t bits) {
  if (type == F64) return std::bit_cast<double>(bits);
  if (type == F32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (type == F8E8M0FNU) return bits == 0xff ? kNan : std::ldexp(1.0, static_cast<int>(bits) - 127);
  const ElementInfo& format = info(type);
  const uint64_t magnitude = bits & (sign_mask(format) - 1);
  const double sign = (bits & sign_mask(format)) ? -1 : 1;
  if (format.specials == NanNegativeZero && bits == sign_mask(format)) return kNan;
  if (format.specials == Ieee && magnitude == infinity_bits(format)) return sign * INFINITY;
  if (magnitude > largest_finite_bits(format)) return std::copysign(kNan, sign);

  const uint64_t hidden_bit = uint64_t{1} << format.mantissa_bits;
  const int exponent = static_cast<int>(magnitude >> format.mantissa_bits);
  const uint64_t significand = (magnitude & (hidden_bit - 1)) | (exponent ? hidden_bit : 0);
  return sign *
         std::ldexp(static_cast<double>(significand), std::max(exponent, 1) - format.bias - format.mantissa_bits);
}

uint64_t encode_float(ElementType type, double value) {
  if (type == F64) return std::bit_cast<uint64_t>(value);
  if (type == F32) return std::bit_cast<uint32_t>(static_cast<float>(value));
  if (type == F8E8M0FNU) return encode_power_of_two(value);
  const ElementInfo& format = info(type);
  const uint64_t sign = std::signbit(value) ? sign_mask(format) : 0;
  if (std::isnan(value)) return encode_nan(format, sign);

  uint64_t magnitude = std::numeric_limits<uint64_t>::max();
  if (std::isfinite(value)) {
    const int lowest = 1 - format.bias;
    const int exponent = value == 0 ? lowest : std::max(std::ilogb(value), lowest);
    const double significand = std::nearbyint(std::scalbn(std::abs(value), format.mantissa_bits - exponent));
    // The hidden bit adds one to the exponent field, and so does a carry out of the mantissa.
    magnitude = (static_cast<uint64_t>(exponent - lowest) << format.mantissa_bits) + static_cast<uint64_t>(significand);
  }
  if (magnitude > largest_finite_bits(format)) {
    if (format.specials == Ieee) return sign | infinity_bits(format);
    return format.specials == None ? sign | largest_finite_bits(format) : encode_nan(format, sign);
  }
  return magnitude == 0 && format.specials == NanNegativeZero ? 0 : sign | magnitude;
}

double largest_finite(ElementType type) { return decode_float(type, largest_finite_bits(info(type))); }

}  // namespace treadle
