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

// Takes the block's masked accesses up to the first load after a store, which in an unrolled loop starts another trip.
// Gives the rest of the block, or null if it had none.
llvm::BasicBlock* bypass_first_trip(llvm::BasicBlock& head) {
  std::vector<llvm::Instruction*> accesses;
  auto end = head.begin();
  for (bool has_stored = false; !end->isTerminator() && !(has_stored && end->mayReadFromMemory()); ++end) {
    if (mask_of(*end)) accesses.push_back(&*end);
    has_stored |= !accesses.empty() && end->mayWriteToMemory();
  }
  if (accesses.empty()) return nullptr;
  llvm::BasicBlock* tail = head.splitBasicBlock(end);
  llvm::Instruction& first = *accesses.front();
  llvm::SmallSetVector<Value*, 8> masks;
  for (llvm::Instruction* access : accesses) {
    Value* mask = mask_of(*access);
    if (mask->getType() == mask_of(first)->getType() && !llvm::isa<llvm::Constant>(mask) && make_available(mask, first))
      masks.insert(mask);
  }
  if (masks.empty()) return tail;

  llvm::BasicBlock* masked = head.splitBasicBlock(&first);
  llvm::ValueToValueMapTy copies;
  for (Value* mask : masks) copies[mask] = llvm::Constant::getAllOnesValue(mask->getType());
  llvm::BasicBlock* plain = llvm::CloneBasicBlock(masked, copies, "", head.getParent());
  llvm::remapInstructionsInBlocks({plain}, copies);
  plain->moveAfter(&head);

  head.getTerminator()->eraseFromParent();
  llvm::IRBuilder<> ir(&head);
  ir.CreateCondBr(ir.CreateFreeze(ir.CreateAndReduce(ir.CreateAnd(masks.getArrayRef()))), plain, masked);
  ir.SetInsertPoint(tail->begin());
  for (llvm::Instruction& value : *masked) {
    if (!value.isUsedOutsideOfBlock(masked)) continue;
    llvm::PHINode* either = ir.CreatePHI(value.getType(), 2);
    value.replaceUsesOutsideBlock(either, masked);
    either->addIncoming(&value, masked);
    either->addIncoming(copies[&value], plain);
  }
  return tail;
}

}  // namespace

void bypass_full_masks(llvm::Function& function) {
  for (llvm::BasicBlock* block : llvm::to_vector(llvm::make_pointer_range(function)))
    while (block) block = bypass_first_trip(*block);
}

}  // namespace treadle::cuda
