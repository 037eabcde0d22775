#include "compiler/compiler.h"

#include "codegen/gpu/gpu_code.h"
#include "compiler/compilation.h"
#include "compiler/disk_cache.h"
#include "compiler/observed.h"
#include "compiler/reproducer.h"
#include "graph/printer.h"
#include "interp/interpreter.h"
#include "support/fork.h"

namespace treadle {
namespace {

std::unique_ptr<Executable> import_and_compile(const PortableProgram& program, const Settings& settings) {
  const Interruptible work;
  Trace trace(settings.dump, "program");
  trace.write("0-input", [&] { return program.source; });
  try {
    const DelaysFork compiling;
    const ImportOptions options{program.file_name, program.function, program.argument_types};
    const Module module = import_module(program.source, options);
    trace.stage("import", [&] { return to_string(*module.main); });
    return settings.observes ? observe(module, settings, trace) : compile(module, settings, trace);
  } catch (const std::exception& error) {
    if (!is_bug(error)) throw;
    throw CompilerBug("{}", report_bug(error.what(), program.source));
  }
}

}  // namespace

std::unique_ptr<Executable> compile(const Module& module, const Settings& settings, Trace& trace) {
  if (settings.target == "interpreter") return interpreted_executable(for_each_device(module, settings, trace).module);
  return Compilation(module, settings, trace).finish(trace);
}

std::unique_ptr<Executable> compile(const Module& module, const Settings& settings) {
  Trace trace(settings.dump, module.name);
  trace.stage("import", [&] { return to_string(*module.main); });
  return compile(module, settings, trace);
}

std::unique_ptr<Executable> compile(const PortableProgram& program, const Settings& settings, const Module* module) {
  const bool caches = !settings.cache.empty() && !settings.observes && settings.dump.empty();
  std::unique_ptr<Executable> executable = caches ? find_in_cache(program, settings) : nullptr;
  if (executable) return executable;
  executable = module ? compile(*module, settings) : import_and_compile(program, settings);
  if (caches) add_to_cache(program, settings, *executable);
  return executable;
}

std::unique_ptr<Executable> compile(const StoredProgram& stored, const Settings& settings, const Module* module) {
  std::unique_ptr<Executable> executable = settings.dump.empty() ? stored.load_code(settings) : nullptr;
  return executable ? std::move(executable) : compile(stored.portable, settings, module);
}

std::string compile_to_text(const Module& module, const Settings& settings, Stage stage) {
  if (settings.target == "interpreter" && stage == Stage::Graph) return to_string(*module.main);
  const kernel::Gpu* gpu = kernel::find_gpu(settings.target);
  if (stage == Stage::Object && (!gpu || !gpu->is_amd()))
    throw Unsupported("only AMD targets have an object, their HSACO; for {} emit {}", settings.target,
                      gpu ? "asm, which is PTX" : "a library");
  Trace trace(settings.dump, module.name);
  const Compilation compilation(module, settings, trace);

  switch (stage) {
    case Stage::Graph: return to_string(*compilation.graph);
    case Stage::Kernels: return kernel::to_string(compilation.lowered.functions);
    case Stage::Llvm: return compilation.llvm_text();
    case Stage::Assembly: return compilation.assembly();
    case Stage::Object: return generate_gpu_code(compilation.lowered.functions, gpu->name).image;
  }
  return {};
}

}  // namespace treadle
