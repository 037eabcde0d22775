// Conversions and exact elementwise ops on every element type, bit for bit against the interpreter.
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "compiler/compiler.h"
#include "graph/builder.h"
#include "instruction_sets.h"
#include "interp/interpreter.h"
#include "random.h"

namespace treadle {
namespace {

using enum ElementType;
using enum ScalarOp;
using Encodings = std::vector<uint64_t>;
using Body = std::function<Values(Builder&, const Values&)>;

std::vector<ElementType> types_among(int classes, int most_bits = 64) {
  std::vector<ElementType> types;
  for (const ElementInfo& element : element_types())
    if (is(element.type, classes) && element.bits <= most_bits) types.push_back(element.type);
  return types;
}

Encodings all_encodings(ElementType type) {
  Encodings encodings(size_t{1} << bit_width(type));
  std::iota(encodings.begin(), encodings.end(), 0);
  return encodings;
}

void add_with_neighbours(Encodings& encodings, uint64_t bits) {
  encodings.insert(encodings.end(), {bits - 1, bits, bits + 1});
}

// Every number of `narrow` and every midpoint between two, even the one beyond the largest, with their neighbours.
Encodings rounding_boundaries(ElementType type, ElementType narrow) {
  std::set<double> numbers;
  for (const uint64_t bits : all_encodings(narrow))
    if (const double number = std::abs(decode_float(narrow, bits)); std::isfinite(number)) numbers.insert(number);
  const double largest = *numbers.rbegin();
  numbers.insert({0, largest + std::ldexp(1.0, std::ilogb(largest) - info(narrow).mantissa_bits)});
  Encodings encodings{encode_float(type, INFINITY), encode_float(type, -INFINITY), encode_float(type, NAN)};
  double previous = 0;
  for (const double number : numbers) {
    for (const double value : {number, -number, (previous + number) / 2, (previous + number) / -2})
      add_with_neighbours(encodings, encode_float(type, value));
    previous = number;
  }
  return encodings;
}

// Around powers of two, where integers overflow, and around the ties of each precision.
Encodings edges(ElementType type) {
  if (bit_width(type) <= 16) return all_encodings(type);
  Encodings encodings;
  for (int exponent = 0; exponent <= 64; ++exponent) {
    for (const int precision : {1, 2, 3, 4, 5, 8, 11, 24, 53, 200}) {
      const long double tie = std::ldexp(1 + std::ldexp(1.0L, -precision), exponent);
      for (const int sign : {1, -1}) {
        if (is(type, kFloat)) add_with_neighbours(encodings, encode_float(type, static_cast<double>(sign * tie)));
        if (is(type, kInteger) && exponent < 64) add_with_neighbours(encodings, sign * static_cast<uint64_t>(tie));
      }
    }
  }
  for (const double value :
       {0.0, -0.0, 0.5, -0.5, 1e-40, 1e-300, 3.4e38, 1e300, double{INFINITY}, double{-INFINITY}, double{NAN}})
    if (is(type, kFloat)) add_with_neighbours(encodings, encode_float(type, value));
  return encodings;
}

Tensor tensor_with(ElementType type, const Encodings& encodings) {
  Tensor tensor(TensorType{type, {std::ssize(encodings)}});
  for (size_t i = 0; i < encodings.size(); ++i) tensor.set_bits(i, encodings[i]);
  return tensor;
}

// Element i of each result must depend on element i of each argument.
void expect_as_interpreted(const std::vector<Tensor>& arguments, const Body& body,
                           std::span<const std::string_view> instruction_sets = kInstructionSets) {
  std::vector<TensorType> types(arguments.size());
  std::ranges::transform(arguments, types.begin(), &Tensor::type);
  const Module module{"elements", make_region({}, types, body), std::vector<bool>(types.size())};
  const std::vector<Tensor> expected = interpret(*module.main, arguments);
  for (const std::string_view features : instruction_sets) {
    const std::vector<Tensor> actual =
        run(*compile(module, {.target_features = std::string(features), .strict = true}), arguments);
    for (size_t i = 0; i < expected.size(); ++i) {
      for (int64_t at = 0, size = expected[i].type().size(); at < size; ++at) {
        if (expected[i].bits(at) == actual[i].bits(at) ||
            (std::isnan(expected[i].number(at)) && std::isnan(actual[i].number(at))))
          continue;
        ADD_FAILURE() << fmt::format("{} of {:#x}, {:#x} gives {} {:#x}, not {:#x}; features '{}'",
                                     name_of(module.main->results()[i]->operation), arguments.front().bits(at),
                                     arguments.back().bits(at), expected[i].type(), actual[i].bits(at),
                                     expected[i].bits(at), features);
        break;
      }
    }
  }
}

std::string type_name(const testing::TestParamInfo<ElementType>& test) { return std::string(info(test.param).name); }

class EveryType : public testing::TestWithParam<ElementType> {};
INSTANTIATE_TEST_SUITE_P(Elements, EveryType, testing::ValuesIn(types_among(kBool | kInteger | kFloat)), type_name);

TEST_P(EveryType, ConvertsToEveryOther) {
  Tensor argument = tensor_with(GetParam(), edges(GetParam()));
  // Only quiet NaNs keep their sign in every conversion, and a type without NaNs shows that sign.
  for (int64_t i = 0, size = argument.type().size(); i < size; ++i)
    if (std::isnan(argument.number(i))) argument.set_number(i, NAN);
  expect_as_interpreted({argument}, [](Builder& builder, const Values& x) {
    Values results;
    for (const ElementType type : types_among(kBool | kInteger | kFloat))
      results.push_back(builder.convert(x[0], type));
    return results;
  });
}

TEST_P(EveryType, ComputesExactOps) {
  const ElementType type = GetParam();
  Random random(0);
  Encodings operands = bit_width(type) <= 6 ? all_encodings(type) : Encodings{};
  const Encodings candidates = edges(type);
  const uint64_t top_bit = uint64_t{1} << (bit_width(type) - 1);
  for (const uint64_t bits : {uint64_t{0}, uint64_t{3}, uint64_t(bit_width(type)), top_bit})
    add_with_neighbours(operands, bits);
  for (const double value : {0.5, 1.5, 2.5, -0.5, 0.49999997, double{INFINITY}, double{-INFINITY}, double{NAN}})
    if (is(type, kFloat)) operands.push_back(encode_float(type, value));
  while (operands.size() < 100) operands.push_back(random.chance(0.5) ? random.among(candidates) : random.bits());
  Encodings lefts, rights;
  for (const uint64_t left : operands) {
    lefts.insert(lefts.end(), operands.size(), left);
    rights.insert(rights.end(), operands.begin(), operands.end());
  }

  const auto is_exact = [&](ScalarOp op) {
    const auto is_among = [&](std::initializer_list<ScalarOp> ops) { return std::ranges::count(ops, op) > 0; };
    if (is_among({MultiplyAdd, Select, Convert, Bitcast, Complex})) return false;
    // In a type without NaNs, the open sign of a NaN would become that of a zero.
    if (info(type).specials == FloatSpecials::None && is_among({Divide, Remainder, Sqrt})) return false;
    return !is(type, kFloat) || std::ranges::none_of(std::array{Power, Atan2, Rsqrt, Cbrt, Exp, Exp2, Expm1, Log, Log2,
                                                                Log1p, Logistic, Sin, Cos, Tan, Tanh, Erf},
                                                     [&](ScalarOp inexact) { return op == inexact; });
  };
  expect_as_interpreted({tensor_with(type, lefts), tensor_with(type, rights)}, [&](Builder& builder, const Values& x) {
    Values results;
    for (const ScalarOpInfo& op : scalar_ops())
      if (is(type, op.accepts) && is_exact(op.op))
        results.push_back(builder.apply(op.op, {x.begin(), x.begin() + op.arity}));
    return results;
  });
}

class SmallFloat : public testing::TestWithParam<ElementType> {};
INSTANTIATE_TEST_SUITE_P(Elements, SmallFloat, testing::ValuesIn(types_among(kFloat, 16)), type_name);

TEST_P(SmallFloat, RoundsAtEveryBoundary) {
  for (const ElementType wide : {F32, F64})
    expect_as_interpreted({tensor_with(wide, rounding_boundaries(wide, GetParam()))},
                          [&](Builder& builder, const Values& x) { return Values{builder.convert(x[0], GetParam())}; });
}

// Each conversion keeps its own rounding, in scalar code too.
TEST_P(SmallFloat, RoundsTwiceThroughF32) {
  const Encodings boundaries = rounding_boundaries(F64, GetParam());
  for (const int64_t length : {1, 3, 64}) {
    const auto first = boundaries.begin() + std::ssize(boundaries) / 4;
    expect_as_interpreted({tensor_with(F64, {first, first + length})}, [&](Builder& builder, const Values& x) {
      const Value narrow = builder.convert(builder.convert(x[0], F32), GetParam());
      return Values{builder.apply(Maximum, {narrow, narrow})};
    });
  }
}

// Scalars, partial vectors and whole ones take different instructions. Length 0 stands for rank 0.
TEST_P(SmallFloat, ConvertsAtEveryShortLength) {
  const std::array sources{tensor_with(GetParam(), all_encodings(GetParam())),
                           tensor_with(F32, rounding_boundaries(F32, GetParam()))};
  const std::array targets{F32, GetParam()};
  for (int64_t length = 0; length <= 17; ++length) {
    const Dims dims = length == 0 ? Dims{} : Dims{length};
    const std::array types{TensorType{GetParam(), dims}, TensorType{F32, dims}};
    const Region graph = make_region({}, types, [&](Builder& builder, const Values& x) {
      return Values{builder.convert(x[0], targets[0]), builder.convert(x[1], targets[1])};
    });
    const std::unique_ptr<Executable> executable = compile(Module{"short", graph, {false, false}}, {.strict = true});
    // All of an 8-bit type's values, and an even sample of a 16-bit type's.
    const int64_t step = bit_width(GetParam()) == 16 ? 61 : 1;
    for (int64_t first = 0; first < sources[1].type().size(); first += step * types[0].size()) {
      std::array arguments{Tensor(types[0]), Tensor(types[1])};
      for (size_t k = 0; k < arguments.size(); ++k)
        for (int64_t i = 0; i < types[k].size(); ++i)
          arguments[k].set_bits(i, sources[k].bits((first + i * step) % sources[k].type().size()));
      const std::vector<Tensor> results = run(*executable, arguments);
      for (size_t k = 0; k < arguments.size(); ++k) {
        for (int64_t i = 0; i < types[k].size(); ++i) {
          const uint64_t expected = encode_float(targets[k], arguments[k].number(i));
          if (std::isnan(decode_float(targets[k], expected)) && std::isnan(results[k].number(i))) continue;
          ASSERT_EQ(results[k].bits(i), expected) << fmt::format("{} {:#x}", types[k], arguments[k].bits(i));
        }
      }
    }
  }
}

}  // namespace
}  // namespace treadle
