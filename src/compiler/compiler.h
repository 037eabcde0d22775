// The way from a program to an executable.
#pragma once

#include <memory>

#include "compiler/settings.h"
#include "import/import.h"
#include "runtime/executable.h"

namespace treadle {

std::unique_ptr<Executable> compile(const Module& module, const Settings& settings);
std::unique_ptr<Executable> compile(std::string_view source, const ImportOptions& options, const Settings& settings);

enum class Stage : uint8_t { Graph, Kernels, Llvm, Assembly };
// The program as it stands after a stage, as text.
std::string compile_to_text(const Module& module, const Settings& settings, Stage stage);

}  // namespace treadle
