// From a command line to an exit status.
#pragma once

#include <span>

#include "cli/command.h"

namespace treadle::cli {

struct CommandInfo {
  const char* name;
  const char* summary;
  std::unique_ptr<Command> (*make)() = nullptr;
};

// Runs the subcommand that the arguments name, or `tool` itself if it has none. Never throws.
int dispatch(const CommandInfo& tool, std::span<const CommandInfo> subcommands, int argc, char** argv);

}  // namespace treadle::cli
