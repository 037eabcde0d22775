#include "codegen/cuda/full_masks.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/Cloning.h>

namespace treadle::cuda {
namespace {

using llvm::Value;

// Null unless it is a masked load or store.
Value* mask_of(llvm::Instruction& instruction) {
  const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
  if (call && call->getIntrinsicID() == llvm::Intrinsic::masked_load) return call->getArgOperand(1);
  return call && call->getIntrinsicID() == llvm::Intrinsic::masked_store ? call->getArgOperand(2) : nullptr;
}

// Moves what computes the value in front of `place`, if that can be done.
bool make_available(Value* value, llvm::Instruction& place) {
  auto* definition = llvm::dyn_cast<llvm::Instruction>(value);
  if (!definition || definition->getParent() != place.getParent() || definition->comesBefore(&place)) return true;
  if (definition->mayReadOrWriteMemory() || !llvm::isSafeToSpeculativelyExecute(definition) ||
      !llvm::all_of(definition->operands(), [&](Value* operand) { return make_available(operand, place); }))
    return false;
  definition->moveBefore(place.getIterator());
  return true;
}

void bypass(llvm::BasicBlock& head) {
  std::vector<llvm::Instruction*> accesses;
  for (llvm::Instruction& instruction : head)
    if (mask_of(instruction)) accesses.push_back(&instruction);
  if (accesses.empty()) return;
  llvm::Instruction& first = *accesses.front();
  llvm::SmallSetVector<Value*, 8> masks;
  for (llvm::Instruction* access : accesses) {
    Value* mask = mask_of(*access);
    if (mask->getType() == mask_of(first)->getType() && !llvm::isa<llvm::Constant>(mask) && make_available(mask, first))
      masks.insert(mask);
  }
  if (masks.empty()) return;

  llvm::BasicBlock *masked = head.splitBasicBlock(&first), *tail = masked->splitBasicBlock(masked->getTerminator());
  llvm::ValueToValueMapTy copies;
  for (Value* mask : masks) copies[mask] = llvm::Constant::getAllOnesValue(mask->getType());
  llvm::BasicBlock* plain = llvm::CloneBasicBlock(masked, copies, "", head.getParent());
  llvm::remapInstructionsInBlocks({plain}, copies);
  plain->moveAfter(&head);

  head.getTerminator()->eraseFromParent();
  llvm::IRBuilder<> ir(&head);
  ir.CreateCondBr(ir.CreateFreeze(ir.CreateAndReduce(ir.CreateAnd(masks.getArrayRef()))), plain, masked);
  ir.SetInsertPoint(tail->getTerminator());
  for (llvm::Instruction& value : *masked) {
    if (!value.isUsedOutsideOfBlock(masked)) continue;
    llvm::PHINode* either = ir.CreatePHI(value.getType(), 2);
    value.replaceUsesOutsideBlock(either, masked);
    either->addIncoming(&value, masked);
    either->addIncoming(copies[&value], plain);
  }
}

}  // namespace

void bypass_full_masks(llvm::Function& function) {
  for (llvm::BasicBlock* block : llvm::to_vector(llvm::make_pointer_range(function))) bypass(*block);
}

}  // namespace treadle::cuda
