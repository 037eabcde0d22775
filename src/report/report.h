// An explanation, for people and for programs.
#pragma once

#include "compiler/explanation.h"

namespace treadle::report {

// What was fused, stored and sent, and why.
std::string plan_text(const Explanation& explanation);
// The time of a run, and of each step that was timed.
std::string times_text(const Explanation& explanation);
std::string json(const Explanation& explanation);
// The last run, in the Trace Event Format, which Perfetto opens.
std::string trace_events(const Explanation& explanation);
// One page that needs no other file, and has no script. If the steps were timed, this measures the machine's limits
// too.
std::string html(const Explanation& explanation);

}  // namespace treadle::report
