// The elementwise ops: those of the arith and math dialects, and Triton's own.
#include <charconv>
#include <cmath>

#include "kernel/math/library.h"
#include "triton/site.h"

namespace treadle::triton {
namespace {

using enum ElementType;
using enum ScalarOp;
using S = const Site&;

uint64_t parse_bits(const Site& site, std::string_view text, ElementType element) {
  const auto parse = [&](auto number, std::string_view digits, auto... base) {
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number, base...);
    if (end != digits.end() || error != std::errc())
      throw Unsupported(site.builder.location, "the constant {:.40} is not one number", text);
    return number;
  };
  if (text == "true" || text == "false") return text == "true";
  if (text.starts_with("0x")) return parse(uint64_t{0}, text.substr(2), 16);
  if (is(element, kFloat)) return encode_float(element, parse(0.0, text));
  return text.starts_with('-') ? parse(int64_t{0}, text) : parse(uint64_t{0}, text);
}

Id constant(const Site& site) {
  site.require(!site.op.words.empty(), "has no value");
  std::string_view text = site.op.words[0];
  if (text.starts_with("dense<") && text.ends_with('>')) text = text.substr(6, text.size() - 7);
  const syntax::Type type = site.op.types.empty() ? syntax::Type{.element = Bool} : site.declared();
  return site.builder.splat(site.builder.bits(type.element, parse_bits(site, text, type.element)), type.dims);
}

// A true i1 is -1 to the ops that read a sign.
Id as_signed(Builder& builder, Id value) {
  return builder.element(value) == Bool ? builder.apply(Negate, {builder.convert(value, S8)}) : value;
}

Id low_bit(Builder& builder, Id value) {
  return builder.apply(NotEqual, {builder.apply(And, {value, builder.like(value, 1)}), builder.like(value, 0)});
}

Id on_unsigned(const Site& site, ScalarOp function) {
  Ids operands = site.numbers();
  for (Id& operand : operands) operand = as_unsigned(site.builder, operand);
  return site.builder.bitcast(site.builder.apply(function, operands), site.operands[0].type.element);
}

Id sum_or_difference(const Site& site, ScalarOp function) {
  return site.builder.apply(site.builder.element(site.number(0)) == Bool ? Xor : function, site.numbers());
}

Id compare_integers(const Site& site) {
  const size_t predicate = site.choice(0, {"eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"});
  if (predicate < 2) return site.builder.apply(predicate == 0 ? Equal : NotEqual, site.numbers());
  Ids operands = site.numbers();
  for (Id& operand : operands) operand = (predicate < 6 ? as_signed : as_unsigned)(site.builder, operand);
  if ((predicate - 2) % 4 >= 2) std::ranges::reverse(operands);
  return site.builder.apply(predicate % 2 == 0 ? Less : LessEqual, operands);
}

// Each unordered predicate is the negation of the ordered one at its place.
Id compare_floats(const Site& site) {
  constexpr size_t kOrdered = 7;
  const size_t predicate = site.choice(
      0, {"oeq", "olt", "ole", "ogt", "oge", "one", "ord", "une", "uge", "ugt", "ule", "ult", "ueq", "uno"});
  Builder& builder = site.builder;
  const Id a = site.number(0), b = site.number(1);
  const Id ordered = [&] {
    switch (predicate % kOrdered) {
      case 0: return builder.apply(Equal, {a, b});
      case 1: return builder.apply(Less, {a, b});
      case 2: return builder.apply(LessEqual, {a, b});
      case 3: return builder.apply(Less, {b, a});
      case 4: return builder.apply(LessEqual, {b, a});
      case 5: return builder.apply(Or, {builder.apply(Less, {a, b}), builder.apply(Less, {b, a})});
      default: return builder.apply(And, {builder.apply(Equal, {a, a}), builder.apply(Equal, {b, b})});
    }
  }();
  return predicate < kOrdered ? ordered : builder.apply(Not, {ordered});
}

Items select(const Site& site) {
  const Id chosen = site.builder.apply(Select, {site.number(0), site.tensor(1), site.tensor(2)});
  return {site.like(site.operands[1], chosen)};
}

Id convert_signed(const Site& site) {
  return site.builder.convert(as_signed(site.builder, site.number(0)), site.declared().element);
}

Id convert_unsigned(const Site& site) {
  return site.builder.convert(as_unsigned(site.builder, site.number(0)), site.declared().element);
}

Id convert(const Site& site) { return site.builder.convert(site.number(0), site.declared().element); }

Id truncate(const Site& site) {
  return site.declared().element == Bool ? low_bit(site.builder, site.number(0)) : convert(site);
}

Id float_to_unsigned(const Site& site) {
  const ElementType to = site.declared().element;
  if (to == Bool) return convert(site);
  return site.builder.bitcast(site.builder.convert(site.number(0), integer_type(bit_width(to), false)), to);
}

// Triton's conversions to 8 bits saturate, as GPUs' instructions do.
Id float_to_float(const Site& site) {
  Builder& builder = site.builder;
  const ElementType to = site.declared().element;
  site.require(is(to, kFloat), "gives floats");
  Id value = site.number(0);
  if (bit_width(to) == 8) {
    value = builder.convert(value, builder.element(value) == F64 ? F64 : F32);
    const double limit = largest_finite(to);
    value = builder.apply(Minimum,
                          {builder.apply(Maximum, {value, builder.like(value, -limit)}), builder.like(value, limit)});
  }
  const Id nearest = builder.convert(value, to);
  if (site.attribute("rounding") != "rtz") return nearest;
  const Id back = builder.convert(nearest, builder.element(value));
  const Id has_grown = builder.apply(Less, {builder.apply(Abs, {value}), builder.apply(Abs, {back})});
  const Id bits = as_unsigned(builder, nearest);
  return builder.bitcast(builder.apply(Subtract, {bits, builder.convert(has_grown, builder.element(bits))}), to);
}

Items bitcast(const Site& site) {
  if (site.declared().kind == syntax::Type::Kind::Number)
    return {site.item(site.builder.bitcast(site.number(0), site.declared().element))};
  Item pointers = site.operand(0, syntax::Type::Kind::Pointer);
  pointers.type.element = site.declared().element;
  return {pointers};
}

// Of the unsigned product, which for 64 bits is put together from halves.
Id high_half(const Site& site) {
  Builder& builder = site.builder;
  const ElementType element = builder.element(site.number(0));
  const Id a = builder.convert(as_unsigned(builder, site.number(0)), U64);
  const Id b = builder.convert(as_unsigned(builder, site.number(1)), U64);
  const auto times = [&](Id x, Id y) { return builder.apply(Multiply, {x, y}); };
  const auto plus = [&](Id x, Id y) { return builder.apply(Add, {x, y}); };
  const auto high = [&](Id x, int bits = 32) { return builder.apply(ShiftRightLogical, {x, builder.bits(U64, bits)}); };
  const auto low = [&](Id x) { return builder.apply(And, {x, builder.bits(U64, UINT32_MAX)}); };
  if (bit_width(element) < 64) return builder.convert(high(times(a, b), bit_width(element)), element);
  const Id first = plus(times(high(a), low(b)), high(times(low(a), low(b))));
  const Id second = plus(times(low(a), high(b)), low(first));
  return builder.bitcast(plus(times(high(a), high(b)), plus(high(first), high(second))), element);
}

Id clamp(const Site& site) {
  Builder& builder = site.builder;
  if (site.attribute("propagateNan") == "all")
    return builder.apply(Minimum, {builder.apply(Maximum, {site.number(0), site.number(1)}), site.number(2)});
  return builder.library("fmin", {builder.library("fmax", {site.number(0), site.number(1)}), site.number(2)});
}

Id call_library(const Site& site, std::string_view name, const Ids& operands) {
  site.builder.require(kernel::math::library_arity(name) == std::ssize(operands), "{} takes {} operands, not {}", name,
                       kernel::math::library_arity(name), operands.size());
  return site.builder.library(name, operands);
}

Id external_function(const Site& site) {
  constexpr std::pair<std::string_view, ScalarOp> kOnIntegers[] = {{"__nv_abs", Abs},
                                                                   {"__nv_llabs", Abs},
                                                                   {"__nv_popc", Popcount},
                                                                   {"__nv_popcll", Popcount},
                                                                   {"__nv_clz", CountLeadingZeros},
                                                                   {"__nv_clzll", CountLeadingZeros}};
  Builder& builder = site.builder;
  const std::string_view symbol = site.attribute("symbol");
  for (const auto& [name, function] : kOnIntegers)
    if (name == symbol) return builder.convert(builder.apply(function, site.numbers()), site.declared().element);
  const std::string_view name = kernel::math::library_name(symbol);
  if (name.empty()) throw Unsupported(builder.location, "the symbol {} is in no library that Treadle has", symbol);
  // Some take or give integers, as powi and isnan do.
  Ids operands = site.numbers();
  for (Id& operand : operands) operand = builder.convert(operand, builder.element(site.number(0)));
  return builder.convert(call_library(site, name, operands), site.declared().element);
}

// Launches never overlap, so the instructions that let them do nothing.
Id inline_assembly(const Site& site) {
  if (site.op.words.empty() || !site.op.words[0].starts_with("griddepcontrol."))
    throw Unsupported(site.builder.location, "inline assembly is not supported in a Triton kernel");
  return site.builder.splat(site.builder.bits(site.declared().element, 0), site.declared().dims);
}

}  // namespace

Rules arithmetic_rules() {
  Rules rules{
      {"arith.constant", constant},
      {"arith.addi", [](S site) { return sum_or_difference(site, Add); }},
      {"arith.subi", [](S site) { return sum_or_difference(site, Subtract); }},
      {"arith.divui", [](S site) { return on_unsigned(site, Divide); }},
      {"arith.remui", [](S site) { return on_unsigned(site, Remainder); }},
      {"arith.maxui", [](S site) { return on_unsigned(site, Maximum); }},
      {"arith.minui", [](S site) { return on_unsigned(site, Minimum); }},
      {"arith.maxnumf", [](S site) { return call_library(site, "fmax", site.numbers()); }},
      {"arith.minnumf", [](S site) { return call_library(site, "fmin", site.numbers()); }},
      {"arith.cmpi", compare_integers},
      {"arith.cmpf", compare_floats},
      {"arith.select", select},
      {"arith.extsi", convert_signed},
      {"arith.sitofp", convert_signed},
      {"arith.index_cast", convert_signed},
      {"arith.extui", convert_unsigned},
      {"arith.uitofp", convert_unsigned},
      {"arith.trunci", truncate},
      {"arith.extf", convert},
      {"arith.truncf", convert},
      {"arith.fptosi", convert},
      {"arith.fptoui", float_to_unsigned},
      {"arith.bitcast", bitcast},
      {"math.exp2", [](S site) { return call_library(site, "exp2", site.numbers()); }},
      {"math.log2", [](S site) { return call_library(site, "log2", site.numbers()); }},
      {"tt.bitcast", bitcast},
      {"tt.fp_to_fp", float_to_float},
      {"tt.mulhiui", high_half},
      {"tt.clampf", clamp},
      {"tt.extern_elementwise", external_function},
      {"tt.elementwise_inline_asm", inline_assembly},
  };
  constexpr std::pair<std::string_view, ScalarOp> kPlain[] = {{"arith.addf", Add},
                                                              {"arith.subf", Subtract},
                                                              {"arith.mulf", Multiply},
                                                              {"arith.divf", Divide},
                                                              {"arith.remf", Remainder},
                                                              {"arith.negf", Negate},
                                                              {"arith.maximumf", Maximum},
                                                              {"arith.minimumf", Minimum},
                                                              {"arith.muli", Multiply},
                                                              {"arith.divsi", Divide},
                                                              {"arith.remsi", Remainder},
                                                              {"arith.maxsi", Maximum},
                                                              {"arith.minsi", Minimum},
                                                              {"arith.andi", And},
                                                              {"arith.ori", Or},
                                                              {"arith.xori", Xor},
                                                              {"arith.shli", ShiftLeft},
                                                              {"arith.shrsi", ShiftRightArithmetic},
                                                              {"arith.shrui", ShiftRightLogical},
                                                              {"math.absf", Abs},
                                                              {"math.absi", Abs},
                                                              {"math.floor", Floor},
                                                              {"math.ceil", Ceil},
                                                              {"math.fma", MultiplyAdd},
                                                              {"math.sqrt", Sqrt},
                                                              {"math.rsqrt", Rsqrt},
                                                              {"math.exp", Exp},
                                                              {"math.log", Log},
                                                              {"math.sin", Sin},
                                                              {"math.cos", Cos},
                                                              {"math.tanh", Tanh},
                                                              {"math.erf", Erf},
                                                              {"tt.precise_sqrt", Sqrt},
                                                              {"tt.precise_divf", Divide}};
  for (const auto& [name, function] : kPlain)
    rules.emplace_back(name, [function](S site) { return site.builder.apply(function, site.numbers()); });
  return rules;
}

}  // namespace treadle::triton
