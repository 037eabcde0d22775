#include "cli/command.h"
#include "codegen/cpu.h"
#include "compiler/settings.h"
#include "runtime/gpu/gpu.h"
#include "runtime/processor.h"
#include "support/files.h"

namespace treadle::cli {
namespace {

std::string state_of_target(const std::string& target) {
  if (target == "cpu") return "runs here";
  if (target == "interpreter") return "runs here, slowly; the reference for results";
  try {
    return "runs on " + gpu::Gpu::find(target).name();
  } catch (const ResourceExhausted& error) {
    return fmt::format("compiles only; {}", error.what());
  }
}

std::string state_of_cpu(std::string_view name) {
  const Cpu cpu = named_cpu(name);
  if (name == "native") return "runs here; this processor, " + cpu.name;
  const std::vector<std::string> lacking = processor_lacks(cpu.needs);
  return lacking.empty() ? "runs here"
                         : fmt::format("compiles only; this processor lacks {}", fmt::join(lacking, ", "));
}

class Targets : public Command {
 public:
  void declare(Flags&) override {}

  ExitStatus run() override {
    std::string text = "--target\n";
    for (const std::string_view target : target_names())
      text += fmt::format("  {:12} {}\n", target, state_of_target(std::string(target)));
    text += "\n--cpu\n";
    for (const std::string_view name : kCpuNames) text += fmt::format("  {:12} {}\n", name, state_of_cpu(name));
    write_file("-", text);
    return ExitStatus::Success;
  }
};

}  // namespace

std::unique_ptr<Command> targets_command() { return std::make_unique<Targets>(); }

}  // namespace treadle::cli
