#include "import/import.h"

#include "import/bytecode/reader.h"
#include "import/hlo/reader.h"
#include "import/lower/shardings.h"
#include "import/mlir/reader.h"
#include "import/saved_text.h"

namespace treadle {
namespace {

std::vector<TensorType> argument_types(const source::Function& function, const ImportOptions& options) {
  const std::vector<TensorType> declared = function.leaves_of(function.body.arguments);
  const std::vector<TensorType>& given = options.argument_types.empty() ? declared : options.argument_types;
  if (given.size() != declared.size())
    throw InvalidInput(function.location, "the program takes {} arguments, but got {}", declared.size(), given.size());
  for (size_t i = 0; i < given.size(); ++i) {
    if (!source::is_static(given[i]))
      throw InvalidInput(function.location, "argument {} has the dynamic type {}; give an input that fixes its sizes",
                         i, source::describe(given[i]));
    if (!source::conforms(given[i], declared[i]))
      throw InvalidInput(function.location, "argument {} has type {}, but got {}", i, source::describe(declared[i]),
                         given[i]);
  }
  return given;
}

}  // namespace

source::Program read_program(std::string_view source, const std::string& file_name) {
  if (bytecode::has_magic(source)) return bytecode::read(source, file_name);
  std::string text = decode_text(source);
  const bool is_hlo = is_hlo_text(text);
  if (!is_hlo && text.find("tt.func ") != std::string::npos && text.find("func.func") == std::string::npos)
    throw InvalidInput(
        "{} is a Triton kernel, which needs a grid and arrays; call it with treadle.triton_call, or from a program "
        "with enzymexla_tt_ext.call",
        file_name);
  source::Program program = is_hlo ? hlo::read_text(text, file_name) : read_mlir_text(std::move(text), file_name);
  if (program.functions.empty())
    throw InvalidInput("{} holds no function; expected StableHLO text or bytecode, or HLO text", file_name);
  return program;
}

std::string entry_function(const source::Program& program, const std::string& requested) {
  std::string wanted = requested.empty() ? "main" : requested;
  if (program.functions.contains(wanted)) return wanted;
  std::vector<std::string> public_names;
  for (const auto& [name, function] : program.functions)
    if (function.is_public) public_names.push_back(name);
  if (requested.empty() && public_names.size() == 1) return public_names[0];
  throw InvalidInput("the program has no function @{}; its public functions are [{}]", wanted,
                     fmt::join(public_names, ", "));
}

Module import_module(const source::Program& program, const ImportOptions& options) {
  const std::string name = entry_function(program, options.function);
  const source::Function& function = program.functions.at(name);
  lower::Importer importer(program, options);
  Module module{.name = program.name.empty() ? name : program.name,
                .main = importer.run(name, argument_types(function, options)),
                .donated = function.donated,
                .placement = importer.placement()};
  module.donated.resize(module.main->parameters().size());
  if (program.partitions > 1)
    module.constraints = {lower::constraints_of(program, function, false, types_of(module.main->parameters())),
                          lower::constraints_of(program, function, true, types_of(module.main->results()))};
  return module;
}

Module import_module(std::string_view source, const ImportOptions& options) {
  return import_module(read_program(source, options.file_name), options);
}

}  // namespace treadle
