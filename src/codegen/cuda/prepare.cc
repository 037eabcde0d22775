#include "codegen/cuda/prepare.h"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/Demangle/Demangle.h>
#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/Local.h>

#include "codegen/back_end.h"
#include "codegen/cuda/device_math.h"
#include "codegen/cuda/faults.h"
#include "codegen/cuda/loading.h"
#include "codegen/cuda/prepared_module.h"
#include "codegen/gpu/accesses.h"
#include "codegen/gpu/host_thread.h"
#include "codegen/gpu/primitives.h"
#include "support/fatal_errors.h"

namespace treadle::cuda {
namespace {

using llvm::StringRef;
using llvm::Value;

// CUDA's limits: for a thread's own memory, and for the shared memory of a block that asks for more than usual.
constexpr int64_t kMostLocalBytes = 512 << 10, kMostSharedBytes = 163 << 10;

bool is_ptx(const llvm::InlineAsm& assembly) {
  const auto is_known = [](const llvm::InlineAsm::ConstraintInfo& constraint) {
    return llvm::all_of(constraint.Codes, [](const std::string& code) {
      return code == "{memory}" || code.find_first_not_of("bchrlqfdnim0123456789") == std::string::npos;
    });
  };
  return assembly.getAsmString().contains(';') && llvm::all_of(assembly.ParseConstraints(), is_known);
}

class Preparation {
 public:
  Preparation(const UserKernel& kernel, const kernel::Machine& machine, llvm::Function& users)
      : kernel_(kernel),
        machine_(machine),
        module_(*users.getParent()),
        ir_(module_.getContext()),
        entry_(wrap(users)) {}

  Prepared run() {
    for (llvm::Function& function : module_) for_each_call(function, &Preparation::settle);
    run_passes(module_, "always-inline,globaldce,function(sroa,sccp,simplifycfg),globaldce");
    define_math(module_, machine_);
    run_passes(module_,
               "always-inline,function(instcombine<no-verify-fixpoint>,sroa,early-cse,instcombine<no-verify-fixpoint>,"
               "correlated-propagation,simplifycfg),cgscc(function-attrs),globaldce");
    check_locals();
    Prepared prepared{.thread_cycles = estimate_cycles()};
    for (const llvm::Argument& parameter : llvm::drop_end(entry_->args()))
      prepared.needs.writes.push_back(!parameter.onlyReadsMemory());
    prepared.needs.faults = record_faults(*entry_, kernel_);
    llvm::StripDebugInfo(module_);
    run_passes(module_, "globaldce");
    for_each_call(*entry_, &Preparation::check_call);
    check_globals();
    guard_divisions();
    finish_signature(prepared.needs);
    prepared.bitcode = write_prepared(*entry_, kernel_);
    return prepared;
  }

 private:
  template <typename... Args>
  [[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) const {
    kernel_.fail(ErrorKind::Unsupported, fmt::format(format, std::forward<Args>(args)...));
  }

  void for_each_call(llvm::Function& function, void (Preparation::*visit)(llvm::CallBase&)) {
    for (llvm::CallBase* call : all_of_kind<llvm::CallBase>(function)) (this->*visit)(*call);
  }

  llvm::Function* new_entry(size_t addresses) {
    const std::vector<llvm::Type*> types(addresses, ir_.getPtrTy(kGlobalSpace));
    return llvm::Function::Create(llvm::FunctionType::get(ir_.getVoidTy(), types, false),
                                  llvm::Function::ExternalLinkage, "treadle.entry", module_);
  }

  // An entry that takes the address of each array and of a fault record. All else is to be inlined into it.
  llvm::Function* wrap(llvm::Function& users) {
    for (llvm::GlobalObject& object : module_.global_objects()) {
      if (object.isDeclaration() || object.getName().starts_with("llvm.")) continue;
      object.setLinkage(llvm::GlobalValue::InternalLinkage);
      object.setComdat(nullptr);
      if (auto* function = llvm::dyn_cast<llvm::Function>(&object)) function->addFnAttr(llvm::Attribute::AlwaysInline);
    }
    users.setCallingConv(llvm::CallingConv::C);
    llvm::Function* entry = new_entry(users.arg_size() + 1);
    ir_.SetInsertPoint(llvm::BasicBlock::Create(module_.getContext(), "", entry));
    llvm::SmallVector<Value*> arguments;
    for (const llvm::Argument& parameter : users.args()) {
      Value* address = entry->getArg(parameter.getArgNo());
      llvm::Type* type = parameter.getType();
      arguments.push_back(type->isPointerTy() ? ir_.CreateAddrSpaceCast(address, type) : ir_.CreateLoad(type, address));
    }
    ir_.CreateCall(&users, arguments);
    ir_.CreateRetVoid();
    return entry;
  }

  // Takes out of a call what is known by now, or is not to reach the targets.
  void settle(llvm::CallBase& call) {
    call.removeFnAttr(llvm::Attribute::NoInline);
    StringRef name = call.getCalledOperand()->getName();
    ir_.SetInsertPoint(&call);
    Value* value = nullptr;
    if (name.consume_front("llvm.nvvm.read.ptx.sreg."))
      value = special_register(name, call);
    else if (name.consume_front("llvm.nvvm.barrier.cta.red.") && name.ends_with(".all"))
      value = vote_at_barrier(name, call.getArgOperand(1));
    else if ((name == "__nvvm_reflect" || name == "llvm.nvvm.reflect") && call.arg_size() == 1)
      value = reflect(call);
    if (!value) return;
    call.replaceAllUsesWith(value);
    call.eraseFromParent();
  }

  Value* special_register(StringRef name, llvm::CallBase& call) {
    constexpr int kWarp = 32;
    if (name == "warpsize") return ir_.getInt32(kWarp);
    const auto [kind, letter] = name.split('.');
    const int axis = letter.empty() ? -1 : letter.front() - 'x';
    if (axis < 0 || axis > 2) return nullptr;
    if (kind == "ntid") return ir_.getInt32(kernel_.block[axis]);
    if (kind == "nctaid") return ir_.getInt32(kernel_.grid[axis]);
    if (kind != "tid" && kind != "ctaid") return nullptr;
    const int64_t extent = (kind == "tid" ? kernel_.block : kernel_.grid)[axis];
    if (extent <= 1) return ir_.getInt32(0);
    call.setMetadata(llvm::LLVMContext::MD_range, nullptr);
    call.addRangeRetAttr({llvm::APInt(32, 0), llvm::APInt(32, extent)});
    return nullptr;
  }

  // __syncthreads_count, _and and _or, which only NVIDIA has an instruction for.
  Value* vote_at_barrier(StringRef kind, Value* predicate) {
    auto* count = new llvm::GlobalVariable(module_, ir_.getInt32Ty(), false, llvm::GlobalValue::InternalLinkage,
                                           llvm::PoisonValue::get(ir_.getInt32Ty()), "votes", nullptr,
                                           llvm::GlobalValue::NotThreadLocal, kSharedSpace);
    const std::unique_ptr<Primitives> primitives = make_primitives(kDialect, ir_);
    const bool is_and = kind.starts_with("and");
    primitives->barrier();
    ir_.CreateStore(ir_.getInt32(0), count);
    primitives->barrier();
    ir_.CreateAtomicRMW(llvm::AtomicRMWInst::Add, count,
                        ir_.CreateZExt(is_and ? ir_.CreateNot(predicate) : predicate, ir_.getInt32Ty()), {},
                        llvm::AtomicOrdering::Monotonic, module_.getContext().getOrInsertSyncScopeID("block"));
    primitives->barrier();
    Value* total = ir_.CreateLoad(ir_.getInt32Ty(), count);
    if (kind.starts_with("popc")) return total;
    return is_and ? ir_.CreateIsNull(total) : ir_.CreateIsNotNull(total);
  }

  // libdevice asks how it is being compiled: for sm_80 at least, without flushing, with an exact square root.
  static Value* reflect(llvm::CallBase& call) {
    StringRef question;
    if (!call.getType()->isIntegerTy(32) || !llvm::getConstantStringInfo(call.getArgOperand(0), question))
      return nullptr;
    return llvm::ConstantInt::get(call.getType(),
                                  question == "__CUDA_ARCH" ? 800 : int{question == "__CUDA_PREC_SQRT"});
  }

  void check_call(llvm::CallBase& call) {
    if (!llvm::isa<llvm::CallInst>(call)) refuse("it handles exceptions, which a kernel cannot");
    if (const auto* assembly = llvm::dyn_cast<llvm::InlineAsm>(call.getCalledOperand())) {
      if (!assembly->getAsmString().empty() && !is_ptx(*assembly))
        refuse("its inline assembly '{}' is not PTX", assembly->getAsmString().str());
      return;
    }
    const auto* callee = llvm::dyn_cast<llvm::Function>(call.getCalledOperand());
    if (!callee) refuse("it calls a function through a pointer");
    const std::string name = llvm::demangle(callee->getName());
    if (callee->getFunctionType() != call.getFunctionType())
      kernel_.fail(ErrorKind::InvalidInput, fmt::format("it calls {} with another signature than that has", name));
    if (call.isLifetimeStartOrEnd()) {
      call.eraseFromParent();
    } else if (callee->hasFnAttribute(llvm::Attribute::AlwaysInline)) {
      refuse("it calls {}, which is recursive or takes a variable number of arguments", name);
    } else if (callee->isDeclaration() && callee->getIntrinsicID() == llvm::Intrinsic::not_intrinsic) {
      fail_as_unresolved(*callee);
    }
  }

  [[noreturn]] void fail_as_unresolved(const llvm::GlobalValue& symbol) const {
    kernel_.fail(ErrorKind::InvalidInput,
                 fmt::format("the symbol {} is unresolved; define it, or add a library that does",
                             llvm::demangle(symbol.getName())));
  }

  void check_locals() {
    int64_t bytes = 0;
    for (llvm::AllocaInst* local : all_of_kind<llvm::AllocaInst>(*entry_)) {
      if (!llvm::isa<llvm::ConstantInt>(local->getArraySize())) refuse("it has a local array of variable size");
      bytes += std::min<uint64_t>(bytes_of_array(*local), kMostLocalBytes + 1);
      local->moveBefore(entry_->getEntryBlock().begin());
    }
    if (bytes > kMostLocalBytes) refuse("its local arrays take more than {} bytes", kMostLocalBytes);
  }

  void check_globals() {
    for (llvm::GlobalVariable& global : module_.globals()) {
      if (global.getAddressSpace() == kSharedSpace || global.getName() == "llvm.compiler.used") continue;
      if (global.isDeclaration()) fail_as_unresolved(global);
      if (global.getInitializer()->needsRelocation())
        refuse("its variable {} holds an address", global.getName().str());
      global.setConstant(true);
      global.setExternallyInitialized(false);
      global.setThreadLocal(false);
      global.setSection("");
    }
    for (const MemoryAccess& access : accesses_of(*entry_)) {
      const auto* global = llvm::dyn_cast_or_null<llvm::GlobalVariable>(access.array);
      if (access.writes && global && global->isConstant())
        refuse("it writes the variable {}; pass an array instead", llvm::demangle(global->getName()));
    }
    const bool is_amd = machine_.gpu != nullptr && machine_.gpu->is_amd();
    const int64_t declared = static_shared_bytes(module_),
                  most = is_amd ? machine_.gpu->shared_bytes : kMostSharedBytes;
    const int64_t most_declared = (machine_.gpu ? *machine_.gpu : kDialect).shared_bytes;
    if (declared > most_declared || kernel_.shared_bytes > most - declared) {
      kernel_.fail(ErrorKind::InvalidInput,
                   fmt::format("it declares {} bytes of shared memory and asks for {} more, but the limits are {} "
                               "declared and {} in all",
                               declared, kernel_.shared_bytes, most_declared, most));
    }
  }

  // A GPU gives some number where a CPU would end the process.
  void guard_divisions() {
    for (llvm::BinaryOperator* division : all_of_kind<llvm::BinaryOperator>(*entry_)) {
      if (!division->isIntDivRem() || llvm::isSafeToSpeculativelyExecute(division)) continue;
      ir_.SetInsertPoint(division);
      llvm::Type* type = division->getType();
      Value *dividend = ir_.CreateFreeze(division->getOperand(0)), *divisor = ir_.CreateFreeze(division->getOperand(1));
      Value* traps = ir_.CreateIsNull(divisor);
      if (division->getOpcode() == llvm::Instruction::SDiv || division->getOpcode() == llvm::Instruction::SRem) {
        Value* least = llvm::ConstantInt::get(type, llvm::APInt::getSignedMinValue(type->getScalarSizeInBits()));
        traps = ir_.CreateOr(traps, ir_.CreateAnd(ir_.CreateICmpEQ(dividend, least),
                                                  ir_.CreateICmpEQ(divisor, llvm::Constant::getAllOnesValue(type))));
      }
      division->setOperand(0, dividend);
      division->setOperand(1, ir_.CreateSelect(traps, llvm::ConstantInt::get(type, 1), divisor));
    }
  }

  int64_t estimate_cycles() const {
    constexpr int kLanes = 4, kLogTrips = 5, kDeepest = 4;
    const llvm::DominatorTree dominators(*entry_);
    const llvm::LoopInfo loops(dominators);
    int64_t instructions = 0;
    for (const llvm::BasicBlock& block : *entry_)
      instructions += block.size() << kLogTrips * std::min<int>(loops.getLoopDepth(&block), kDeepest);
    return 1 + instructions / kLanes;
  }

  // Drops the fault record if it is not needed, and the attributes that were inferred before it was written.
  void finish_signature(const KernelNeeds& needs) {
    llvm::Function* final = new_entry(needs.writes.size() + (needs.faults.empty() ? 0 : 1));
    final->splice(final->end(), entry_);
    for (llvm::Argument& parameter : final->args()) {
      const size_t position = parameter.getArgNo();
      entry_->getArg(position)->replaceAllUsesWith(&parameter);
      if (position == needs.writes.size() || needs.writes[position]) continue;
      parameter.addAttr(llvm::Attribute::ReadOnly);
      parameter.addAttr(llvm::Attribute::NoAlias);
    }
    std::exchange(entry_, final)->eraseFromParent();
  }

  const UserKernel& kernel_;
  const kernel::Machine& machine_;
  llvm::Module& module_;
  llvm::IRBuilder<> ir_;
  llvm::Function* entry_;
};

}  // namespace

Prepared prepare(const UserKernel& kernel, std::span<const std::string_view> libraries,
                 const kernel::Machine& machine) {
  host_cpu();  // Starts LLVM.
  auto context = std::make_unique<llvm::LLVMContext>();
  Prepared prepared;
  try {
    survive_fatal_errors(
        [&] { prepared = Preparation(kernel, machine, load(*context, kernel, libraries, machine)).run(); },
        [&] { std::ignore = context.release(); });
  } catch (const CompilerBug& failure) {
    if (context) throw;
    kernel.fail(ErrorKind::InvalidInput, failure.what());
  }
  return prepared;
}

}  // namespace treadle::cuda
