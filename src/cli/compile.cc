#include "cli/files.h"
#include "cli/program.h"

namespace treadle::cli {
namespace {

Stage parse_stage(const std::string& name) {
  constexpr std::pair<std::string_view, Stage> kStages[] = {
      {"graph", Stage::Graph}, {"kernels", Stage::Kernels}, {"llvm", Stage::Llvm}, {"asm", Stage::Assembly}};
  for (const auto& [spelling, stage] : kStages)
    if (spelling == name) return stage;
  throw Unsupported("cannot emit '{}'; give --emit with graph, kernels, llvm or asm", name);
}

class Compile : public Command {
 public:
  void declare(Flags& flags) override {
    program_.declare(flags);
    flags.text("--emit", "What to write: graph, kernels, llvm or asm", emit_);
    flags.text("-o", "The file to write; by default, standard output", output_);
  }

  ExitStatus run() override {
    const Stage stage = parse_stage(emit_);
    return program_.load([&](const Module& module) {
      write_file(output_, compile_to_text(module, program_.settings(), stage));
      return ExitStatus::Success;
    });
  }

 private:
  Program program_;
  std::string emit_ = "executable";
  std::string output_ = "-";
};

}  // namespace

std::unique_ptr<Command> compile_command() { return std::make_unique<Compile>(); }

}  // namespace treadle::cli
