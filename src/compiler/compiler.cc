#include "compiler/compiler.h"

#include "graph/printer.h"
#include "interp/interpreter.h"

namespace treadle {

std::unique_ptr<Executable> compile(const Module& module, const Settings& settings) {
  if (settings.target == "interpreter") return interpreted_executable(module);
  throw Unsupported("the target {} is not implemented", settings.target);
}

std::unique_ptr<Executable> compile(std::string_view source, const ImportOptions& options, const Settings& settings) {
  return compile(import_module(source, options), settings);
}

std::string compile_to_text(const Module& module, const Settings& /*settings*/, Stage stage) {
  if (stage == Stage::Graph) return to_string(*module.main);
  throw Unsupported("only the graph can be printed");
}

}  // namespace treadle
