#pragma once

#include "codegen/cpu.h"
#include "compiler/settings.h"
#include "compiler/trace.h"
#include "lower/lower.h"
#include "shard/partition.h"

namespace treadle {

// What each device runs, which is the module itself unless it is on whole arrays.
Partitioned for_each_device(const Module& module, const Settings& settings, Trace& trace);

// A program after each stage on its way to machine code.
struct Compilation {
  Compilation(const Module& whole, const Settings& settings, Trace& trace, Profile* profile = nullptr);

  std::unique_ptr<Executable> finish(Trace& trace) const;
  std::string llvm_text() const;
  std::string assembly() const;

  Partitioned partitioned;
  const Module& module = partitioned.module;
  std::string target;
  Cpu cpu;
  PlanOptions options;
  Region graph;
  Schedule schedule;
  Memory memory;
  LoweredProgram lowered;
};

}  // namespace treadle
