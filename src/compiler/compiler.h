// The way from a program to an executable.
#pragma once

#include <memory>

#include "compiler/settings.h"
#include "compiler/stored_program.h"
#include "compiler/trace.h"
#include "import/import.h"
#include "runtime/executable.h"

namespace treadle {

std::unique_ptr<Executable> compile(const Module& module, const Settings& settings);
// `trace` has seen the import end.
std::unique_ptr<Executable> compile(const Module& module, const Settings& settings, Trace& trace);
// Through the disk cache, if the settings name one. `module` is the program, if the caller has already imported it.
std::unique_ptr<Executable> compile(const PortableProgram& program, const Settings& settings,
                                    const Module* module = nullptr);
// The stored code if it suits this build, this processor and the settings, and otherwise new code.
std::unique_ptr<Executable> compile(const StoredProgram& stored, const Settings& settings,
                                    const Module* module = nullptr);

enum class Stage : uint8_t { Graph, Kernels, Llvm, Assembly, Object };
// The program as it stands after a stage: as text, but for the last.
std::string compile_to_text(const Module& module, const Settings& settings, Stage stage);

}  // namespace treadle
