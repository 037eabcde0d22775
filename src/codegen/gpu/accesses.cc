#include "codegen/gpu/accesses.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IntrinsicInst.h>

namespace treadle {
namespace {

llvm::Value* array_behind(llvm::Value* address) {
  llvm::SmallVector<const llvm::Value*> arrays;
  llvm::getUnderlyingObjects(address, arrays, nullptr, /*MaxLookup=*/0);
  const bool is_known =
      arrays.size() == 1 && llvm::isa<llvm::Argument, llvm::GlobalVariable, llvm::AllocaInst>(arrays[0]);
  return is_known ? const_cast<llvm::Value*>(arrays[0]) : nullptr;
}

}  // namespace

std::vector<MemoryAccess> accesses_of(llvm::Function& function) {
  std::vector<MemoryAccess> accesses;
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    const auto add = [&](llvm::Value* address, llvm::Value* bytes, llvm::MaybeAlign alignment, bool writes) {
      accesses.push_back({&instruction, address, bytes, alignment.valueOrOne(), writes, array_behind(address)});
    };
    const auto add_value = [&](auto& access, const llvm::Value* value) {
      const llvm::APInt bytes(64, function.getDataLayout().getTypeStoreSize(value->getType()));
      add(access.getPointerOperand(), llvm::ConstantInt::get(function.getContext(), bytes), access.getAlign(),
          value != &instruction);
    };
    if (auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction)) add_value(*load, load);
    if (auto* store = llvm::dyn_cast<llvm::StoreInst>(&instruction)) add_value(*store, store->getValueOperand());
    if (auto* update = llvm::dyn_cast<llvm::AtomicRMWInst>(&instruction)) add_value(*update, update->getValOperand());
    if (auto* swap = llvm::dyn_cast<llvm::AtomicCmpXchgInst>(&instruction)) add_value(*swap, swap->getNewValOperand());
    if (auto* copy = llvm::dyn_cast<llvm::MemTransferInst>(&instruction))
      add(copy->getRawSource(), copy->getLength(), copy->getSourceAlign(), false);
    if (auto* fill = llvm::dyn_cast<llvm::MemIntrinsic>(&instruction))
      add(fill->getRawDest(), fill->getLength(), fill->getDestAlign(), true);
  }
  return accesses;
}

int64_t bytes_of_array(const llvm::Value& array, int64_t dynamic_shared_bytes) {
  if (const auto* local = llvm::dyn_cast<llvm::AllocaInst>(&array))
    return *local->getAllocationSize(local->getDataLayout());
  const auto& global = llvm::cast<llvm::GlobalVariable>(array);
  if (global.isDeclaration()) return dynamic_shared_bytes;
  return global.getDataLayout().getTypeAllocSize(global.getValueType());
}

}  // namespace treadle
