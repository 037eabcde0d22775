#pragma once

#include <gtest/gtest.h>

#include "runtime/instruction_set.h"

namespace treadle {

class EachInstructionSet : public testing::TestWithParam<InstructionSet> {
  void SetUp() override {
    limit_instruction_set(GetParam());
    if (instruction_set() != GetParam()) GTEST_SKIP() << "this processor lacks the instruction set";
  }
  void TearDown() override { limit_instruction_set(InstructionSet::Avx512); }
};

#define TREADLE_FOR_EACH_INSTRUCTION_SET(Suite) \
  INSTANTIATE_TEST_SUITE_P(, Suite,             \
                           testing::Values(InstructionSet::Baseline, InstructionSet::Avx2, InstructionSet::Avx512))

}  // namespace treadle
