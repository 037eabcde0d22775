#include <unistd.h>

#include "cli/program.h"
#include "compiler/exported_library.h"
#include "support/files.h"
#include "support/spelling.h"

namespace treadle::cli {
namespace {

// Nothing stands for an executable or a library.
std::optional<Stage> parse_stage(const std::string& name) {
  if (name == "executable" || name == "library") return std::nullopt;
  constexpr std::pair<std::string_view, Stage> kStages[] = {{"graph", Stage::Graph},
                                                            {"kernels", Stage::Kernels},
                                                            {"llvm", Stage::Llvm},
                                                            {"asm", Stage::Assembly},
                                                            {"object", Stage::Object}};
  for (const auto& [spelling, stage] : kStages)
    if (spelling == name) return stage;
  std::vector<std::string_view> known{"executable", "library"};
  for (const auto& stage : kStages) known.push_back(stage.first);
  throw Unsupported("cannot emit '{}'; the nearest is '{}', and --emit takes {}", name, nearest(name, known),
                    fmt::join(known, ", "));
}

class Compile : public Command {
 public:
  void declare(Flags& flags) override {
    program_.declare(flags);
    flags.text(
        "--emit",
        "What to write: executable (the default), library (a .so and a C header), graph, kernels, llvm, asm or object",
        emit_);
    flags.text("-o", "The file to write; by default, standard output", output_);
  }

  ExitStatus run() override {
    const std::optional<Stage> stage = parse_stage(emit_);
    if (emit_ == "library") return export_library();
    if (stage.value_or(Stage::Object) == Stage::Object && output_ == "-" && isatty(STDOUT_FILENO))
      throw InvalidInput(
          "an executable is not text; name a file with -o, or give --emit with graph, kernels, llvm or asm");
    return program_.load([&](const Module& module) {
      write_file(output_, stage ? compile_to_text(module, program_.settings(), *stage)
                                : store(program_.portable(), program_.settings(), *program_.executable(module)));
      return ExitStatus::Success;
    });
  }

 private:
  ExitStatus export_library() {
    const LibraryNames names(output_);
    return program_.load([&](const Module& module) {
      const std::unique_ptr<Executable> executable = program_.executable(module);
      write_file(output_, link_library(*executable, program_.settings().cpu, names));
      write_file(names.header_path, c_header(executable->signature(), names));
      return ExitStatus::Success;
    });
  }

  Program program_;
  std::string emit_ = "executable";
  std::string output_ = "-";
};

}  // namespace

std::unique_ptr<Command> compile_command() { return std::make_unique<Compile>(); }

}  // namespace treadle::cli
