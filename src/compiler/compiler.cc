#include "compiler/compiler.h"

#include "codegen/codegen.h"
#include "compiler/compilation.h"
#include "graph/printer.h"
#include "interp/interpreter.h"

namespace treadle {
namespace {

std::unique_ptr<Executable> compile(const Module& module, const Settings& settings, Trace& trace) {
  trace.stage("import", [&] { return to_string(*module.main); });
  if (settings.target == "interpreter") return interpreted_executable(module);
  return Compilation(module, settings, trace).finish(trace);
}

}  // namespace

std::unique_ptr<Executable> compile(const Module& module, const Settings& settings) {
  Trace trace(settings.dump, module.name);
  return compile(module, settings, trace);
}

std::unique_ptr<Executable> compile(std::string_view source, const ImportOptions& options, const Settings& settings) {
  Trace trace(settings.dump, "program");
  trace.write("0-input", [&] { return std::string(source); });
  return compile(import_module(source, options), settings, trace);
}

std::string compile_to_text(const Module& module, const Settings& settings, Stage stage) {
  if (settings.target == "interpreter" && stage == Stage::Graph) return to_string(*module.main);
  Trace trace(settings.dump, module.name);
  const Compilation compilation(module, settings, trace);
  const std::span<const kernel::Function> functions = compilation.lowered.functions;
  switch (stage) {
    case Stage::Graph: return to_string(*compilation.graph);
    case Stage::Kernels: return to_string(functions);
    case Stage::Llvm: return generate_llvm_text(functions, compilation.cpu);
    case Stage::Assembly: return generate_assembly(functions, compilation.cpu);
  }
  return {};
}

}  // namespace treadle
