// Where a contraction finds its operands.
#pragma once

#include "plan/schedule.h"

namespace treadle {

// Fills in a contraction's domain, and its views, which look through the ops that packing can do for nothing.
void find_views(Step& contraction, Sources& sources);

}  // namespace treadle
