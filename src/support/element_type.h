// Element types. In memory, a type narrower than a byte takes one byte, with its bits lowest and the rest zero.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace treadle {

// clang-format off
enum class ElementType : uint8_t {
  Bool,
  S2, S4, S8, S16, S32, S64,
  U2, U4, U8, U16, U32, U64,
  F4E2M1FN, F6E2M3FN, F6E3M2FN,
  F8E3M4, F8E4M3, F8E4M3FN, F8E4M3FNUZ, F8E4M3B11FNUZ, F8E5M2, F8E5M2FNUZ, F8E8M0FNU,
  BF16, F16, F32, F64,
  C64, C128,
  Token,  // Orders side effects in the source program. One byte whose value means nothing.
};
// clang-format on

// Bit flags, so that an op can list the classes that it accepts.
enum TypeClass : uint8_t {
  kBool = 1,
  kSigned = 2,
  kUnsigned = 4,
  kFloat = 8,
  kComplex = 16,
  kToken = 32,
  kInteger = kSigned | kUnsigned,
  kInexact = kFloat | kComplex,
  kNumber = kInteger | kInexact,
  kAnyValue = kBool | kNumber,
};

// How a float format spends its special encodings.
enum class FloatSpecials : uint8_t {
  Ieee,             // Infinities and NaNs at the highest exponent.
  NanAllOnes,       // No infinity; NaN has every exponent and mantissa bit set.
  NanNegativeZero,  // No infinity and no negative zero, whose encoding is the NaN.
  None,             // Every encoding is finite.
};

struct ElementInfo {
  ElementType type;
  std::string_view name;       // As HLO and our messages spell it: "pred", "s32", "f8e4m3fn".
  std::string_view mlir_name;  // "i1", "i32", "f8E4M3FN".
  TypeClass type_class;
  int bits;
  // Floats only. F8E8M0FNU alone has no sign bit, no zero and no subnormals.
  int exponent_bits = 0;
  int mantissa_bits = 0;
  int bias = 0;
  FloatSpecials specials = FloatSpecials::Ieee;
};

std::span<const ElementInfo> element_types();
inline const ElementInfo& info(ElementType type) { return element_types()[static_cast<int>(type)]; }

inline bool is(ElementType type, int classes) { return (info(type).type_class & classes) != 0; }
// The floats that every processor computes in.
inline bool is_native_float(ElementType type) { return type == ElementType::F32 || type == ElementType::F64; }
inline int bit_width(ElementType type) { return info(type).bits; }
inline int64_t byte_width(ElementType type) { return (bit_width(type) + 7) / 8; }

// The integer type of that width; throws if there is none.
ElementType integer_type(int bits, bool is_signed);
// The type of a complex number's parts; any other type is its own.
ElementType real_type(ElementType type);
ElementType complex_type(ElementType part);
// Accepts either spelling.
std::optional<ElementType> parse_element_type(std::string_view name);

// Conversions between the encodings of any float type and double. Rounding is to nearest, ties to even; overflow gives
// infinity, or NaN where there is no infinity, or the largest value where there is neither.
double decode_float(ElementType type, uint64_t bits);
uint64_t encode_float(ElementType type, double value);
double largest_finite(ElementType type);

}  // namespace treadle

template <>
struct fmt::formatter<treadle::ElementType> : formatter<std::string_view> {
  auto format(treadle::ElementType type, format_context& context) const {
    return formatter<std::string_view>::format(info(type).name, context);
  }
};
