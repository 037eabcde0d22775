#pragma once

#include "plan/schedule.h"

namespace treadle {

// Joins nests that pass large arrays to each other into tiled steps, where those arrays shrink to a few rows of
// scratch. This is fusion's third outcome, between recomputing a value and storing all of it.
void tile(Schedule& schedule);

}  // namespace treadle
