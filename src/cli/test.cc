#include <algorithm>

#include "cli/checks.h"
#include "cli/errors.h"
#include "cli/program.h"
#include "graph/rebuild.h"
#include "import/bytecode/reader.h"
#include "import/saved_text.h"
#include "runtime/devices/whole_arrays.h"
#include "support/files.h"
#include "support/scanner.h"

namespace treadle::cli {
namespace {

// Splits text at lines of "// -----". Each part starts with enough empty lines to keep its line numbers.
std::vector<std::string> split_programs(const std::string& bytes) {
  constexpr std::string_view kSeparator = "\n// -----";
  if (bytecode::has_magic(bytes)) return {bytes};
  const std::string text = decode_text(bytes);
  std::vector<std::string> parts;
  for (size_t start = 0, lines = 0; start < text.size();) {
    const size_t end = std::min(text.find(kSeparator, start + 1), text.size());
    const std::string_view part = std::string_view(text).substr(start, end - start);
    if (!Scanner(part, {}).at_end()) parts.push_back(std::string(lines, '\n').append(part));
    lines += std::ranges::count(part, '\n');
    start = end;
  }
  return parts;
}

std::vector<std::string> functions_to_run(const source::Program& program) {
  if (program.functions.contains("main")) return {"main"};
  std::vector<std::string> names;
  for (const auto& [name, function] : program.functions)
    if (function.is_public && function.body.arguments.empty()) names.push_back(name);
  return names;
}

// The inputs of a test are constants, so the compiler could fold it away and leave its generated code untested. Scalars
// that configure an op, such as the initial value of a reduction, stay visible as they are in real programs.
Region with_inputs_hidden(const Graph& graph) {
  return rebuild(graph, [&](Builder& builder, const Node& node, Values operands, const std::vector<Region>& regions) {
    const bool in_region = node.id >= std::ssize(graph.nodes()) || graph.nodes()[node.id] != &node;
    for (Value& operand : operands)
      if (!in_region && operand->is<op::Constant>() && (operand.rank() > 0 || node.is<op::Elementwise>()))
        operand = builder.add(op::Barrier{}, {operand});
    return builder.add(node.operation, std::move(operands), regions);
  });
}

class Test : public Command {
 public:
  void declare(Flags& flags) override {
    flags.values("FILE", "Programs with check.* ops or custom calls, separated by lines of // -----", files_);
    setting_flags_.declare(flags);
  }

  ExitStatus run() override {
    Settings defaults = Settings::from_environment();
    defaults.strict = true;
    settings_ = setting_flags_.applied_to(defaults);
    for (const std::string& file : files_) attempt([&] { test_file(file); });
    write_file("-", fmt::format("{} passed, {} failed\n", passed_, failed_));
    return worst_;
  }

 private:
  void attempt(FunctionRef<void()> work, std::string_view program = {}) {
    const ExitStatus status = reporting_errors([&] { return work(), ExitStatus::Success; }, program);
    if (status != ExitStatus::Success) ++failed_;
    worst_ = std::max(worst_, status);
  }

  void test_file(const std::string& file) {
    const std::string name = display_name(file);
    const int failed_before = failed_;
    const int passed_before = passed_;
    has_checks_ = false;
    for (const std::string& source : split_programs(read_file(file)))
      attempt([&] { test_program(source, name); }, source);
    if (has_checks_ || failed_ > failed_before) return;
    passed_ = passed_before;
    throw InvalidInput("{} has no check to evaluate; to just run a program, use `treadle run`", name);
  }

  void test_program(const std::string& source, const std::string& file_name) {
    const source::Program program = read_program(source, file_name);
    for (const std::string& function : functions_to_run(program))
      attempt([&] { test_function(import_module(program, {.file_name = file_name, .function = function})); }, source);
  }

  void test_function(Module module) {
    has_checks_ |= has_checks(*module.main);
    module.main = with_inputs_hidden(*module.main);
    run_on_devices(*compile(module, settings_), {});
    ++passed_;
  }

  std::vector<std::string> files_;
  SettingFlags setting_flags_;
  Settings settings_;
  int passed_ = 0, failed_ = 0;
  bool has_checks_ = false;  // In the file at hand.
  ExitStatus worst_ = ExitStatus::Success;
};

}  // namespace

std::unique_ptr<Command> test_command() { return std::make_unique<Test>(); }

}  // namespace treadle::cli
