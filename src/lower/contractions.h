#pragma once

#include "plan/schedule.h"
#include "runtime/contraction.h"

namespace treadle {

// The runtime's description of a contraction step. Its operands start at the parts of their views that no variable
// moves.
Contraction describe_contraction(const Step& step);

}  // namespace treadle
