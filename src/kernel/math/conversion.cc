#include "kernel/math/conversion.h"

#include <cmath>

#include "kernel/math/elementwise.h"
#include "kernel/math/floats.h"

namespace treadle::kernel::math {
namespace {

using enum ElementType;
using enum FloatSpecials;

constexpr int kF32MantissaBits = 23;
constexpr int kF32Bias = 127;

bool is_small_float(ElementType type) { return is(type, kFloat) && bit_width(type) < 32; }
bool is_sub_byte_integer(ElementType type) { return is(type, kInteger) && bit_width(type) < 8; }
bool is_native_fp8(Value value, ElementType type) {
  const Gpu* gpu = value.builder->machine().gpu;
  return gpu != nullptr && gpu->has_native(type);
}
int64_t low_bits(int count) { return (int64_t{1} << count) - 1; }

// In F64, since the smallest would be a subnormal F32.
Value decode_power_of_two(Value bits) {
  const Value field = convert(bits + (info(F64).bias - kF32Bias), S64);
  return select(equal(bits, 0xff), kNan, from_bits(field << info(F64).mantissa_bits));
}

// No step of decoding or encoding has a subnormal F32 where the small format has a number, so flushing does no harm.
// BF16, which shares the exponent range of F32, is the exception.
Value decode(Value stored, const ElementInfo& format) {
  if (format.type == F16 && stored.builder->machine().has_half_conversion) return convert(bitcast(stored, F16), F32);
  if (is_native_fp8(stored, format.type)) return convert(bitcast(stored, format.type), F32);
  const Value bits = convert(stored, S32);
  if (format.type == BF16) return from_bits(bits << 16);
  if (format.type == F8E8M0FNU) return decode_power_of_two(bits);

  const Value magnitude = bits & low_bits(format.bits - 1);
  const Value normal = from_bits((magnitude << (kF32MantissaBits - format.mantissa_bits)) +
                                 ((kF32Bias - format.bias) << kF32MantissaBits));
  const Value subnormal = convert(magnitude, F32) * decode_float(format.type, 1);
  Value value = select(magnitude < (1 << format.mantissa_bits), subnormal, normal);
  const uint64_t overflow = encode_float(format.type, kInfinity);
  if (format.specials == Ieee)
    value = select(magnitude >= overflow, from_bits(bits_of(normal) | exponent_mask(normal)), value);
  if (format.specials == NanAllOnes) value = select(equal(magnitude, overflow), kNan, value);
  value = flip_sign(value, bits << (32 - format.bits));
  return format.specials == NanNegativeZero ? select(equal(bits, overflow), kNan, value) : value;
}

// bits / 2^count, to nearest with ties to even.
Value shift_rounding(Value bits, int count) { return (bits + low_bits(count - 1) + ((bits >> count) & 1)) >> count; }

Value encode_power_of_two(Value value) {
  const Value wide = convert(value, F64);
  const Value exponent = (bits_of(wide) + (int64_t{1} << (mantissa_bits(wide) - 1))) >> mantissa_bits(wide);
  return select(wide > 0, min(max(exponent + (kF32Bias - exponent_bias(wide)), 0), 0xff), 0xff) |
         select(wide < kInfinity, like(exponent, 0), 0xff);
}

// The instruction saturates, where StableHLO overflows to infinity or NaN.
Value encode_native_fp8(Value value, const ElementInfo& format) {
  const uint64_t overflow = encode_float(format.type, kInfinity);
  const double largest = largest_finite(format.type);
  const double tie = largest + (largest - decode_float(format.type, overflow - 2)) / 2;
  const Value fits = encode_float(format.type, tie) == overflow ? abs(value) < tie : abs(value) <= tie;
  const Value bits = bitcast(value, U32);
  Value special = select(is_nan(value), like(bits, encode_float(format.type, kNan)), overflow);
  if (format.specials != NanNegativeZero) special = special | ((bits >> 24) & 0x80);
  return select(fits, convert(bitcast(convert(value, format.type), U8), U32), special);
}

// From F32, into the low bits of an integer.
Value encode(Value value, const ElementInfo& format) {
  if (format.type == F16 && value.builder->machine().has_half_conversion) return bitcast(convert(value, F16), U16);
  if (format.type == BF16 && value.builder->machine().gpu != nullptr) return bitcast(convert(value, BF16), U16);
  if (is_native_fp8(value, format.type)) return encode_native_fp8(value, format);
  if (format.type == F8E8M0FNU) return encode_power_of_two(value);
  const Value bits = bitcast(value, U32);
  if (format.type == BF16) return select(is_nan(value), (bits >> 16) | 0x40, shift_rounding(bits, 16));

  const Value a = abs(value);
  const Value normal = shift_rounding(bitcast(a, U32), kF32MantissaBits - format.mantissa_bits) -
                       ((kF32Bias - format.bias) << format.mantissa_bits);
  // The last place of `shifter` is the format's smallest number, so adding it rounds to a multiple of that.
  const Value shifter = like(a, std::ldexp(decode_float(format.type, 1), kF32MantissaBits));
  const Value subnormal = bitcast(a + shifter, U32) - bitcast(shifter, U32);
  Value magnitude = select(a < std::ldexp(1.0, 1 - format.bias), subnormal, normal);
  const uint64_t overflow = encode_float(format.type, kInfinity);
  const uint64_t nan = encode_float(format.type, kNan);
  magnitude = min(magnitude, overflow);
  if (nan != overflow) magnitude = select(is_nan(value), nan, magnitude);
  const Value sign = (bits >> 31) << (format.bits - 1);
  if (format.specials == NanNegativeZero) return select(equal(magnitude, 0), magnitude, magnitude | sign);
  return magnitude ^ sign;
}

// Clears the low `count` bits, and sets the next if any was set. Rounding that again, at least two places higher,
// gives what rounding the original would.
Value round_to_odd(Value bits, int count) {
  return (bits | ((bits & low_bits(count)) + low_bits(count))) & ~low_bits(count);
}

// An F32 that rounds to every small float as `value` does.
Value narrowed_to_f32(Value value) {
  const ElementType type = value.element();
  if (type == F64) {
    constexpr int kKeptBits = 13;  // Enough for F16, and few enough to stay exact among the subnormals of BF16.
    return convert(from_bits(round_to_odd(bits_of(value), mantissa_bits(value) - kKeptBits)), F32);
  }
  if (type == F32 || bit_width(type) <= 16) return convert(value, F32);
  if (bit_width(type) == 64) {
    const Value high = value >> 52;
    value = select(equal(high, 0) | equal(high, -1), value, round_to_odd(value, 12));
  }
  return narrowed_to_f32(convert(value, F64));
}

Value saturated(Value value, ElementType type, ElementType held_as) {
  const bool is_signed = is(type, kSigned);
  const int magnitude_bits = bit_width(type) - (is_signed ? 1 : 0);
  const double limit = std::ldexp(1.0, magnitude_bits);
  const Value whole = convert(max(value, is_signed ? -limit : 0), held_as);
  const Value capped = select(value >= limit, ~uint64_t{0} >> (64 - magnitude_bits), whole);
  return is_signed ? select(is_nan(value), 0, capped) : capped;
}

ElementType unpacked_integer_type(ElementType type) {
  return is_sub_byte_integer(type) ? integer_type(8, is(type, kSigned)) : type;
}

}  // namespace

Value unpack(Value bits, ElementType type) {
  if (is_small_float(type)) return decode(bits, info(type));
  if (!is_sub_byte_integer(type) || !is(type, kSigned)) return bits;
  const int sign = 1 << (bit_width(type) - 1);
  return (bitcast(bits, S8) ^ sign) - sign;
}

Value pack(Value value, ElementType type) {
  if (is_small_float(type)) return convert(encode(value, info(type)), register_type(type));
  return is_sub_byte_integer(type) ? bitcast(value, U8) & low_bits(bit_width(type)) : value;
}

Value convert_element(Value bits, ElementType from, ElementType to) {
  if (from == to) return bits;
  const Value value = unpack(bits, from);
  if (to == Bool) return not_equal(value, 0);
  if (to == F8E8M0FNU && from == F64) return pack(value, to);  // Its tiniest would become zeros, which encode as NaN.
  if (is_small_float(to)) return pack(narrowed_to_f32(value), to);
  if (is(to, kFloat)) return convert(value, to);
  const ElementType held_as = unpacked_integer_type(to);
  return pack(is(from, kFloat) ? saturated(value, to, held_as) : convert(value, held_as), to);
}

}  // namespace treadle::kernel::math
