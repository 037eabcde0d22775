#include "codegen/masked_access.h"

namespace treadle {
namespace {

constexpr unsigned kMostLanes = 64;

unsigned lanes_of(const llvm::Value* vector) {
  return llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements();
}

llvm::Align element_alignment(const llvm::Type* type) { return llvm::Align(type->getScalarSizeInBits() / 8); }

}  // namespace

// Without an instruction for the access, LLVM gives each lane a branch of its own: slow to compile, and to run.
bool MaskedAccess::needs_loop(llvm::FixedVectorType* type, llvm::Value* mask) const {
  const bool is_native =
      machine_.has_mask_registers || (machine_.vector_bytes >= 32 && type->getScalarSizeInBits() >= 32);
  return !is_native && !llvm::isa<llvm::Constant>(mask) && lanes_of(mask) > 2 && lanes_of(mask) <= kMostLanes;
}

llvm::Value* MaskedAccess::load(llvm::FixedVectorType* type, llvm::Value* from, llvm::Value* mask) {
  llvm::Value* zero = llvm::Constant::getNullValue(type);
  if (!needs_loop(type, mask)) return ir_.CreateMaskedLoad(type, from, element_alignment(type), mask, zero);
  const auto [whole, partial] = branch_on(
      mask, [] {},
      [&](llvm::Value* bits) {
        ir_.CreateAlignedStore(zero, spare_vector(), element_alignment(type));
        copy_lanes(type->getElementType(), spare_vector(), from, bits);
      });
  llvm::PHINode* source = ir_.CreatePHI(ir_.getPtrTy(), 2);
  source->addIncoming(from, whole);
  source->addIncoming(spare_vector(), partial);
  return ir_.CreateAlignedLoad(type, source, element_alignment(type));
}

void MaskedAccess::store(llvm::Value* vector, llvm::Value* to, llvm::Value* mask) {
  auto* type = llvm::cast<llvm::FixedVectorType>(vector->getType());
  if (needs_loop(type, mask)) {
    branch_on(
        mask, [&] { ir_.CreateAlignedStore(vector, to, element_alignment(type)); },
        [&](llvm::Value* bits) {
          ir_.CreateAlignedStore(vector, spare_vector(), element_alignment(type));
          copy_lanes(type->getElementType(), to, spare_vector(), bits);
        });
    return;
  }
  if (const auto* known = llvm::dyn_cast<llvm::Constant>(mask); known && type->isIntOrIntVectorTy())
    mask = store_lone_lanes(vector, to, *known);
  ir_.CreateMaskedStore(vector, to, element_alignment(type), mask);
}

std::array<llvm::BasicBlock*, 2> MaskedAccess::branch_on(llvm::Value* mask, llvm::function_ref<void()> whole,
                                                         llvm::function_ref<void(llvm::Value*)> partial) {
  std::array<llvm::BasicBlock*, 2> sides{block_after(ir_.GetInsertBlock())};
  sides[1] = block_after(sides[0]);
  llvm::BasicBlock* after = block_after(sides[1]);
  llvm::Value* bits = ir_.CreateZExt(ir_.CreateBitCast(mask, ir_.getIntNTy(lanes_of(mask))), ir_.getInt64Ty());
  ir_.CreateCondBr(ir_.CreateICmpEQ(bits, ir_.getInt64(~uint64_t{0} >> (kMostLanes - lanes_of(mask)))), sides[0],
                   sides[1]);
  for (llvm::BasicBlock*& side : sides) {
    ir_.SetInsertPoint(side);
    &side == sides.data() ? whole() : partial(bits);
    side = ir_.GetInsertBlock();
    ir_.CreateBr(after);
  }
  ir_.SetInsertPoint(after);
  return sides;
}

void MaskedAccess::copy_lanes(llvm::Type* element, llvm::Value* to, llvm::Value* from, llvm::Value* bits) {
  llvm::BasicBlock* before = ir_.GetInsertBlock();
  llvm::BasicBlock* body = block_after(before);
  llvm::BasicBlock* after = block_after(body);
  ir_.CreateCondBr(ir_.CreateIsNull(bits), after, body);

  ir_.SetInsertPoint(body);
  llvm::PHINode* left = ir_.CreatePHI(bits->getType(), 2);
  llvm::Value* lane = ir_.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, left, ir_.getTrue());
  llvm::Value* value = ir_.CreateAlignedLoad(element, ir_.CreateGEP(element, from, lane), element_alignment(element));
  ir_.CreateAlignedStore(value, ir_.CreateGEP(element, to, lane), element_alignment(element));
  llvm::Value* rest = ir_.CreateAnd(left, ir_.CreateSub(left, ir_.getInt64(1)));
  left->addIncoming(bits, before);
  left->addIncoming(rest, body);
  ir_.CreateCondBr(ir_.CreateIsNull(rest), after, body);
  ir_.SetInsertPoint(after);
}

// LLVM 22 turns a truncating x86 store with one lane in its mask into a scalar store of the untruncated width, also
// after splitting a vector. So lanes without their neighbour are stored here, and the rest of the mask is returned.
llvm::Value* MaskedAccess::store_lone_lanes(llvm::Value* vector, llvm::Value* to, const llvm::Constant& mask) {
  const auto is_set = [&](unsigned lane) {
    return lane < lanes_of(&mask) && mask.getAggregateElement(lane)->isOneValue();
  };
  llvm::SmallVector<llvm::Constant*> rest;
  for (unsigned lane = 0; lane < lanes_of(&mask); ++lane) {
    rest.push_back(ir_.getInt1(is_set(lane) && is_set(lane ^ 1)));
    if (!is_set(lane) || is_set(lane ^ 1)) continue;
    llvm::Value* value = ir_.CreateExtractElement(vector, lane);
    ir_.CreateAlignedStore(value, ir_.CreateConstGEP1_64(value->getType(), to, lane),
                           element_alignment(value->getType()));
  }
  return llvm::ConstantVector::get(rest);
}

llvm::Value* MaskedAccess::spare_vector() {
  if (spare_vector_) return spare_vector_;
  llvm::BasicBlock& entry = ir_.GetInsertBlock()->getParent()->getEntryBlock();
  return spare_vector_ =
             llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(llvm::ArrayType::get(ir_.getInt64Ty(), kMostLanes));
}

llvm::BasicBlock* MaskedAccess::block_after(llvm::BasicBlock* block) {
  return llvm::BasicBlock::Create(ir_.getContext(), "", block->getParent(), block->getNextNode());
}

}  // namespace treadle
