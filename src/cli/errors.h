// From an exception or a crash to a message and an exit status.
#pragma once

#include <string_view>

#include "cli/command.h"
#include "support/function_ref.h"

namespace treadle::cli {

// Runs `work`. If that throws, prints the error and gives the exit status for its kind. For a bug of ours it also saves
// `program`, if there is one, as a reproducer.
ExitStatus reporting_errors(FunctionRef<ExitStatus()> work, std::string_view program = {});

// From now on a crash is reported like any other bug, and ends the process with that status.
void report_crashes();

}  // namespace treadle::cli
