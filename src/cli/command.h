// A subcommand of `treadle`. main.cc lists them.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace treadle::cli {

enum class ExitStatus : uint8_t { Success, CheckFailed, BadInput, Bug };

// Declares a command's arguments; a name without dashes is positional and required. This keeps CLI11, which is slow to
// compile, to one file.
class Flags {
 public:
  virtual ~Flags() = default;

  virtual void value(const std::string& name, const std::string& help,
                     std::function<void(const std::string&)> take) = 0;
  virtual void values(const std::string& name, const std::string& help, std::vector<std::string>& all) = 0;
  virtual void flag(const std::string& name, const std::string& help, std::function<void()> take) = 0;

  void text(const std::string& name, const std::string& help, std::string& text) {
    value(name, help, [&text](const std::string& given) { text = given; });
  }
};

class Command {
 public:
  virtual ~Command() = default;

  virtual void declare(Flags& flags) = 0;
  virtual ExitStatus run() = 0;
};

std::unique_ptr<Command> run_command();
std::unique_ptr<Command> test_command();
std::unique_ptr<Command> compile_command();
std::unique_ptr<Command> bench_command();
std::unique_ptr<Command> explain_command();
std::unique_ptr<Command> reduce_command();
std::unique_ptr<Command> targets_command();

}  // namespace treadle::cli
