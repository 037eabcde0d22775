// The pipeline.
#include "compiler/compilation.h"

#include "codegen/codegen.h"
#include "codegen/gpu/gpu_code.h"
#include "compiler/constant_work.h"
#include "compiler/host_calls.h"
#include "compiler/largest_buffers.h"
#include "compiler/user_kernels.h"
#include "graph/printer.h"
#include "plan/fusion.h"
#include "plan/ordering.h"
#include "plan/printer.h"
#include "plan/sweeps.h"
#include "plan/tiling.h"
#include "rewrite/simplify.h"

namespace treadle {
namespace {

kernel::Machine machine_for(const Settings& settings, const Cpu& cpu) {
  const kernel::Gpu* gpu = kernel::find_gpu(settings.target);
  if (!gpu) return cpu.machine;
  if (!settings.target_features.empty())
    throw InvalidInput("the target features '{}' are for the target cpu, and {} takes none", settings.target_features,
                       settings.target);
  return {.vector_bytes = 4 * gpu->warp, .has_fma = true, .has_half_conversion = true, .gpu = gpu};
}

}  // namespace

Partitioned for_each_device(const Module& module, const Settings& settings, Trace& trace) {
  if (!module.constraints) return {module};
  Module simple = module;
  simple.main =
      simplify_without_expanding(module.main, {.strict = settings.strict || settings.target == "interpreter"});
  Partitioned partitioned = partition(simple);
  trace.stage("partition", [&] { return to_string(*partitioned.module.main); });
  return partitioned;
}

Compilation::Compilation(const Module& whole, const Settings& settings, Trace& trace, Profile* profile)
    : partitioned(for_each_device(whole, settings, trace)),
      target(settings.target),
      cpu(named_cpu(settings.cpu, settings.target_features)),
      options{machine_for(settings, cpu), settings.strict} {
  const bool for_gpu = options.machine.gpu != nullptr;
  if (settings.target == "interpreter")
    throw InvalidInput("the interpreter runs the graph as it is, and has no kernels; use the target cpu");
  const auto run_now = [&](Region constant_work) {
    Trace none("", module.name);
    const Module part{module.name, std::move(constant_work)};
    Settings here = settings.cpu == "native" ? settings : Settings{.strict = settings.strict};
    here.target = "cpu";
    return run(*Compilation(part, here, none).finish(none), {});
  };
  graph = prepare_user_kernels(module.main, options.machine, settings.check_kernels);
  graph = rewrite(fold_constant_work(graph, run_now), {settings.strict, options.machine.has_fma, for_gpu});
  trace.stage("rewrite", [&] { return to_string(*graph); });

  schedule = fuse(*graph, options);
  for_gpu ? form_sweeps(schedule, options) : tile(schedule);
  order_steps(schedule);
  memory = place_buffers(schedule, module.donated);
  trace.stage("plan", [&] { return to_string(schedule); });

  lowered = lower(schedule, memory, options, profile);
  trace.stage("lower", [&] { return kernel::to_string(lowered.functions); });
}

std::string Compilation::llvm_text() const {
  const kernel::Gpu* gpu = options.machine.gpu;
  return gpu ? generate_gpu_llvm_text(lowered.functions, *gpu) : generate_llvm_text(lowered.functions, cpu);
}

std::string Compilation::assembly() const {
  const kernel::Gpu* gpu = options.machine.gpu;
  return gpu ? generate_gpu_assembly(lowered.functions, *gpu) : generate_assembly(lowered.functions, cpu);
}

std::unique_ptr<Executable> Compilation::finish(Trace& trace) const {
  constexpr double kCyclesPerSecond = 3e9;
  Signature signature{.name = module.name,
                      .arguments = types_of(module.main->parameters()),
                      .results = types_of(module.main->results()),
                      .donated = module.donated,
                      .result_in_argument = memory.result_in_argument,
                      .temp_bytes = memory.arena_bytes + lowered.workspace_bytes,
                      .estimated_seconds = lowered.work / kCyclesPerSecond,
                      .has_custom_calls = !lowered.calls.empty(),
                      .placement = module.placement,
                      .largest_buffers = describe_largest_buffers(schedule, memory)};
  if (options.machine.gpu) {
    name_host_calls(*graph, target);
    gpu::Code code = generate_gpu_code(lowered.functions, target);
    trace.stage("codegen", [&] { return assembly(); });
    signature.code_bytes = std::ssize(code.image) + std::ssize(code.simulated.bytes);
    return gpu::load(
        {std::move(signature), std::move(code), lowered.slots, lowered.commands, memory.constants, lowered.calls});
  }
  CodeImage code = generate_code(lowered.functions, cpu);
  trace.stage("codegen", [&] { return assembly(); });
  signature.code_bytes = std::ssize(code.bytes);
  return load({std::move(signature), std::move(code), lowered.launches, memory.constants, lowered.contractions,
               lowered.calls, lowered.scratch_bytes, !options.strict});
}

}  // namespace treadle
