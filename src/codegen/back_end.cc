#include "codegen/back_end.h"

#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Pass.h>
#include <llvm/PassInfo.h>
#include <llvm/Support/Error.h>
#include <llvm/Support/TargetSelect.h>

#include <map>
#include <mutex>

#include "support/error.h"
#include "support/fatal_errors.h"
#include "support/fork.h"

namespace treadle {
namespace {

void start_llvm() {
  llvm::install_fatal_error_handler(on_fatal_error);
  llvm::install_bad_alloc_error_handler(on_failed_allocation);
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
}

void start_aarch64() {
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
}

void start_nvptx() {
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
}

void start_amdgpu() {
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTarget();
  LLVMInitializeAMDGPUTargetMC();
  LLVMInitializeAMDGPUAsmPrinter();
}

// Kernel IR arrives with its addresses hoisted and its instructions in a good order, so on a CPU some passes only take
// time. LLVM's flags that turn them off would reach the GPUs' back ends too.
class TrimmedPasses : public llvm::legacy::PassManager {
 public:
  void add(llvm::Pass* pass) override {
    constexpr llvm::StringRef kDropped[] = {"canon-freeze", "loop-reduce", "codegenprepare", "machine-combiner",
                                            "machine-scheduler"};
    const llvm::PassInfo* info = llvm::Pass::lookupPassInfo(pass->getPassID());
    if (info && llvm::is_contained(kDropped, info->getPassArgument())) return delete pass;
    PassManager::add(pass);
  }
};

// Without a handler, LLVM prints warnings, and exits after an error.
void on_diagnostic(const llvm::DiagnosticInfo* diagnostic, void* /*unused*/) {
  if (diagnostic->getSeverity() != llvm::DS_Error) return;
  std::string text;
  llvm::raw_string_ostream stream(text);
  llvm::DiagnosticPrinterRawOStream printer(stream);
  diagnostic->print(printer);
  llvm::report_fatal_error(text.c_str());
}

struct IdleBackEnds {
  ForkSafeMutex mutex;
  std::multimap<std::pair<std::string, Effort>, std::unique_ptr<BackEnd>> by_kind;
};

}  // namespace

const llvm::Target& find_target(const llvm::Triple& triple) {
  static std::once_flag started, aarch64_started, nvptx_started, amdgpu_started;
  static auto& mutex = *new ForkSafeMutex;  // For LLVM's list of targets.
  const std::scoped_lock lock(mutex);
  std::call_once(started, start_llvm);
  if (triple.isAArch64()) std::call_once(aarch64_started, start_aarch64);
  if (triple.isNVPTX()) std::call_once(nvptx_started, start_nvptx);
  if (triple.isAMDGCN()) std::call_once(amdgpu_started, start_amdgpu);
  std::string problem;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, problem);
  if (!target || (triple.getArch() != llvm::Triple::x86_64 && !triple.isAArch64() && !triple.isGPU()))
    throw Unsupported("no code generator for {}", triple.str());
  return *target;
}

BackEnd::BackEnd(const Cpu& cpu, Effort effort, llvm::CodeGenFileType output) : machine_(cpu.machine) {
  const llvm::Triple triple(cpu.triple);
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  options.FunctionSections = true;
  options.UniqueSectionNames = false;
  auto level = effort == Effort::Full ? llvm::CodeGenOptLevel::Less : llvm::CodeGenOptLevel::None;
  if (cpu.machine.gpu) level = llvm::CodeGenOptLevel::Default;
  passes_ = cpu.machine.gpu ? std::make_unique<llvm::legacy::PassManager>() : std::make_unique<TrimmedPasses>();
  target_.reset(find_target(triple).createTargetMachine(triple, cpu.name, cpu.features, options, llvm::Reloc::PIC_,
                                                        llvm::CodeModel::Small, level));
  target_->setGlobalISel(false);  // AArch64 would use it for quick code, but it lacks many vector types.
  if (target_->addPassesToEmitFile(*passes_, stream_, nullptr, output))
    throw CompilerBug("LLVM cannot emit code for {}", cpu.triple);
}

std::shared_ptr<BackEnd> BackEnd::borrow(const Cpu& cpu, Effort effort, llvm::CodeGenFileType output) {
  static auto& idle = *new IdleBackEnds;  // Never destroyed: another thread may be compiling at exit.
  const std::pair kind(cpu.name + cpu.features, effort);
  const bool is_kept = output == llvm::CodeGenFileType::ObjectFile && !cpu.machine.gpu;
  std::unique_ptr<BackEnd> back_end;
  if (is_kept) {
    const std::scoped_lock lock(idle.mutex);
    if (auto entry = idle.by_kind.extract(kind)) back_end = std::move(entry.mapped());
  }
  if (!back_end) back_end.reset(new BackEnd(cpu, effort, output));
  return {back_end.release(), [kind, is_kept](BackEnd* returned) {
            if (returned->is_broken_) return;  // Its passes stopped halfway, so even destroying them is unsafe.
            if (!is_kept) return delete returned;
            const std::scoped_lock lock(idle.mutex);
            idle.by_kind.emplace(kind, returned);
          }};
}

llvm::Module& BackEnd::new_module(llvm::LLVMContext& context) const {
  llvm::Module& module = *new llvm::Module("treadle", context);
  adopt(module);
  return module;
}

void BackEnd::adopt(llvm::Module& module) const {
  module.setTargetTriple(target_->getTargetTriple());
  module.setDataLayout(target_->createDataLayout());
}

void BackEnd::optimize(llvm::Module& module, const char* pipeline) {
  module.getContext().setDiagnosticHandlerCallBack(on_diagnostic);
  survive_fatal_errors([&] { run_passes(module, pipeline, target_.get()); }, [&] { is_broken_ = true; });
}

std::string BackEnd::compile(FunctionRef<llvm::Module&(llvm::LLVMContext&)> make) {
  const auto destroy = [this](llvm::LLVMContext* context) {
    if (!is_broken_) delete context;
  };
  const std::unique_ptr<llvm::LLVMContext, decltype(destroy)> context(new llvm::LLVMContext, destroy);
  context->setDiscardValueNames(true);
  context->setDiagnosticHandlerCallBack(on_diagnostic);
  llvm::Module& module = make(*context);
  output_.clear();
  survive_fatal_errors([&] { passes_->run(module); }, [&] { is_broken_ = true; });
  return {output_.begin(), output_.end()};
}

// Through the C interface, whose header takes a fraction of the time to compile.
void run_passes(llvm::Module& module, const char* pipeline, llvm::TargetMachine* machine) {
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMErrorRef error =
      LLVMRunPasses(llvm::wrap(&module), pipeline, reinterpret_cast<LLVMTargetMachineRef>(machine), options);
  LLVMDisposePassBuilderOptions(options);
  if (error) throw CompilerBug("LLVM refuses the passes '{}': {}", pipeline, llvm::toString(llvm::unwrap(error)));
}

void verify(const llvm::Module& module) {
  std::string problems;
  llvm::raw_string_ostream stream(problems);
  if (llvm::verifyModule(module, &stream)) throw CompilerBug("invalid LLVM IR: {}", problems);
}

}  // namespace treadle
