#include "codegen/cuda/faults.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/Transforms/Utils/Local.h>

#include "codegen/gpu/accesses.h"
#include "codegen/gpu/primitives.h"

namespace treadle::cuda {
namespace {

using llvm::Value;

bool is_header(llvm::StringRef file) { return file.ends_with(".h") || file.ends_with(".cuh"); }

class FaultRecorder {
 public:
  FaultRecorder(llvm::Function& function, const UserKernel& kernel)
      : function_(function), kernel_(kernel), ir_(function.getContext()) {}

  std::vector<std::string> run() {
    const std::vector<MemoryAccess> accesses =
        kernel_.checks_bounds ? accesses_of(function_) : std::vector<MemoryAccess>();
    for (const MemoryAccess& access : accesses) check(access);
    for (llvm::CallInst* call : all_of_kind<llvm::CallInst>(function_)) {
      const llvm::StringRef callee = call->getCalledOperand()->getName();
      if (callee == "llvm.trap") fail_unless(ir_.getFalse(), *call, "traps");
      if (callee == "__assertfail") fail_unless(ir_.getFalse(), *call, "fails " + assertion(*call));
    }
    llvm::removeUnreachableBlocks(function_);
    return std::move(faults_);
  }

 private:
  static std::string assertion(const llvm::CallInst& call) {
    llvm::StringRef text;
    if (call.arg_empty() || !llvm::getConstantStringInfo(call.getArgOperand(0), text)) return "an assertion";
    return fmt::format("the assertion `{}`", text.split('\n').first.str());
  }

  Value* as_word(Value* address) {
    return ir_.CreatePtrToInt(ir_.CreateAddrSpaceCast(address, ir_.getPtrTy()), ir_.getInt64Ty());
  }

  Value* offset_in(Value* array, const MemoryAccess& access) {
    return ir_.CreateSub(as_word(access.address), as_word(array));
  }

  Value* lies_in(Value* array, const MemoryAccess& access) {
    const auto* parameter = llvm::dyn_cast<llvm::Argument>(array);
    Value* size = ir_.getInt64(parameter ? kernel_.parameters[parameter->getArgNo()].bytes()
                                         : bytes_of_array(*array, kernel_.shared_bytes));
    Value* bytes = ir_.CreateZExt(access.bytes, ir_.getInt64Ty());
    return ir_.CreateAnd(ir_.CreateICmpULE(bytes, size),
                         ir_.CreateICmpULE(offset_in(array, access), ir_.CreateSub(size, bytes)));
  }

  std::vector<Value*> all_arrays() {
    std::vector<Value*> arrays;
    for (llvm::Argument& parameter : llvm::drop_end(function_.args())) arrays.push_back(&parameter);
    for (llvm::GlobalVariable& global : function_.getParent()->globals())
      if (!global.getName().starts_with("llvm.")) arrays.push_back(&global);
    llvm::append_range(arrays, all_of_kind<llvm::AllocaInst>(function_));
    return arrays;
  }

  void check(const MemoryAccess& access) {
    // An address out of bounds would otherwise be poison, which cannot be tested.
    for (Value* link = access.address; llvm::isa<llvm::GetElementPtrInst, llvm::AddrSpaceCastInst>(link);) {
      llvm::cast<llvm::Instruction>(link)->dropPoisonGeneratingFlags();
      link = llvm::cast<llvm::Instruction>(link)->getOperand(0);
    }
    ir_.SetInsertPoint(access.instruction);
    Value* is_inside = ir_.getFalse();
    for (Value* array : access.array ? std::vector{access.array} : all_arrays())
      is_inside = ir_.CreateOr(lies_in(array, access), is_inside);

    const auto* parameter = llvm::dyn_cast_or_null<llvm::Argument>(access.array);
    const bool is_shared = access.array && access.array->getType()->getPointerAddressSpace() == kSharedSpace;
    fail_unless(
        ir_.CreateFreeze(is_inside), *access.instruction,
        fmt::format("{} {}out of bounds", access.writes ? "writes" : "reads", is_shared ? "shared memory " : ""),
        parameter ? parameter->getArgNo() + 1 : 0, parameter ? offset_in(access.array, access) : nullptr);
  }

  void fail_unless(Value* holds, llvm::Instruction& place, std::string what, int64_t parameter = 0,
                   Value* offset = nullptr) {
    if (const llvm::DILocation* location = place.getDebugLoc(); location && location->getLine() > 0) {
      // The place in the kernel itself says more than that in a header.
      while (location->getInlinedAt() && is_header(location->getFilename())) location = location->getInlinedAt();
      what += fmt::format(" at {}:{}", location->getFilename().str(), location->getLine());
    }
    if (faults_.empty()) add_report();
    faults_.push_back(std::move(what));
    llvm::BasicBlock *before = place.getParent(), *after = before->splitBasicBlock(&place);
    before->getTerminator()->eraseFromParent();
    llvm::IRBuilder<>(before).CreateCondBr(holds, after, fault_->getParent());
    fault_->addIncoming(ir_.getInt64(faults_.size()), before);
    parameter_->addIncoming(ir_.getInt64(parameter), before);
    offset_->addIncoming(offset ? offset : ir_.getInt64(0), before);
  }

  // The code that all faults share.
  void add_report() {
    llvm::LLVMContext& context = function_.getContext();
    const auto new_block = [&] { return llvm::BasicBlock::Create(context, "", &function_); };
    llvm::BasicBlock *claim = new_block(), *fill = new_block(), *leave = new_block();
    llvm::IRBuilder<> ir(claim);
    for (llvm::PHINode** value : {&fault_, &parameter_, &offset_}) *value = ir.CreatePHI(ir.getInt64Ty(), 1);
    Value* record = function_.getArg(function_.arg_size() - 1);
    Value* swapped = ir.CreateAtomicCmpXchg(record, ir.getInt64(0), fault_, {}, llvm::AtomicOrdering::Monotonic,
                                            llvm::AtomicOrdering::Monotonic, context.getOrInsertSyncScopeID("device"));
    ir.CreateCondBr(ir.CreateExtractValue(swapped, 1), fill, leave);

    ir.SetInsertPoint(fill);
    const auto put = [&](size_t offset, Value* value) {
      ir.CreateStore(ir.CreateZExt(value, ir.getInt64Ty()), ir.CreatePtrAdd(record, ir.getInt64(offset)));
    };
    const std::unique_ptr<Primitives> primitives = make_primitives(kDialect, ir);
    for (int axis = 0; axis < 3; ++axis) {
      put(offsetof(KernelFault, block) + axis * sizeof(int64_t), primitives->block(axis));
      put(offsetof(KernelFault, thread) + axis * sizeof(int64_t), primitives->thread(axis));
    }
    put(offsetof(KernelFault, parameter), parameter_);
    put(offsetof(KernelFault, offset), offset_);
    ir.CreateBr(leave);
    llvm::IRBuilder<>(leave).CreateRetVoid();
  }

  llvm::Function& function_;
  const UserKernel& kernel_;
  llvm::IRBuilder<> ir_;
  std::vector<std::string> faults_;
  llvm::PHINode *fault_ = nullptr, *parameter_ = nullptr, *offset_ = nullptr;
};

}  // namespace

std::vector<std::string> record_faults(llvm::Function& function, const UserKernel& kernel) {
  return FaultRecorder(function, kernel).run();
}

}  // namespace treadle::cuda
