#include "codegen/gpu/gpu_code.h"

#include <llvm/ADT/StringExtras.h>

#include "codegen/back_end.h"
#include "codegen/cuda/prepared_module.h"
#include "codegen/gpu/gpu_translator.h"
#include "codegen/gpu/host_thread.h"
#include "codegen/gpu/primitives.h"
#include "codegen/linker.h"
#include "codegen/lld.h"
#include "codegen/parallel_jobs.h"
#include "kernel/foreign.h"

namespace treadle {
namespace {

using llvm::CodeGenFileType;

// Unique, and an identifier in PTX.
std::string symbol_for(std::string name, size_t position) {
  std::ranges::replace_if(name, [](unsigned char letter) { return !llvm::isAlnum(letter); }, '_');
  return fmt::format("k{}_{}", position, name);
}

// One kernel on its way through LLVM, in a module of its own.
class Job {
 public:
  Job(const kernel::Function& source, size_t position, const kernel::Gpu& gpu)
      : source_(source),
        bitcode_(kernel::foreign_bitcode(source)),
        gpu_(gpu),
        kernel_{symbol_for(source.name, position), {source.threads, 1, 1}, source.parameters} {}

  const gpu::Kernel& kernel() const { return kernel_; }

  std::string llvm_text() {
    llvm::LLVMContext context;
    std::string text;
    llvm::raw_string_ostream(text) << *define(context).getParent();
    return text;
  }

  std::string compile(CodeGenFileType output) {
    const std::shared_ptr<BackEnd> back_end = BackEnd::borrow(processor_of(gpu_), Effort::Full, output);
    return back_end->compile([&](llvm::LLVMContext& context) -> llvm::Module& {
      llvm::Module& module = *define(context).getParent();
      if (!bitcode_.empty())
        back_end->optimize(module, "default<O3>");
      else if (gpu_.is_amd())  // This finds the hidden arguments and the registers that the kernel can do without.
        back_end->optimize(module, "amdgpu-attributor");
      // The kernels' PTX is joined as text.
      for (int count = 0; llvm::GlobalVariable& global : module.globals())
        global.setName(fmt::format("{}_array{}", kernel_.name, count++));
      return module;
    });
  }

  std::string compile_for_simulator() {
    static const Cpu host = host_cpu("-avx512bf16,-avxneconvert");  // Their conversions flush subnormals.
    const std::shared_ptr<BackEnd> back_end = BackEnd::borrow(host, Effort::Quick);
    return back_end->compile([&](llvm::LLVMContext& context) -> llvm::Module& {
      llvm::Function& function = define(context);
      llvm::Module& module = *function.getParent();
      back_end->adopt(module);
      make_host_thread(function, kernel_, gpu_, bitcode_.empty() ? HostMode::Strict : HostMode::Lenient);
      verify(module);
      return module;
    });
  }

 private:
  llvm::Function& define(llvm::LLVMContext& context) {
    llvm::Function& function = bitcode_.empty() ? translate(context) : retarget(context);
    verify(*function.getParent());
    return function;
  }

  llvm::Function& retarget(llvm::LLVMContext& context) {
    cuda::PreparedModule prepared(context, bitcode_, kernel_.name);
    prepared.retarget(gpu_);
    kernel_ = prepared.kernel;
    return *prepared.entry;
  }

  llvm::Function& translate(llvm::LLVMContext& context) {
    llvm::Module& module = *new llvm::Module("treadle", context);  // The context owns it.
    module.setTargetTriple(llvm::Triple(processor_of(gpu_).triple));
    module.setDataLayout(module.getTargetTriple().computeDataLayout());
    llvm::Function& function = emit_gpu_kernel(module, source_, kernel_.name, gpu_);
    kernel_.shared_bytes = static_shared_bytes(module);
    if (kernel_.shared_bytes > gpu_.shared_bytes) {
      throw CompilerBug("kernel '{}' has {} bytes of shared memory, but {} allows {}", source_.name,
                        kernel_.shared_bytes, gpu_.name, gpu_.shared_bytes);
    }
    return function;
  }

  const kernel::Function& source_;
  std::string_view bitcode_;  // If it is a user's kernel.
  const kernel::Gpu& gpu_;
  gpu::Kernel kernel_;
};

std::vector<Job> jobs_for(std::span<const kernel::Function> functions, const kernel::Gpu& gpu) {
  std::vector<Job> jobs;
  for (const kernel::Function& function : functions) jobs.emplace_back(function, jobs.size(), gpu);
  return jobs;
}

std::vector<std::string> in_parallel(std::span<Job> jobs, FunctionRef<std::string(Job&)> work) {
  std::vector<std::string> outputs(jobs.size());
  run_jobs(std::ssize(jobs), [&](int64_t i) { outputs[i] = work(jobs[i]); });
  return outputs;
}

// For NVIDIA this is one module: only the first kernel keeps its header.
std::string assembly_of(std::span<Job> jobs) {
  constexpr std::string_view kEndOfHeader = ".address_size 64\n";
  std::string text;
  for (const std::string& part :
       in_parallel(jobs, [](Job& job) { return job.compile(CodeGenFileType::AssemblyFile); })) {
    const size_t header = text.empty() ? std::string::npos : part.find(kEndOfHeader);
    text.append(part, header == std::string::npos ? 0 : header + kEndOfHeader.size());
  }
  return text;
}

std::string hsaco_of(std::span<Job> jobs) {
  if (jobs.empty()) return {};
  return link_elf(in_parallel(jobs, [](Job& job) { return job.compile(CodeGenFileType::ObjectFile); }),
                  std::array<std::string, 2>{"-shared", "--no-undefined"});
}

CodeImage simulation_of(std::span<Job> jobs) {
  std::vector<std::string> symbols;
  std::vector<Object> objects;
  for (const Job& job : jobs) symbols.push_back(job.kernel().name);
  for (std::string& object : in_parallel(jobs, [](Job& job) { return job.compile_for_simulator(); }))
    objects.push_back(std::make_shared<const std::string>(std::move(object)));
  return link(symbols, objects);
}

}  // namespace

gpu::Code generate_gpu_code(std::span<const kernel::Function> functions, std::string_view target) {
  const kernel::Gpu& gpu = *kernel::find_gpu(target);
  std::vector<Job> jobs = jobs_for(functions, gpu);
  gpu::Code code{std::string(target)};
  if (target != gpu.name)
    code.simulated = simulation_of(jobs);
  else
    code.image = gpu.is_amd() ? hsaco_of(jobs) : assembly_of(jobs);
  std::ranges::transform(jobs, std::back_inserter(code.kernels), &Job::kernel);
  return code;
}

std::string generate_gpu_llvm_text(std::span<const kernel::Function> functions, const kernel::Gpu& gpu) {
  std::vector<Job> jobs = jobs_for(functions, gpu);
  return fmt::format("{}", fmt::join(in_parallel(jobs, [](Job& job) { return job.llvm_text(); }), "\n"));
}

std::string generate_gpu_assembly(std::span<const kernel::Function> functions, const kernel::Gpu& gpu) {
  std::vector<Job> jobs = jobs_for(functions, gpu);
  return assembly_of(jobs);
}

}  // namespace treadle
