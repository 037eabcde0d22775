// The code that notices a kernel's faults, and fills in its KernelFault.
#pragma once

#include "support/user_kernel.h"
#include "triton/analysis.h"
#include "triton/team.h"

namespace treadle::triton {

class Faults {
 public:
  Faults(const UserKernel& kernel, const Analysis& analysis, Team& team, Values program_id)
      : kernel_(kernel), analysis_(analysis), team_(team), program_id_(std::move(program_id)) {}

  // For KernelNeeds::faults.
  static std::string describe(const Op& op);

  // The access's mask, without the lanes that are outside every array that the pointers can have come from.
  Value checked_mask(const Op& access, Value pointers, Value mask, int64_t bytes);
  void assert_that(const Op& assertion, Value holds);

 private:
  void record(const Op& op, int64_t parameter, Value offset);

  const UserKernel& kernel_;
  const Analysis& analysis_;
  Team& team_;
  Values program_id_;
};

}  // namespace treadle::triton
