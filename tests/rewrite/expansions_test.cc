// The expansions whose rounding differs from the interpreter's. The random programs cover the exact ones.
#include "rewrite/expansions.h"

#include <gtest/gtest.h>

#include <complex>

#include "interp/interpreter.h"
#include "random.h"

namespace treadle {
namespace {

using enum ElementType;
using enum ScalarOp;
using Body = std::function<Values(Builder&, const Values&)>;

Region graph_of(const std::vector<Tensor>& arguments, const Body& body) {
  std::vector<TensorType> types(arguments.size());
  std::ranges::transform(arguments, types.begin(), &Tensor::type);
  return make_region({}, types, body);
}

// Its one result, after split_complex.
Tensor interpret_split(const Region& graph, std::vector<Tensor> arguments) {
  const Region split = split_complex(graph);
  for (const Node* node : split->nodes()) EXPECT_FALSE(is(node->types[0].element, kComplex));
  for (size_t i = 0; i < arguments.size(); ++i) arguments[i] = arguments[i].viewed_as(split->parameters()[i].type());
  return interpret(*split, arguments)[0].viewed_as(graph->results()[0].type());
}

std::complex<double> element_of(const Tensor& tensor, int64_t i) {
  if (!is(tensor.type().element, kComplex)) return tensor.number(i);
  return {tensor.number(2 * i), tensor.number(2 * i + 1)};
}

// Finite parts may be off by `relative` of the element's larger part, or by `absolute`; others must be equal.
void expect_close(const Tensor& actual, const Tensor& expected, double relative, double absolute,
                  const std::function<std::string(int64_t)>& describe) {
  ASSERT_EQ(actual.type(), expected.type());
  int failures = 0;
  for (int64_t i = 0; i < expected.type().size() && failures < 4; ++i) {
    const std::complex<double> got = element_of(actual, i);
    const std::complex<double> want = element_of(expected, i);
    const double tolerance = absolute + relative * std::max(std::abs(want.real()), std::abs(want.imag()));
    const auto agrees = [&](double a, double b) {
      return a == b || (std::isnan(a) && std::isnan(b)) || (std::isfinite(b) && std::abs(a - b) <= tolerance);
    };
    if (agrees(got.real(), want.real()) && agrees(got.imag(), want.imag())) continue;
    ADD_FAILURE() << describe(i) << " gives " << got << ", not " << want;
    ++failures;
  }
}

double epsilon(ElementType type) { return std::ldexp(1.0, -info(real_type(type)).mantissa_bits); }

void expect_complex_function(ScalarOp function, const std::vector<Tensor>& arguments, double ulps) {
  const ElementType type = arguments[0].type().element;
  const Region graph = graph_of(arguments, [&](Builder& builder, const Values& z) {
    return Values{builder.apply(function, {z.begin(), z.begin() + info(function).arity})};
  });
  expect_close(interpret_split(graph, arguments), interpret(*graph, arguments)[0], ulps * epsilon(type),
               decode_float(real_type(type), 2), [&](int64_t i) {
                 return fmt::format("{} {} of {}, {}", type, info(function).name,
                                    testing::PrintToString(element_of(arguments.front(), i)),
                                    testing::PrintToString(element_of(arguments.back(), i)));
               });
}

TEST(SplitComplex, KeepsEveryFunctionAccurateOnModerateNumbers) {
  Random random(0);
  const auto number = [&](int64_t) { return std::ldexp(random.uniform(-1, 1), int(random.between(-8, 2))); };
  for (const ElementType type : {C64, C128}) {
    const std::vector arguments{tensor_of({type, {500}}, number), tensor_of({type, {500}}, number)};
    for (const ScalarOpInfo& function : scalar_ops()) {
      if (!is(type, function.accepts) || function.arity > 2 || function.result == ResultRule::Given) continue;
      // These magnify the rounding of an intermediate value, for which C128 has no wider type.
      const bool is_composed =
          type == C128 && std::ranges::count(std::array{Power, Exp2, Atan2, Logistic}, function.op) > 0;
      expect_complex_function(function.op, arguments, is_composed ? 1000 : 4);
    }
  }
}

TEST(SplitComplex, KeepsFunctionsAccurateOverTheWholePlane) {
  for (const ElementType type : {C64, C128}) {
    const int top = info(real_type(type)).bias;
    std::vector<double> parts{
        0,         std::ldexp(1.0, -top - 5),    std::ldexp(1.3, -top / 2 - 9), 1e-9, 0.6, 0.8, 1, 25,
        top * 0.7, std::ldexp(1.7, top / 2 + 9), std::ldexp(1.9, top)};
    for (size_t i = parts.size(); i-- > 0;) parts.push_back(-parts[i]);
    const auto plane = [&] {
      const int64_t n = std::ssize(parts);
      return tensor_of({type, {n * n}}, [&](int64_t i) { return parts[i % 2 == 0 ? i / 2 / n : i / 2 % n]; });
    };
    for (const ScalarOp function : {Sign, Sin, Cos}) expect_complex_function(function, {plane()}, 4);
    parts.insert(parts.end(), {INFINITY, -INFINITY});
    for (const ScalarOp function : {Abs, Sqrt, Exp, Expm1, Log, Log2, Log1p, Tan, Tanh})
      expect_complex_function(function, {plane()}, 4);
  }
}

template <typename Op>
void expect_expansion(const Op& op, const std::vector<Tensor>& arguments) {
  const Region whole = graph_of(arguments, [&](Builder& builder, const Values& x) { return builder.add(op, x, {}); });
  const Region expanded = graph_of(arguments, [&](Builder& builder, const Values& x) {
    return expand(op, {builder, x, {}, types_of(whole->results())});
  });
  const double tolerance = 8 * epsilon(arguments[0].type().element);
  expect_close(interpret_split(expanded, arguments), interpret(*whole, arguments)[0], tolerance, tolerance,
               [&](int64_t i) { return fmt::format("element {} of {}", i, arguments.back().type()); });
}

// Positive definite whichever triangle is read, with a real diagonal.
Tensor dominant_diagonal(Random& random, const TensorType& type) {
  const int64_t n = type.dims.back();
  const int64_t parts = is(type.element, kComplex) ? 2 : 1;
  return tensor_of(type, [&](int64_t i) {
    if (i / parts % (n * n) % (n + 1) != 0) return random.uniform(-1, 1) / double(n);
    return i % parts == 0 ? random.uniform(2, 3) : 0;
  });
}

TEST(Expansions, CholeskyFactorsEachMatrixOrGivesNan) {
  Random random(0);
  for (const ElementType element : {BF16, F32, F64, C64}) {
    for (const Dims& dims : {Dims{0, 0}, Dims{1, 1}, Dims{7, 7}, Dims{2, 3, 4, 4}}) {
      Tensor a = dominant_diagonal(random, {element, dims});
      if (dims.size() > 2) a.set_number(0, -1);
      for (const bool lower : {false, true}) expect_expansion(op::Cholesky{lower}, {a});
    }
  }
}

TEST(Expansions, TriangularSolveHonoursEveryFlag) {
  Random random(0);
  for (const ElementType element : {F16, F32, C128}) {
    for (unsigned flags = 0; flags < 32; ++flags) {
      const auto flag = [&](int bit) { return (flags >> bit & 1) != 0; };
      const op::TriangularSolve solve{flag(0), flag(1), flag(2), flag(3), flag(4)};
      const TensorType b{element, solve.left_side ? Dims{2, 5, 3} : Dims{2, 3, 5}};
      expect_expansion(solve, {dominant_diagonal(random, {element, {2, 5, 5}}),
                               tensor_of(b, [&](int64_t) { return random.uniform(-1, 1); })});
    }
  }
}

TEST(Expansions, ScatterWithACheckOfItsOrderKeepsItsValues) {
  const auto counting = [](int64_t i) { return static_cast<double>(i + 1); };
  const std::vector arguments{Tensor({F32, {3, 2}}), tensor_of({S32, {2}}, counting), Tensor::scalar_bits(Bool, 1),
                              tensor_of({F32, {2, 2}}, counting)};
  const Region graph = graph_of(arguments, [](Builder& builder, const Values& operands) {
    return builder.add(op::Scatter{{{1}, {0}, {}, {}, {0}, 1}, true, false}, operands, {binary_region(Add, F32)});
  });
  EXPECT_EQ(interpret(*graph, arguments)[0],
            tensor_of({F32, {3, 2}}, [](int64_t i) { return static_cast<double>(std::max<int64_t>(i - 1, 0)); }));
}

}  // namespace
}  // namespace treadle
