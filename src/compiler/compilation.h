#pragma once

#include "codegen/cpu.h"
#include "compiler/settings.h"
#include "compiler/trace.h"
#include "lower/lower.h"

namespace treadle {

// A program after each stage on its way to machine code.
struct Compilation {
  Compilation(const Module& module, const Settings& settings, Trace& trace, Profile* profile = nullptr);

  std::unique_ptr<Executable> finish(Trace& trace) const;

  const Module& module;
  Cpu cpu;
  PlanOptions options;
  Region graph;
  Schedule schedule;
  Memory memory;
  LoweredProgram lowered;
};

}  // namespace treadle
