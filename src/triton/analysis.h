// What is decided about a program before any code is made.
#pragma once

#include "triton/program.h"

namespace treadle::triton {

struct Analysis {
  // For each value, in order, the parameters that it may point into.
  std::vector<Dims> origins;
  std::vector<bool> writes;  // For each parameter.
  // For each value. One that is not stored is a scalar in a register, or a tensor that is computed where it is read.
  std::vector<bool> is_stored;
  std::vector<bool> is_used;
  std::vector<const Op*> fallible;  // Assertions, and the accesses that are checked.
  double work = 0;                  // Of one program, in operations on elements.
};

Analysis analyse(const Program& program, int64_t parameters, bool checks_bounds, bool is_for_gpu);

// What a dot's operand was widened from, or else the operand.
Id before_widening(const Program& program, Id operand);

}  // namespace treadle::triton
