#include "cli/dispatch.h"

#include <CLI/CLI.hpp>
#include <csignal>

#include "cli/checks.h"
#include "cli/errors.h"
#include "support/spelling.h"

namespace treadle::cli {
namespace {

class AppFlags : public Flags {
 public:
  explicit AppFlags(CLI::App& app) : app_(app) {}

  void value(const std::string& name, const std::string& help, std::function<void(const std::string&)> take) override {
    app_.add_option_function(name, take, help)->required(is_positional(name));
  }

  // Each value is taken whole: CLI11 would otherwise split one that is in brackets.
  void values(const std::string& name, const std::string& help, std::vector<std::string>& all) override {
    app_.add_option(name, all, help)->required(is_positional(name))->allow_extra_args(is_positional(name));
  }

  void flag(const std::string& name, const std::string& help, std::function<void()> take) override {
    app_.add_flag_callback(name, std::move(take), help);
  }

 private:
  static bool is_positional(const std::string& name) { return !name.starts_with('-'); }

  CLI::App& app_;
};

InvalidInput unknown_argument(const CLI::App& app, std::span<const CommandInfo> subcommands) {
  const std::vector<std::string> extras = app.remaining(true);
  const std::string word = extras.at(0).substr(0, extras[0].find('='));
  std::vector<std::string> known;
  if (!subcommands.empty() && app.get_subcommands().empty() && !word.starts_with('-')) {
    for (const CommandInfo& info : subcommands) known.emplace_back(info.name);
    return InvalidInput("unknown command '{}'; the nearest is '{}'", word, nearest(word, known));
  }
  if (!word.starts_with('-')) return InvalidInput("'{}' is one argument too many", extras[0]);
  const CLI::App& command = app.get_subcommands().empty() ? app : *app.get_subcommands().front();
  for (const CLI::Option* option : command.get_options())
    if (option->nonpositional()) known.push_back(option->get_name());
  return InvalidInput("unknown flag '{}'; the nearest is '{}'", word, nearest(word, known));
}

ExitStatus parse_and_run(const CommandInfo& tool, std::span<const CommandInfo> subcommands, int argc, char** argv) {
  CLI::App app(tool.summary, tool.name);
  app.set_version_flag("--version", fmt::format("{} {}", tool.name, TREADLE_VERSION));
  app.footer(
      "Exit status: 0 success; 1 a check or comparison failed; 2 invalid or unsupported input, or a resource is "
      "lacking; 3 a bug.");
  app.require_subcommand(0, 1);
  std::map<const CLI::App*, std::unique_ptr<Command>> commands;
  const auto declare = [&](CLI::App* part, const CommandInfo& info) {
    AppFlags flags(*part);
    commands.emplace(part, info.make()).first->second->declare(flags);
  };
  if (tool.make) declare(&app, tool);
  for (const CommandInfo& info : subcommands) declare(app.add_subcommand(info.name, info.summary), info);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ExtrasError&) {
    throw unknown_argument(app, subcommands);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? ExitStatus::Success : ExitStatus::BadInput;
  }
  const auto chosen = commands.find(app.get_subcommands().empty() ? &app : app.get_subcommands().front());
  if (chosen == commands.end()) throw InvalidInput("no command given\n\n{}", app.help());
  return chosen->second->run();
}

}  // namespace

int dispatch(const CommandInfo& tool, std::span<const CommandInfo> subcommands, int argc, char** argv) {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  report_crashes();
  return static_cast<int>(reporting_errors([&] {
    register_checks();
    return parse_and_run(tool, subcommands, argc, argv);
  }));
}

}  // namespace treadle::cli
