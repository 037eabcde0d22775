#include "cli/program.h"

#include "cli/report.h"
#include "import/number_text.h"
#include "runtime/thread_pool.h"
#include "support/files.h"

namespace treadle::cli {
namespace {

void set_threads(const std::string& text) {
  constexpr int kMostThreads = 1024;
  const int count = to_number<int>(text).value_or(0);
  if (count < 1 || count > kMostThreads)
    throw InvalidInput("--threads is '{}'; give a number from 1 to {}", text, kMostThreads);
  set_thread_count(count);
}

}  // namespace

void declare_settings(Flags& flags, Settings& settings) {
  const auto setting = [&](const char* flag, const char* name, const char* help) {
    flags.value(flag, help, [&settings, name](const std::string& value) { settings.set(name, value); });
  };
  setting("--target", "target", "What to compile for; `treadle targets` lists them");
  setting("--target-features", "target_features", "Changes to the host's instruction set, as in +avx2,-avx512f");
  setting("--dump", "dump", "A folder to write each stage of the compiler to");
  setting("--cache", "cache", "A folder to keep compiled programs in; 0 is off");
  flags.flag("--strict", "IEEE arithmetic op by op, subnormals included", [&] { settings.set("strict", "1"); });
  flags.flag("--no-strict", "The usual numerics, which may fuse and reorder", [&] { settings.set("strict", "0"); });
  flags.value("--threads", "How many threads to use; by default, one per core", set_threads);
}

void Program::declare(Flags& flags) {
  flags.text("FILE", "StableHLO text or bytecode, HLO text or an executable; - is standard input", file_);
  flags.text("--function", "The function to use; by default main, or the only public one", function_);
  flags.values("--input", "The next argument: 2x3xf32=1,2,3,4,5,6, a type alone, @a.npy or @all.npz", input_texts_);
  flags.flag("--random-inputs", "Make up values for arguments and elided constants that have none",
             [&] { random_inputs_ = true; });
  declare_settings(flags, settings_);
}

ExitStatus Program::load(FunctionRef<ExitStatus(const Module&)> use) {
  read();
  const auto import_and_use = [&] {
    const auto start = std::chrono::steady_clock::now();
    const Module module = import();
    import_seconds_ = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    return use(module);
  };
  return reporting_errors(import_and_use, stored_.portable.source);
}

void Program::read() {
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
  const std::vector<TensorType> declared = is_fixed ? portable.argument_types : entry.leaves_of(entry.body.arguments);
  inputs_ = parse_inputs(input_texts_, declared);
  inputs_given_ = inputs_.size();
  while (inputs_.size() < declared.size()) inputs_.push_back({declared[inputs_.size()], std::nullopt});
  if (!is_fixed)
    for (const Input& input : inputs_) portable.argument_types.push_back(input.type);
  ImportOptions options{portable.file_name, portable.function, portable.argument_types};
  if (portable.fills_elided) options.fill_elided = std::ref(random_);
  return import_module(program, options);
}

bool Program::has_values() const {
  return random_inputs_ || std::ranges::any_of(inputs_, [](const Input& input) { return input.values.has_value(); });
}

std::vector<Tensor> Program::arguments() {
  if (inputs_given_ < inputs_.size() && !random_inputs_)
    throw InvalidInput(
        "the program takes {} arguments, but got {}; give the next, of type {}, with --input, or use --random-inputs",
        inputs_.size(), inputs_given_, inputs_[inputs_given_].type);
  std::vector<Tensor> arguments;
  for (const auto& [type, values] : inputs_) {
    if (values)
      arguments.push_back(*values);
    else
      arguments.push_back(random_inputs_ ? random_(type) : Tensor(type));
  }
  return arguments;
}

}  // namespace treadle::cli
