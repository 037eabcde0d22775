// What the commands share: the flags that name a program, its inputs and the settings.
#pragma once

#include "cli/command.h"
#include "cli/values.h"
#include "compiler/compiler.h"
#include "support/function_ref.h"

namespace treadle::cli {

// Kept apart from the environment until a command runs, so that a bad variable does not stand in the way of --help.
class SettingFlags {
 public:
  void declare(Flags& flags);
  Settings applied_to(Settings settings) const;

 private:
  std::vector<std::pair<std::string_view, std::string>> given_;
};

class Program {
 public:
  void declare(Flags& flags);

  // Reads and imports the program and hands it to `use`, reporting the errors of all three.
  ExitStatus load(FunctionRef<ExitStatus(const Module&)> use);
  void use_random_inputs() { random_inputs_ = true; }
  // After loading.
  const Settings& settings() const { return settings_; }
  // After loading: whether the flags give values for the arguments, and not just types.
  bool has_values() const;
  // After loading: a value for each argument.
  std::vector<Tensor> arguments() const;
  // After loading: the code in FILE or in the cache if it suits, and otherwise new code.
  std::unique_ptr<Executable> executable(const Module& module) const { return compile(stored_, settings_, &module); }
  double import_seconds() const { return import_seconds_; }
  const PortableProgram& portable() const { return stored_.portable; }

 private:
  void read();
  Module import();

  std::string file_, function_;
  std::vector<std::string> input_texts_;
  bool random_inputs_ = false;
  SettingFlags setting_flags_;
  Settings settings_;
  StoredProgram stored_;  // Without code, unless FILE is an executable.
  bool is_executable_ = false;
  std::vector<Input> inputs_;
  std::vector<TensorType> declared_;
  double import_seconds_ = 0;
};

}  // namespace treadle::cli
