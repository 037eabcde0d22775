#include "compiler/compiler.h"

#include "codegen/codegen.h"
#include "compiler/trace.h"
#include "graph/printer.h"
#include "interp/interpreter.h"
#include "lower/lower.h"
#include "plan/fusion.h"
#include "plan/ordering.h"
#include "plan/printer.h"
#include "plan/tiling.h"
#include "rewrite/simplify.h"

namespace treadle {
namespace {

constexpr double kCyclesPerSecond = 3e9;

std::string to_string(std::span<const kernel::Function> functions) {
  std::string text;
  for (const kernel::Function& function : functions) text += kernel::to_string(function) + "\n";
  return text;
}

// Everything short of machine code.
struct Compilation {
  Compilation(const Module& module, const Settings& settings, Trace& trace) : cpu(host_cpu(settings.target_features)) {
    const PlanOptions options{cpu.machine, settings.strict};
    graph = rewrite(module.main, {settings.strict, cpu.machine.has_fma});
    trace.stage("rewrite", [&] { return to_string(*graph); });

    schedule = fuse(*graph, options);
    tile(schedule);
    order_steps(schedule);
    memory = place_buffers(schedule, module.donated);
    trace.stage("plan", [&] { return to_string(schedule); });

    lowered = lower(schedule, memory, options);
    trace.stage("lower", [&] { return to_string(lowered.functions); });
  }

  Cpu cpu;
  Region graph;
  Schedule schedule;
  Memory memory;
  LoweredProgram lowered;
};

std::unique_ptr<Executable> compile(const Module& module, const Settings& settings, Trace& trace) {
  trace.stage("import", [&] { return to_string(*module.main); });
  if (settings.target == "interpreter") return interpreted_executable(module);

  auto [cpu, graph, schedule, memory, lowered] = Compilation(module, settings, trace);
  CodeImage code = generate_code(lowered.functions, cpu);
  trace.stage("codegen", [&] { return generate_assembly(lowered.functions, cpu); });

  Signature signature{.name = module.name,
                      .arguments = types_of(module.main->parameters()),
                      .results = types_of(module.main->results()),
                      .donated = module.donated,
                      .result_in_argument = std::move(memory.result_in_argument),
                      .temp_bytes = memory.arena_bytes,
                      .code_bytes = std::ssize(code.bytes),
                      .estimated_seconds = lowered.work / kCyclesPerSecond,
                      .has_custom_calls = !lowered.calls.empty()};
  return load({std::move(signature), std::move(code), std::move(memory.constants), std::move(lowered.contractions),
               std::move(lowered.calls), lowered.scratch_bytes, !settings.strict});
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
  if (settings.target == "interpreter") {
    if (stage != Stage::Graph) throw InvalidInput("the interpreter runs the graph, and has no later stage to print");
    return to_string(*module.main);
  }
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
