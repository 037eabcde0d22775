// Measures the error of each math function against the C library's at a higher precision, and prints the worst.
//
//   TREADLE_TEST_SAMPLES=30000000 build/tests/kernel/kernel_test --gtest_filter='*Accuracy*'
#include <gtest/gtest.h>

#include <bit>
#include <numbers>

#include "compiler/compiler.h"
#include "graph/builder.h"
#include "instruction_sets.h"
#include "random.h"

namespace treadle {
namespace {

using enum ScalarOp;

constexpr double kUlpBound = 2;

struct Function {
  ScalarOp op;
  double (*for_f32)(double, double);
  long double (*for_f64)(long double, long double);
  double range;  // Where it has most of its shape.
};

constexpr Function function(ScalarOp op, double range, auto reference) { return {op, reference, reference, range}; }

constexpr Function kFunctions[] = {
    function(Exp, 750, [](auto x, auto) { return std::exp(x); }),
    function(Exp2, 1100, [](auto x, auto) { return std::exp2(x); }),
    function(Expm1, 50, [](auto x, auto) { return std::expm1(x); }),
    function(Log, 4, [](auto x, auto) { return std::log(x); }),
    function(Log2, 4, [](auto x, auto) { return std::log2(x); }),
    function(Log1p, 4, [](auto x, auto) { return std::log1p(x); }),
    function(Logistic, 750, [](auto x, auto) { return 1 / (1 + std::exp(-x)); }),
    function(Tanh, 20, [](auto x, auto) { return std::tanh(x); }),
    function(Erf, 7, [](auto x, auto) { return std::erf(x); }),
    function(Sin, 1e6, [](auto x, auto) { return std::sin(x); }),
    function(Cos, 1e6, [](auto x, auto) { return std::cos(x); }),
    function(Tan, 1e6, [](auto x, auto) { return std::tan(x); }),
    function(Atan2, 4, [](auto y, auto x) { return std::atan2(y, x); }),
    function(Power, 4, [](auto x, auto y) { return std::pow(x, y); }),
    function(Cbrt, 8, [](auto x, auto) { return std::cbrt(x); }),
    function(Rsqrt, 4, [](auto x, auto) { return 1 / std::sqrt(x); }),
    function(Remainder, 100, [](auto x, auto y) { return std::fmod(x, y); }),
};

template <typename Float>
std::vector<Float> special_values() {
  using Limits = std::numeric_limits<Float>;
  std::vector<Float> values{0,
                            0.5,
                            1,
                            2,
                            3,
                            10,
                            Limits::denorm_min(),
                            Limits::min(),
                            Limits::max(),
                            Limits::infinity(),
                            Limits::quiet_NaN(),
                            1 / Limits::epsilon() + 1};
  // The last two are the floats and doubles that come closest to a multiple of pi / 2.
  for (const double value : {std::numbers::pi, std::log(double{Limits::max()}), 0x1.f37c8ap95, 0x1.6ac5b262ca1ffp849})
    values.push_back(static_cast<Float>(value));
  for (size_t i = values.size(); i-- > 0;) values.push_back(-values[i]);
  return values;
}

template <typename Float>
Float sample(Random& random, double range) {
  using Bits = std::conditional_t<sizeof(Float) == 4, uint32_t, uint64_t>;
  const auto scaled = [&](int lowest, int highest) {
    return std::ldexp(random.uniform(-1, 1), int(random.between(lowest, highest)));
  };
  switch (random.between(0, 7)) {
    case 0:
    case 1: return std::bit_cast<Float>(static_cast<Bits>(random.bits())) * 1;  // No signalling NaNs.
    case 2: return random.uniform(-range, range);
    case 3: return range * scaled(-30, 0);
    case 4: return random.among({1, -1}) + scaled(-30, 0);
    case 5: return std::round(scaled(1, 50)) * random.among({1.0, std::numbers::pi / 2});
    default: return random.uniform(-2, 2);
  }
}

template <typename Float>
double error_in_ulp(Float actual, long double exact, bool strict) {
  using Limits = std::numeric_limits<Float>;
  const auto rounded = static_cast<Float>(exact);
  if (std::isnan(exact) || std::isnan(actual)) return std::isnan(exact) == std::isnan(actual) ? 0 : INFINITY;
  if (std::signbit(actual) != std::signbit(exact)) return INFINITY;
  if (!strict && actual == 0 && std::abs(rounded) <= Limits::min()) return 0;
  if (std::isinf(rounded) || exact == 0) return actual == rounded ? 0 : INFINITY;
  const int exponent = std::max(std::ilogb(exact), Limits::min_exponent - 1);
  return std::ldexp(std::abs(actual - exact), Limits::digits - 1 - exponent);
}

struct Worst {
  double error = 0, x = 0, y = 0, result = 0;
};

template <typename Float>
Worst measure(const Function& f, const Settings& settings) {
  constexpr int64_t kBatch = 1 << 15;
  const TensorType type{sizeof(Float) == 4 ? ElementType::F32 : ElementType::F64, {kBatch}};
  const Region graph = make_region({}, std::array{type, type}, [&](Builder& builder, const Values& operands) {
    return Values{builder.apply(f.op, {operands.begin(), operands.begin() + info(f.op).arity})};
  });
  const std::unique_ptr<Executable> executable = compile(Module{"math", graph, {false, false}}, settings);

  const std::vector<Float> specials = special_values<Float>();
  const std::array arguments{Tensor(type), Tensor(type)};
  auto* const xs = reinterpret_cast<Float*>(arguments[0].data());
  auto* const ys = reinterpret_cast<Float*>(arguments[1].data());
  Random random(1);
  Worst worst;
  for (int64_t left = number_from_environment("TREADLE_TEST_SAMPLES", kBatch); left > 0; left -= kBatch) {
    for (size_t i = 0; i < kBatch; ++i) {
      const bool is_special = i < specials.size() * specials.size();
      xs[i] = is_special ? specials[i % specials.size()] : sample<Float>(random, f.range);
      if (info(f.op).arity == 2) ys[i] = is_special ? specials[i / specials.size()] : sample<Float>(random, f.range);
      // Powers are hardest where they nearly overflow.
      if (f.op == Power && !is_special && i % 2 == 0)
        ys[i] = random.uniform(-1, 1) * std::numeric_limits<Float>::max_exponent / std::log2(std::abs(xs[i]));
    }
    const Tensor results = run(*executable, arguments)[0];
    for (int64_t i = 0; i < kBatch; ++i) {
      if (!settings.strict && (std::fpclassify(xs[i]) == FP_SUBNORMAL || std::fpclassify(ys[i]) == FP_SUBNORMAL))
        continue;
      const Float result = reinterpret_cast<const Float*>(results.data())[i];
      const long double exact = sizeof(Float) == 4 ? f.for_f32(xs[i], ys[i]) : f.for_f64(xs[i], ys[i]);
      if (const double error = error_in_ulp(result, exact, settings.strict); error > worst.error)
        worst = {error, xs[i], ys[i], result};
    }
  }
  return worst;
}

class Accuracy : public testing::TestWithParam<Function> {};

TEST_P(Accuracy, IsWithinTheBound) {
  const Function& f = GetParam();
  // The widest and the narrowest instruction set differ in whether they have fused multiply-add.
  for (const std::string_view features : {kInstructionSets[0], std::end(kInstructionSets)[-1]}) {
    Settings settings;
    settings.target_features = features;
    std::array<double, 2> errors{};
    for (const bool strict : {false, true}) {
      settings.strict = strict;
      const std::array worst{measure<float>(f, settings), measure<double>(f, settings)};
      for (size_t i = 0; i < worst.size(); ++i) {
        errors[i] = std::max(errors[i], worst[i].error);
        EXPECT_LE(worst[i].error, f.op == Remainder ? 0 : kUlpBound)
            << fmt::format("f{} ({}, {}) gives {}; features '{}', strict {}", 32 << i, worst[i].x, worst[i].y,
                           worst[i].result, features, strict);
      }
    }
    fmt::print("{:<22} features {:<12} f32 {:.2f} ulp  f64 {:.2f} ulp\n", info(f.op).name,
               fmt::format("'{}'", features), errors[0], errors[1]);
  }
}

INSTANTIATE_TEST_SUITE_P(Math, Accuracy, testing::ValuesIn(kFunctions),
                         [](const auto& test) { return std::string(treadle::info(test.param.op).name); });

}  // namespace
}  // namespace treadle
