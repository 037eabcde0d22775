#pragma once

#include "triton/evaluator.h"

namespace treadle::triton {

// Emits one program: its stored values, accesses and control flow, in order.
void emit_program(kernel::Builder& builder, const Program& program, const Analysis& analysis, Team& team,
                  Evaluator& evaluator, Faults& faults);

}  // namespace treadle::triton
