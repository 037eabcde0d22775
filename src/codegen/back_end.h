#pragma once

#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/Target/TargetMachine.h>

#include "codegen/cpu.h"
#include "support/function_ref.h"

namespace treadle {

enum class Effort : uint8_t { Quick, Full };

// Starts LLVM, and the target, on first use.
const llvm::Target& find_target(const llvm::Triple& triple);

// LLVM's code generator for one processor. For one thread at a time.
class BackEnd {
 public:
  // Setting one up costs as much as compiling a small kernel, so those that make objects for a CPU are kept and lent.
  static std::shared_ptr<BackEnd> borrow(const Cpu& cpu, Effort effort,
                                         llvm::CodeGenFileType output = llvm::CodeGenFileType::ObjectFile);

  const kernel::Machine& machine() const { return machine_; }
  // The context owns it.
  llvm::Module& new_module(llvm::LLVMContext& context) const;
  // Gives the module this processor's triple and data layout.
  void adopt(llvm::Module& module) const;
  // Runs IR passes on a module that is being made for `compile`.
  void optimize(llvm::Module& module, const char* pipeline);
  // Compiles the module that `make` gives. After a fatal error of LLVM's this throws, and the back end is broken.
  std::string compile(FunctionRef<llvm::Module&(llvm::LLVMContext&)> make);

 private:
  BackEnd(const Cpu& cpu, Effort effort, llvm::CodeGenFileType output);

  kernel::Machine machine_;
  bool is_broken_ = false;
  std::unique_ptr<llvm::TargetMachine> target_;
  llvm::SmallVector<char, 0> output_;
  llvm::raw_svector_ostream stream_{output_};
  std::unique_ptr<llvm::legacy::PassManager> passes_;
};

// Runs IR passes, named as for `opt`. A fatal error of LLVM's is for the caller to survive.
void run_passes(llvm::Module& module, const char* pipeline, llvm::TargetMachine* machine = nullptr);
// Throws CompilerBug.
void verify(const llvm::Module& module);

}  // namespace treadle
