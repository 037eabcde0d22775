#pragma once

#include "compiler/explanation.h"
#include "report/markup.h"

namespace treadle::report {

// Each timed kernel's speed against its work per byte, under the limits of this machine, which it measures.
Markup roofline(const Explanation& explanation);
// The bytes in use, against time if the steps were timed and otherwise against the steps in order.
Markup memory_chart(const Explanation& explanation);

}  // namespace treadle::report
