#include "cli/program.h"

#include "cli/errors.h"
#include "cli/random_values.h"
#include "cli/run_flags.h"
#include "runtime/stored_format.h"
#include "support/files.h"
#include "support/stopwatch.h"

namespace treadle::cli {

void SettingFlags::declare(Flags& flags) {
  const auto setting = [&](const char* flag, const char* name, const char* help) {
    flags.value(flag, help, [this, name](const std::string& value) { given_.emplace_back(name, value); });
  };
  setting("--target", "target", "What to compile for; by default cpu. See `treadle targets`");
  setting("--cpu", "cpu", "The processor to compile for; by default native. See `treadle targets`");
  setting("--target-features", "target_features", "Changes to its instruction set, as in +avx2,-avx512f");
  setting("--dump", "dump", "A folder to write each stage of the compiler to");
  setting("--cache", "cache", "A folder to keep compiled programs in; 0 is off");
  flags.flag("--strict", "IEEE arithmetic op by op, subnormals included", [&] { given_.emplace_back("strict", "1"); });
  flags.flag("--no-strict", "Numerics that may fuse and reorder; the default, except for `test`",
             [&] { given_.emplace_back("strict", "0"); });
  flags.flag("--check-kernels", "Report accesses out of bounds by CUDA and Triton kernels",
             [&] { given_.emplace_back("check_kernels", "1"); });
  declare_threads(flags);
}

Settings SettingFlags::applied_to(Settings settings) const {
  for (const auto& [name, value] : given_) settings.set(name, value);
  return settings;
}

void Program::declare(Flags& flags) {
  flags.text("FILE", "StableHLO text or bytecode, HLO text or an executable; - is standard input", file_);
  flags.text("--function", "The function to use; by default main, or the only public one", function_);
  declare_inputs(flags, input_texts_);
  flags.flag("--random-inputs", "Make up values for arguments and elided constants that have none",
             [&] { random_inputs_ = true; });
  setting_flags_.declare(flags);
}

ExitStatus Program::load(FunctionRef<ExitStatus(const Module&)> use) {
  read();
  const auto import_and_use = [&] {
    const Stopwatch stopwatch;
    const Module module = import();
    import_seconds_ = stopwatch.seconds();
    return use(module);
  };
  return reporting_errors(import_and_use, stored_.portable.source);
}

void Program::read() {
  settings_ = setting_flags_.applied_to(Settings::from_environment());
  std::string bytes = read_file(file_);
  is_executable_ = is_stored_program(bytes);
  if (!is_executable_) {
    stored_.portable = {std::move(bytes), display_name(file_), function_, {}, random_inputs_};
    return;
  }
  if (!function_.empty())
    throw InvalidInput("{} is compiled for one function; leave out --function", display_name(file_));
  stored_ = StoredProgram::parse(bytes);
  settings_ = stored_.settings_under(settings_);
}

Module Program::import() {
  PortableProgram& portable = stored_.portable;
  const source::Program program = read_program(portable.source, portable.file_name);
  const source::Function& entry = program.functions.at(entry_function(program, portable.function));
  // An executable's dynamic dimensions were fixed when it was compiled.
  const bool is_fixed = is_executable_ && !portable.argument_types.empty();
  declared_ = is_fixed ? portable.argument_types : entry.leaves_of(entry.body.arguments);
  inputs_ = parse_inputs(input_texts_, declared_);
  if (!is_fixed) {
    for (const Input& input : inputs_) portable.argument_types.push_back(input.type);
    for (size_t i = inputs_.size(); i < declared_.size(); ++i) portable.argument_types.push_back(declared_[i]);
  }
  ImportOptions options{portable.file_name, portable.function, portable.argument_types};
  RandomValues random = RandomValues::for_constants();
  if (portable.fills_elided) options.fill_elided = std::ref(random);
  return import_module(program, options);
}

bool Program::has_values() const {
  return random_inputs_ || std::ranges::any_of(inputs_, [](const Input& input) { return input.values.has_value(); });
}

std::vector<Tensor> Program::arguments() const { return complete_arguments(inputs_, declared_, random_inputs_); }

}  // namespace treadle::cli
