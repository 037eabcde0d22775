#include "index/index.h"

#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include "random.h"

namespace treadle {
namespace {

// An index, and the same arithmetic on plain numbers.
struct Expression {
  Index index;
  std::function<int64_t(const Point&)> value;
};

Expression random_expression(Random& random, const Point& variables, int depth) {
  if (depth == 0) {
    const int64_t v = random.between(0, std::ssize(variables) - 1);
    return {variables[v], [v](const Point& at) { return at[v].constant(); }};
  }
  const auto [index, value] = random_expression(random, variables, depth - 1);
  const int64_t k = random.among({2, 3, 4, 6, 12}), c = random.between(-7, 7);
  switch (random.between(0, 5)) {
    case 0: return {index + c, [=](const Point& at) { return value(at) + c; }};
    case 1: return {index / k, [=](const Point& at) { return floor_div(value(at), k); }};
    case 2: return {index % k, [=](const Point& at) { return value(at) - floor_div(value(at), k) * k; }};
    case 3: return {clamp(index, {c, c + k}), [=](const Point& at) { return std::clamp(value(at), c, c + k); }};
    case 4: {
      const int64_t factor = random.chance(0.8) ? k : c;
      const Expression other = random_expression(random, variables, static_cast<int>(random.between(0, depth - 1)));
      return {index * factor + other.index, [=](const Point& at) { return value(at) * factor + other.value(at); }};
    }
    default:  // Digits that may be put together again.
      return {index / k % 3 * k + index % k,
              [=](const Point& at) { return value(at) - floor_div(value(at), 3 * k) * 3 * k; }};
  }
}

TEST(Index, AgreesWithPlainArithmeticAndStaysInItsRange) {
  Random random(1);
  for (int trial = 0; trial < 1500; ++trial) {
    const Dims dims{random.among({2, 4, 7}), random.among({3, 4, 12})};
    const auto [index, value] = random_expression(random, every_point(dims), static_cast<int>(random.between(1, 5)));
    for (int64_t position = 0; position < product(dims); ++position) {
      const Point at = unflatten(position, dims);
      const int64_t expected = value(at);
      ASSERT_EQ(substitute(index, at).range(), (Range{expected, expected})) << to_string(index);
      ASSERT_TRUE(index.range().contains({expected, expected})) << to_string(index);
    }
  }
}

TEST(Index, AReshapeKeepsTheRowMajorPosition) {
  const std::vector<Dims> shapes{{120}, {2, 60}, {4, 1, 30}, {6, 4, 5}, {2, 3, 4, 5}, {10, 12}, {1, 5, 24, 1}};
  for (const Dims& from : shapes) {
    for (const Dims& to : shapes) {
      const Point at = every_point(from);
      EXPECT_EQ(to_string(flatten(reshape(at, from, to), to)), to_string(flatten(at, from)))
          << fmt::format("{} to {}", from, to);
    }
  }
}

TEST(Index, RollsAndEdgeShiftsCompose) {
  const Index i = Index::variable(0, {0, 9});
  EXPECT_EQ(((i + 3) % 10 + 7) % 10, i);
  EXPECT_EQ(clamp(clamp(i + 1, {0, 9}) + 1, {0, 9}), clamp(i + 2, {0, 9}));
}

TEST(Index, AnInteriorHasNoWrapOrClamp) {
  const Index i = Index::variable(0, {1, 8});
  EXPECT_EQ((i - 1) % 10, i - 1);
  EXPECT_EQ(clamp(i + 1, {0, 9}), i + 1);
}

}  // namespace
}  // namespace treadle
