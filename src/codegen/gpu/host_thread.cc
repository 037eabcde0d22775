#include "codegen/gpu/host_thread.h"

#include <llvm/ADT/DepthFirstIterator.h>
#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/CFG.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/ReplaceConstant.h>
#include <llvm/Transforms/Utils/Local.h>

#include <bit>

#include "codegen/gpu/accesses.h"
#include "codegen/gpu/intrinsics.h"
#include "runtime/gpu/block.h"

namespace treadle {
namespace {

using gpu::Block;
using gpu::Wait;
using llvm::Value;

// Calls `place` with each static array in shared memory and its offset, and gives their end.
int64_t lay_out_shared(const llvm::Module& module,
                       llvm::function_ref<void(const llvm::GlobalVariable&, int64_t)> place) {
  int64_t end = 0;
  for (const llvm::GlobalVariable& array : module.globals()) {
    if (array.getAddressSpace() != kSharedSpace || array.isDeclaration()) continue;
    end = llvm::alignTo(end, std::max(array.getAlign().valueOrOne(), llvm::Align(16)));
    place(array, end);
    end += bytes_of_array(array);
  }
  return llvm::alignTo(end, 16);
}

// The function starts with a prologue, whose values serve all of it, and a switch to the point to go on from.
class StepBuilder : Substitutes {
 public:
  StepBuilder(llvm::Function& step, llvm::IRBuilder<>& ir, const gpu::Kernel& kernel, const kernel::Gpu& gpu,
              HostMode mode)
      : Substitutes(ir),
        step_(step),
        kernel_(kernel),
        gpu_(gpu),
        mode_(mode),
        threads_(kernel.threads[0] * kernel.threads[1] * kernel.threads[2]),
        prologue_(step.getContext()),
        frame_bytes_(gpu::kRowCount * threads_ * 4) {}

  HostThread take_body_of(llvm::Function& function) {
    llvm::removeUnreachableBlocks(function);
    const std::vector<MemoryAccess> checked =
        mode_ == HostMode::Sweep ? std::vector<MemoryAccess>() : accesses_of(function);
    llvm::BasicBlock *entry = new_block(), *size_query = new_block(), *prologue = new_block();
    llvm::BasicBlock* start = &function.getEntryBlock();
    step_.splice(step_.end(), &function);
    ir_.SetInsertPoint(entry);
    ir_.CreateCondBr(ir_.CreateICmpEQ(step_.getArg(1), ir_.getInt32(gpu::kFrameBytes)), size_query, prologue);
    prologue_.SetInsertPoint(prologue);
    dispatch_ = prologue_.CreateSwitch(step_.getArg(1), start);
    prologue_.SetInsertPoint(dispatch_);

    for (const MemoryAccess& access : checked) check(access);
    bind_parameters(function);
    bind_shared_arrays();
    replace_intrinsics(step_, gpu_, kernel_.threads, *this, ir_);
    if (mode_ == HostMode::Sweep && !stops_.empty()) compute_indices_in_prologue();
    cut_at_stops();
    keep_values_across_stops();
    move_stack_to_frames();
    ir_.SetInsertPoint(size_query);
    ir_.CreateRet(ir_.getInt32(frame_bytes_));
    return {&step_, frame_bytes_, {llvm::succ_begin(dispatch_), llvm::succ_end(dispatch_)}, is_straight()};
  }

 private:
  llvm::BasicBlock* new_block() { return llvm::BasicBlock::Create(step_.getContext(), "", &step_); }

  Value* load_once(Value* base, size_t offset, llvm::Type* type) {
    Value*& value = loaded_[{base, offset, type}];
    if (value) return value;
    return value = prologue_.CreateLoad(type, prologue_.CreatePtrAdd(base, prologue_.getInt64(offset)));
  }

  Value* field(size_t offset, llvm::Type* type) { return load_once(step_.getArg(0), offset, type); }

  Value* field(const llvm::Argument& parameter, size_t offset, llvm::Type* type) {
    return load_once(field(offsetof(Block, parameters), ir_.getPtrTy()),
                     parameter.getArgNo() * sizeof(gpu::Parameter) + offset, type);
  }

  void bind_parameters(llvm::Function& function) {
    for (llvm::Argument& parameter : function.args())
      if (!parameter.use_empty())
        parameter.replaceAllUsesWith(field(parameter, offsetof(gpu::Parameter, word), parameter.getType()));
  }

  void bind_shared_arrays() {
    llvm::Module& module = *step_.getParent();
    llvm::DenseMap<const llvm::GlobalVariable*, int64_t> offsets;
    const int64_t end = lay_out_shared(module, [&](const auto& array, int64_t offset) { offsets[&array] = offset; });
    for (llvm::GlobalVariable& array : llvm::make_early_inc_range(module.globals())) {
      if (array.getAddressSpace() != kSharedSpace) continue;
      Value* start = prologue_.CreatePtrAdd(field(offsetof(Block, shared), array.getType()),
                                            prologue_.getInt64(array.isDeclaration() ? end : offsets[&array]));
      llvm::convertUsersOfConstantsToInstructions({&array});
      array.removeDeadConstantUsers();
      array.replaceAllUsesWith(start);
      array.eraseFromParent();
    }
  }

  void check(const MemoryAccess& access) {
    using enum gpu::Access::Space;
    const unsigned space = access.address->getType()->getPointerAddressSpace();
    gpu::Access kind{Any, access.writes, static_cast<uint16_t>(std::min<uint64_t>(access.alignment.value(), 16))};
    if (space == kGlobalSpace || space == kSharedSpace) kind.space = space == kGlobalSpace ? Global : Shared;
    Value *array = llvm::Constant::getNullValue(ir_.getPtrTy()), *array_bytes = ir_.getInt64(0);
    if (access.array) {
      const auto* parameter = llvm::dyn_cast<llvm::Argument>(array = access.array);
      array_bytes = parameter ? field(*parameter, offsetof(gpu::Parameter, bytes), ir_.getInt64Ty())
                              : ir_.getInt64(bytes_of_array(*array, kernel_.dynamic_shared_bytes));
    }
    ir_.SetInsertPoint(access.instruction);
    call_hook(offsetof(Block, check), ir_.getVoidTy(),
              {step_.getArg(0), access.address, ir_.CreateZExt(access.bytes, ir_.getInt64Ty()),
               ir_.getInt32(std::bit_cast<uint32_t>(kind)), array, array_bytes});
  }

  Value* call_hook(size_t offset, llvm::Type* result, llvm::ArrayRef<Value*> arguments) {
    llvm::SmallVector<llvm::Type*> types;
    for (Value* argument : arguments) types.push_back(argument->getType());
    return ir_.CreateCall(llvm::FunctionType::get(result, types, false), field(offset, ir_.getPtrTy()), arguments);
  }

  // This thread's part of a row of the frames, which has `bytes` for each thread.
  Value* in_frame(int64_t row_offset, int64_t bytes, llvm::Type* pointer_type) {
    Value*& first = own_parts_[{bytes, pointer_type}];
    if (!first) {
      Value* index = thread_number(prologue_, {thread(0), thread(1), thread(2)}, kernel_.threads);
      first = prologue_.CreateInBoundsGEP(llvm::ArrayType::get(ir_.getInt8Ty(), bytes),
                                          field(offsetof(Block, frames), pointer_type), index);
    }
    return ir_.CreateInBoundsPtrAdd(first, ir_.getInt64(row_offset));
  }

  Value* row(int position) { return in_frame(position * threads_ * 4, 4, ir_.getPtrTy()); }

  // Leaves a mark, at which the function is cut later.
  void wait(Wait reason) { stops_[llvm::cast<llvm::Instruction>(ir_.CreateFreeze(ir_.getTrue()))] = reason; }

  void wait_for_warp(Wait instruction, Value* members, llvm::ArrayRef<Value*> operands) {
    ir_.CreateStore(members, row(gpu::kMembers));
    for (int position = gpu::kOperands; Value* operand : operands) ir_.CreateStore(operand, row(position++));
    wait(instruction);
  }

  Value* thread(int axis) override { return step_.getArg(2 + axis); }
  Value* block(int axis) override { return field(offsetof(Block, position) + 4 * axis, ir_.getInt32Ty()); }
  bool is_native(llvm::StringRef /*intrinsic*/) const override { return false; }
  void barrier() override { wait(Wait::Barrier); }
  void warp_barrier(Value* members) override { ballot(ir_.getTrue(), members); }

  void fence(bool is_for_block) override {
    if (!is_for_block) ir_.CreateFence(llvm::AtomicOrdering::SequentiallyConsistent);
  }

  Value* ballot(Value* predicate, Value* members) override {
    wait_for_warp(Wait::Ballot, members, {ir_.CreateZExt(predicate, ir_.getInt32Ty())});
    const auto half = [&](int i) {
      return ir_.CreateZExt(ir_.CreateLoad(ir_.getInt32Ty(), row(gpu::kOperands + i)), ir_.getInt64Ty());
    };
    return ir_.CreateOr(half(0), ir_.CreateShl(half(1), 32));
  }

  Value* exchange(Value* value, Value* lane, Value* members) override {
    wait_for_warp(Wait::Exchange, members, {value, lane});
    return ir_.CreateLoad(ir_.getInt32Ty(), row(gpu::kOperands));
  }

  Value* matrix(ElementType a_type, ElementType b_type, Value* a, Value* b, Value* c) override {
    llvm::SmallVector<Value*> registers;
    for (Value* vector : {c, a, b})
      for (unsigned i = 0; i < llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements(); ++i)
        registers.push_back(ir_.CreateExtractElement(vector, i));
    wait_for_warp(gpu_.is_amd() ? Wait::Mfma : Wait::Mma,
                  ir_.getInt32(static_cast<int>(a_type) << 8 | static_cast<int>(b_type)), registers);
    Value* sums = llvm::PoisonValue::get(c->getType());
    for (int i = 0; i < 4; ++i)
      sums = ir_.CreateInsertElement(sums, ir_.CreateLoad(ir_.getFloatTy(), row(gpu::kOperands + i)), i);
    return sums;
  }

  Value* convert(Value* bits, ElementType from, ElementType to) {
    return call_hook(offsetof(Block, convert), ir_.getInt32Ty(),
                     {bits, ir_.getInt32(static_cast<int>(from)), ir_.getInt32(static_cast<int>(to))});
  }

  Value* to_fp8(Value* value, ElementType type) override {
    return ir_.CreateTrunc(convert(ir_.CreateBitCast(value, ir_.getInt32Ty()), ElementType::F32, type),
                           ir_.getInt8Ty());
  }

  Value* from_fp8(Value* bits, ElementType type) override {
    return ir_.CreateBitCast(convert(ir_.CreateZExt(bits, ir_.getInt32Ty()), type, ElementType::F32), ir_.getFloatTy());
  }

  // What follows from a thread's coordinates alone is computed again after each stop, and not kept. The vectoriser can
  // then still see that neighbouring threads have neighbouring addresses.
  void compute_indices_in_prologue() {
    const auto is_available = [&](const Value* operand) {
      const auto* definition = llvm::dyn_cast<llvm::Instruction>(operand);
      return !definition || definition->getParent() == dispatch_->getParent();
    };
    for (llvm::BasicBlock* block : llvm::ReversePostOrderTraversal(dispatch_->getDefaultDest())) {
      for (llvm::Instruction& value : llvm::make_early_inc_range(*block)) {
        if (!value.getType()->isIntOrPtrTy() || stops_.contains(&value) || value.mayReadOrWriteMemory() ||
            !llvm::all_of(value.operands(), is_available) || !llvm::isSafeToSpeculativelyExecute(&value))
          continue;
        value.moveBefore(dispatch_->getIterator());
      }
    }
  }

  Value* stop(Wait reason, uint32_t point = 0) {
    return ir_.getInt32(std::bit_cast<uint32_t>(gpu::Stop{reason, mode_ == HostMode::Strict, point}));
  }

  void end_with(llvm::BasicBlock& block, Wait reason, uint32_t point = 0) {
    block.getTerminator()->eraseFromParent();
    ir_.SetInsertPoint(&block);
    ir_.CreateRet(stop(reason, point));
  }

  // Points are numbered in the order of the program.
  void cut_at_stops() {
    std::vector<llvm::Instruction*> marks;
    for (llvm::BasicBlock* block : llvm::ReversePostOrderTraversal(dispatch_->getDefaultDest())) {
      if (llvm::succ_empty(block)) end_with(*block, Wait::Finished);
      for (llvm::Instruction& instruction : *block)
        if (stops_.contains(&instruction)) marks.push_back(&instruction);
    }
    for (uint32_t point = 0; llvm::Instruction* mark : marks) {
      llvm::BasicBlock& before = *mark->getParent();
      dispatch_->addCase(ir_.getInt32(++point), before.splitBasicBlock(mark));
      end_with(before, stops_[mark], point);
      mark->eraseFromParent();
    }
  }

  bool is_straight() {
    for (uint32_t point = 0; point < dispatch_->getNumSuccessors(); ++point) {
      const Value* next = point < dispatch_->getNumCases() ? stop(Wait::Barrier, point + 1) : stop(Wait::Finished);
      for (llvm::BasicBlock* block : llvm::depth_first(dispatch_->getSuccessor(point)))
        if (llvm::succ_empty(block) && block->getTerminator()->getOperand(0) != next) return false;
    }
    return true;
  }

  void keep_values_across_stops() {
    if (stops_.empty()) return;
    const llvm::DominatorTree dominators(step_);
    std::vector<llvm::Instruction*> kept;
    for (llvm::Instruction& value : llvm::instructions(step_)) {
      const auto is_reached = [&](const llvm::Use& use) {
        const auto* user = llvm::cast<llvm::Instruction>(use.getUser());
        return (user->getParent() == value.getParent() && !llvm::isa<llvm::PHINode>(user)) ||
               dominators.dominates(&value, use);
      };
      if (!llvm::isa<llvm::AllocaInst>(value) && !llvm::all_of(value.uses(), is_reached)) kept.push_back(&value);
    }
    for (llvm::Instruction* value : kept) llvm::DemoteRegToStack(*value);
  }

  // Each variable becomes a row, so that neighbouring threads have neighbouring addresses.
  void move_stack_to_frames() {
    for (llvm::AllocaInst* variable : all_of_kind<llvm::AllocaInst>(step_)) {
      const int64_t bytes = llvm::alignTo(bytes_of_array(*variable), variable->getAlign());
      const int64_t offset = llvm::alignTo(frame_bytes_, 64);
      frame_bytes_ = offset + bytes * threads_;
      for (llvm::Use& use : llvm::make_early_inc_range(variable->uses())) {
        auto* user = llvm::cast<llvm::Instruction>(use.getUser());
        ir_.SetInsertPoint(llvm::isa<llvm::PHINode>(user) ? dispatch_ : user);
        use.set(in_frame(offset, bytes, variable->getType()));
      }
      variable->eraseFromParent();
    }
  }

  llvm::Function& step_;
  const gpu::Kernel& kernel_;
  const kernel::Gpu& gpu_;
  HostMode mode_;
  int64_t threads_;
  llvm::IRBuilder<> prologue_;
  llvm::SwitchInst* dispatch_ = nullptr;
  int64_t frame_bytes_;
  std::map<std::tuple<Value*, size_t, llvm::Type*>, Value*> loaded_;
  std::map<std::pair<int64_t, llvm::Type*>, Value*> own_parts_;
  llvm::DenseMap<llvm::Instruction*, Wait> stops_;
};

}  // namespace

int64_t static_shared_bytes(const llvm::Module& module) {
  return lay_out_shared(module, [](const auto&, int64_t) {});
}

HostThread make_host_thread(llvm::Function& function, const gpu::Kernel& kernel, const kernel::Gpu& gpu,
                            HostMode mode) {
  llvm::IRBuilder<> ir(function.getContext());
  llvm::Type* word = ir.getInt32Ty();
  auto& step = *llvm::Function::Create(llvm::FunctionType::get(word, {ir.getPtrTy(), word, word, word, word}, false),
                                       llvm::Function::ExternalLinkage, "", function.getParent());
  step.takeName(&function);
  step.setVisibility(llvm::Function::HiddenVisibility);
  step.setDoesNotThrow();
  HostThread thread = StepBuilder(step, ir, kernel, gpu, mode).take_body_of(function);
  function.eraseFromParent();
  return thread;
}

}  // namespace treadle
