#include "graph/builder.h"

#include <gmock/gmock.h>

#include "graph/printer.h"
#include "graph/rebuild.h"

namespace treadle {
namespace {

using enum ElementType;
using testing::HasSubstr;
using testing::ThrowsMessage;

const TensorType kVector{F32, {4}};

Region sum_of(const TensorType& type) {
  return make_region({}, std::array{type}, [](Builder& builder, const Values& x) {
    return Values{builder.reduce(x[0], builder.scalar(F32, 0), ScalarOp::Add, {0})};
  });
}

TEST(Builder, FinishKeepsParametersResultsAndSideEffects) {
  Builder builder;
  builder.parameter(kVector);
  const Value x = builder.parameter(kVector);
  builder.apply(ScalarOp::Exp, {x});
  builder.add(op::CustomCall{.target = "log", .declared_operands = {kVector}, .has_side_effect = true}, {x}, {});
  const Region graph = builder.finish({builder.apply(ScalarOp::Negate, {x})});

  EXPECT_TRUE(graph->has_side_effect());
  EXPECT_EQ(to_string(*graph),
            "%0: f32[4] = parameter {position=0}\n"
            "%1: f32[4] = parameter {position=1}\n"
            "custom_call(%1) {target=\"log\" attributes={} result_aliases=[] has_side_effect=true}\n"
            "%2: f32[4] = negate(%1)\n"
            "return %2\n");
}

TEST(Builder, AnErrorNamesThePlaceTheOpAndTheValues) {
  Builder builder({std::make_shared<std::string>("model.py"), 41});
  const Value x = builder.parameter(kVector);
  EXPECT_THAT([&] { builder.reshape(x, {5}); },
              ThrowsMessage<InvalidInput>(HasSubstr("model.py:41: reshape of f32[4] to f32[5]")));
  EXPECT_THROW(builder.broadcast(x, {4, INT64_MAX}, {0}), ResourceExhausted);
}

TEST(Builder, BinaryFunctionAllowsSwappedOperandsOnlyIfTheyCommute) {
  const auto swapped = [](ScalarOp function) {
    const TensorType scalar{F32, {}};
    return binary_function(*make_region({}, std::array{scalar, scalar}, [&](Builder& builder, const Values& x) {
      return Values{builder.apply(function, {x[1], x[0]})};
    }));
  };
  EXPECT_EQ(swapped(ScalarOp::Add), ScalarOp::Add);
  EXPECT_EQ(swapped(ScalarOp::Subtract), std::nullopt);
  EXPECT_EQ(binary_function(*binary_region(ScalarOp::Subtract, F32)), ScalarOp::Subtract);
}

TEST(Rebuild, ReachesIntoRegions) {
  const Region sum = sum_of(kVector);
  const Region product = rebuild(*sum, [](Builder& builder, const Node& node, const Values& operands, const auto&) {
    return node.is(ScalarOp::Add) ? std::optional(Values{builder.apply(ScalarOp::Multiply, operands)}) : std::nullopt;
  });
  EXPECT_EQ(binary_function(*product->results()[0]->regions[0]), ScalarOp::Multiply);
  EXPECT_FALSE(same_structure(*sum, *product));
  EXPECT_TRUE(same_structure(*sum, *sum_of(kVector)));
  EXPECT_FALSE(same_structure(*sum, *sum_of({F32, {5}})));
}

}  // namespace
}  // namespace treadle
