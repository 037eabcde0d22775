#pragma once

#include "plan/schedule.h"

namespace treadle {

// Orders steps to keep peak memory low. A step that overwrites a value goes behind the value's other readers where
// it can, which saves a copy.
void order_steps(Schedule& schedule);

}  // namespace treadle
