#pragma once

#include <string>

#include "plan/schedule.h"

namespace treadle {

// One line per step, naming values as the graph's printer does.
std::string to_string(const Schedule& schedule);
std::string_view name_of(Step::Kind kind);
std::string_view name_of(Home home);

}  // namespace treadle
