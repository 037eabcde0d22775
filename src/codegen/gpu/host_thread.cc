#include "codegen/gpu/host_thread.h"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/IR/CFG.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/ReplaceConstant.h>
#include <llvm/Transforms/Utils/Local.h>

#include <bit>

#include "codegen/gpu/intrinsics.h"
#include "runtime/gpu/block.h"

namespace treadle {
namespace {

using gpu::Block;
using gpu::Wait;
using llvm::Value;

int64_t size_of(const llvm::GlobalVariable& array) {
  return array.getDataLayout().getTypeAllocSize(array.getValueType());
}

// Calls `place` with each static array in shared memory and its offset, and gives their end.
int64_t lay_out_shared(const llvm::Module& module,
                       llvm::function_ref<void(const llvm::GlobalVariable&, int64_t)> place) {
  int64_t end = 0;
  for (const llvm::GlobalVariable& array : module.globals()) {
    if (array.getAddressSpace() != kSharedSpace || array.isDeclaration()) continue;
    end = llvm::alignTo(end, std::max(array.getAlign().valueOrOne(), llvm::Align(16)));
    place(array, end);
    end += size_of(array);
  }
  return llvm::alignTo(end, 16);
}

template <typename Kind>
std::vector<Kind*> all_of_kind(llvm::Function& function) {
  std::vector<Kind*> found;
  for (llvm::Instruction& instruction : llvm::instructions(function))
    if (auto* match = llvm::dyn_cast<Kind>(&instruction)) found.push_back(match);
  return found;
}

// The function starts with a prologue, whose values serve all of it, and a switch to the point to go on from.
class HostThread : Primitives {
 public:
  HostThread(llvm::Function& step, llvm::IRBuilder<>& ir, const gpu::Kernel& kernel, const HostThreadOptions& options)
      : Primitives(ir),
        step_(step),
        kernel_(kernel),
        options_(options),
        threads_(kernel.threads[0] * kernel.threads[1] * kernel.threads[2]),
        prologue_(step.getContext()),
        frame_bytes_(gpu::kRowCount * threads_ * 4) {}

  void take_body_of(llvm::Function& function) {
    llvm::removeUnreachableBlocks(function);
    llvm::BasicBlock *entry = new_block(), *size_query = new_block(), *prologue = new_block();
    llvm::BasicBlock* start = &function.getEntryBlock();
    step_.splice(step_.end(), &function);
    ir_.SetInsertPoint(entry);
    ir_.CreateCondBr(ir_.CreateICmpEQ(step_.getArg(1), ir_.getInt32(gpu::kFrameBytes)), size_query, prologue);
    prologue_.SetInsertPoint(prologue);
    dispatch_ = prologue_.CreateSwitch(step_.getArg(1), start);
    prologue_.SetInsertPoint(dispatch_);

    bind_parameters(function);
    bind_shared_arrays();
    if (options_.checks_accesses) check_accesses();
    replace_intrinsics(step_, options_.written_for, *this, ir_);
    cut_at_stops();
    keep_values_across_stops();
    move_stack_to_frames();
    ir_.SetInsertPoint(size_query);
    ir_.CreateRet(ir_.getInt32(frame_bytes_));
  }

 private:
  llvm::BasicBlock* new_block() { return llvm::BasicBlock::Create(step_.getContext(), "", &step_); }

  Value* load_at(Value* base, size_t offset, llvm::Type* type) {
    return prologue_.CreateLoad(type, prologue_.CreatePtrAdd(base, prologue_.getInt64(offset)));
  }

  Value* field(size_t offset, llvm::Type* type) {
    Value*& value = fields_[{offset, type}];
    return value ? value : value = load_at(step_.getArg(0), offset, type);
  }

  void bind_parameters(llvm::Function& function) {
    Value* all = field(offsetof(Block, parameters), ir_.getPtrTy());
    for (llvm::Argument& parameter : function.args()) {
      if (parameter.use_empty()) continue;
      const size_t offset = parameter.getArgNo() * sizeof(gpu::Parameter);
      Value* value = load_at(all, offset, parameter.getType());
      parameter.replaceAllUsesWith(value);
      if (options_.checks_accesses && value->getType()->isPointerTy())
        array_bytes_[value] = load_at(all, offset + offsetof(gpu::Parameter, bytes), ir_.getInt64Ty());
    }
  }

  void bind_shared_arrays() {
    llvm::Module& module = *step_.getParent();
    llvm::DenseMap<const llvm::GlobalVariable*, int64_t> offsets;
    const int64_t end = lay_out_shared(module, [&](const auto& array, int64_t offset) { offsets[&array] = offset; });
    for (llvm::GlobalVariable& array : llvm::make_early_inc_range(module.globals())) {
      if (array.getAddressSpace() != kSharedSpace) continue;
      const bool is_dynamic = array.isDeclaration();
      Value* start = prologue_.CreatePtrAdd(field(offsetof(Block, shared), array.getType()),
                                            prologue_.getInt64(is_dynamic ? end : offsets[&array]));
      array_bytes_[start] = ir_.getInt64(is_dynamic ? kernel_.dynamic_shared_bytes : size_of(array));
      llvm::convertUsersOfConstantsToInstructions({&array});
      array.removeDeadConstantUsers();
      array.replaceAllUsesWith(start);
      array.eraseFromParent();
    }
  }

  void check_accesses() {
    const llvm::DataLayout& layout = step_.getDataLayout();
    for (llvm::Instruction* instruction : all_of_kind<llvm::Instruction>(step_)) {
      if (instruction->getParent() == dispatch_->getParent()) continue;
      ir_.SetInsertPoint(instruction);
      const auto check_value = [&](auto& access, const Value* value) {
        check(access.getPointerOperand(), ir_.getInt64(layout.getTypeStoreSize(value->getType())), access.getAlign(),
              value != instruction);
      };
      if (auto* load = llvm::dyn_cast<llvm::LoadInst>(instruction)) check_value(*load, load);
      if (auto* store = llvm::dyn_cast<llvm::StoreInst>(instruction)) check_value(*store, store->getValueOperand());
      if (auto* update = llvm::dyn_cast<llvm::AtomicRMWInst>(instruction))
        check_value(*update, update->getValOperand());
      if (auto* swap = llvm::dyn_cast<llvm::AtomicCmpXchgInst>(instruction))
        check_value(*swap, swap->getNewValOperand());
      if (auto* run = llvm::dyn_cast<llvm::MemIntrinsic>(instruction)) {
        Value* bytes = ir_.CreateZExt(run->getLength(), ir_.getInt64Ty());
        if (auto* copy = llvm::dyn_cast<llvm::MemTransferInst>(run))
          check(copy->getRawSource(), bytes, copy->getSourceAlign().valueOrOne(), false);
        check(run->getRawDest(), bytes, run->getDestAlign().valueOrOne(), true);
      }
    }
  }

  // The array that an address was made from and its size, or nulls.
  std::pair<Value*, Value*> origin_of(Value* address) {
    while (!array_bytes_.contains(address)) {
      if (auto* table = llvm::dyn_cast<llvm::GlobalVariable>(address)) return {table, ir_.getInt64(size_of(*table))};
      if (auto* local = llvm::dyn_cast<llvm::AllocaInst>(address))
        return {local, ir_.getInt64(*local->getAllocationSize(step_.getDataLayout()))};
      if (!llvm::isa<llvm::GEPOperator, llvm::AddrSpaceCastOperator>(address))
        return {llvm::Constant::getNullValue(ir_.getPtrTy()), ir_.getInt64(0)};
      address = llvm::cast<llvm::User>(address)->getOperand(0);
    }
    return {address, array_bytes_[address]};
  }

  void check(Value* address, Value* bytes, llvm::Align alignment, bool writes) {
    using enum gpu::Access::Space;
    const unsigned space = address->getType()->getPointerAddressSpace();
    const gpu::Access access{space == kGlobalSpace   ? Global
                             : space == kSharedSpace ? Shared
                                                     : Any,
                             writes, static_cast<uint16_t>(std::min<uint64_t>(alignment.value(), 16))};
    const auto [array, array_bytes] = origin_of(address);
    call_hook(offsetof(Block, check), ir_.getVoidTy(),
              {step_.getArg(0), address, bytes, ir_.getInt32(std::bit_cast<uint32_t>(access)), array, array_bytes});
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
      Value* index = prologue_.getInt64(0);
      for (int axis = 2; axis >= 0; --axis) {
        index = prologue_.CreateNSWAdd(prologue_.CreateNSWMul(index, prologue_.getInt64(kernel_.threads[axis])),
                                       prologue_.CreateSExt(thread(axis), ir_.getInt64Ty()));
      }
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
  void barrier() override { wait(Wait::Barrier); }

  Value* exchange(Value* value, Value* lane, Value* members) override {
    wait_for_warp(Wait::Exchange, members, {value, lane});
    return ir_.CreateLoad(ir_.getInt32Ty(), row(gpu::kOperands));
  }

  Value* matrix(ElementType a_type, ElementType b_type, Value* a, Value* b, Value* c) override {
    llvm::SmallVector<Value*> registers;
    for (Value* vector : {c, a, b})
      for (unsigned i = 0; i < llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements(); ++i)
        registers.push_back(ir_.CreateExtractElement(vector, i));
    wait_for_warp(options_.written_for.vendor == kernel::Gpu::Vendor::Nvidia ? Wait::Mma : Wait::Mfma,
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

  void end_with(llvm::BasicBlock& block, Wait reason, uint32_t point = 0) {
    block.getTerminator()->eraseFromParent();
    ir_.SetInsertPoint(&block);
    ir_.CreateRet(ir_.getInt32(std::bit_cast<uint32_t>(gpu::Stop{reason, options_.needs_all, point})));
  }

  // Points are numbered in the order of the program.
  void cut_at_stops() {
    std::vector<llvm::Instruction*> marks;
    for (llvm::BasicBlock* block : llvm::ReversePostOrderTraversal(dispatch_->getDefaultDest())) {
      if (llvm::isa<llvm::ReturnInst>(block->getTerminator())) end_with(*block, Wait::Finished);
      if (llvm::isa<llvm::UnreachableInst>(block->getTerminator())) end_with(*block, Wait::Trapped);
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
      const int64_t bytes = llvm::alignTo(*variable->getAllocationSize(step_.getDataLayout()), variable->getAlign());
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
  const HostThreadOptions& options_;
  int64_t threads_;
  llvm::IRBuilder<> prologue_;
  llvm::SwitchInst* dispatch_ = nullptr;
  int64_t frame_bytes_;
  std::map<std::pair<int64_t, llvm::Type*>, Value*> fields_, own_parts_;
  llvm::DenseMap<Value*, Value*> array_bytes_;
  llvm::DenseMap<llvm::Instruction*, Wait> stops_;
};

}  // namespace

int64_t static_shared_bytes(const llvm::Module& module) {
  return lay_out_shared(module, [](const auto&, int64_t) {});
}

llvm::Function& make_host_thread(llvm::Function& function, const gpu::Kernel& kernel,
                                 const HostThreadOptions& options) {
  llvm::IRBuilder<> ir(function.getContext());
  llvm::Type* word = ir.getInt32Ty();
  auto& step = *llvm::Function::Create(llvm::FunctionType::get(word, {ir.getPtrTy(), word, word, word, word}, false),
                                       llvm::Function::ExternalLinkage, "", function.getParent());
  step.takeName(&function);
  step.setVisibility(llvm::Function::HiddenVisibility);
  step.setDoesNotThrow();
  HostThread(step, ir, kernel, options).take_body_of(function);
  function.eraseFromParent();
  return step;
}

}  // namespace treadle
