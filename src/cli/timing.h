#pragma once

#include "cli/program.h"
#include "compiler/explanation.h"

namespace treadle::cli {

// The times of compiling and running are those of the program as it is. The steps' shares come from a copy with timers.
Explanation time_program(const Program& program, const Module& module);

}  // namespace treadle::cli
