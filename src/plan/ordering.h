#pragma once

#include "plan/schedule.h"

namespace treadle {

// Moves a step that overwrites a value behind the value's other readers where it can, which saves a copy.
void order_steps(Schedule& schedule);

}  // namespace treadle
