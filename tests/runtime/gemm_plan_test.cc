#include <gtest/gtest.h>

#include "runtime/gemm/plan.h"

namespace treadle::gemm {
namespace {

using enum ElementType;

// For f32 with AVX-512, on two threads.
Plan plan_for(int64_t m, int64_t n, int64_t k, bool is_lhs_transposed = false) {
  const int64_t row_stride = is_lhs_transposed ? 1 : k, depth_stride = is_lhs_transposed ? m : 1;
  return make_plan({F32, F32, F32, {}, {{m, row_stride, 0, n}}, {{n, 0, 1, 1}}, {{k, depth_stride, n, 0}}},
                   {.lanes = 16, .columns = 64, .group = 1}, 2);
}

TEST(GemmPlan, ReadsALargeRhsInMemoryOrderForAFewRows) {
  for (const int64_t rows : {8, 16, 24}) EXPECT_EQ(plan_for(rows, 2048, 2048).method, Method::StreamedTiles) << rows;
  EXPECT_FALSE(plan_for(32, 2048, 2048).swapped);
}

TEST(GemmPlan, ReadsATransposedLhsInPlaceOnlyIfItStaysCached) {
  const auto is_in_place = [](const Plan& plan) { return !plan.swapped && plan.lhs_access == LhsAccess::InPlace; };
  EXPECT_TRUE(is_in_place(plan_for(256, 32, 256, /*is_lhs_transposed=*/true)));
  EXPECT_FALSE(is_in_place(plan_for(2048, 32, 2048, /*is_lhs_transposed=*/true)));
}

TEST(GemmPlan, DoesNotFetchALargeLhsForEveryPanel) { EXPECT_GE(plan_for(1024, 1024, 1024).column_part, 128); }

}  // namespace
}  // namespace treadle::gemm
