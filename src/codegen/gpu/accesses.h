// The accesses to memory in a kernel's LLVM IR, for those who check them.
#pragma once

#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>

namespace treadle {

struct MemoryAccess {
  llvm::Instruction* instruction;
  llvm::Value *address, *bytes;  // The second is an integer of any width.
  llvm::Align alignment;
  bool writes;
  // The parameter, global or alloca that the address is made from, or null if that is not known.
  llvm::Value* array;
};

std::vector<MemoryAccess> accesses_of(llvm::Function& function);
// Of a global or an alloca. Shared memory that is only declared has `dynamic_shared_bytes`.
int64_t bytes_of_array(const llvm::Value& array, int64_t dynamic_shared_bytes = 0);

template <typename Kind>
std::vector<Kind*> all_of_kind(llvm::Function& function) {
  std::vector<Kind*> found;
  for (llvm::Instruction& instruction : llvm::instructions(function))
    if (auto* match = llvm::dyn_cast<Kind>(&instruction)) found.push_back(match);
  return found;
}

}  // namespace treadle
