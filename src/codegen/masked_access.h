// Masked loads and stores of consecutive elements, where LLVM's own would be wrong or very long.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "kernel/ir.h"

namespace treadle {

// For the accesses of one function. Each may leave the builder in a new block.
class MaskedAccess {
 public:
  MaskedAccess(llvm::IRBuilder<>& ir, const kernel::Machine& machine) : ir_(ir), machine_(machine) {}

  // Masked lanes are zero.
  llvm::Value* load(llvm::FixedVectorType* type, llvm::Value* from, llvm::Value* mask);
  void store(llvm::Value* vector, llvm::Value* to, llvm::Value* mask);

 private:
  bool needs_loop(llvm::FixedVectorType* type, llvm::Value* mask) const;
  // Runs `whole` if every lane is set, and else `partial` on the bits of the mask. Gives the block in which each ends.
  std::array<llvm::BasicBlock*, 2> branch_on(llvm::Value* mask, llvm::function_ref<void()> whole,
                                             llvm::function_ref<void(llvm::Value*)> partial);
  void copy_lanes(llvm::Type* element, llvm::Value* to, llvm::Value* from, llvm::Value* bits);
  llvm::Value* store_lone_lanes(llvm::Value* vector, llvm::Value* to, const llvm::Constant& mask);

  llvm::Value* spare_vector();
  llvm::BasicBlock* block_after(llvm::BasicBlock* block);

  llvm::IRBuilder<>& ir_;
  const kernel::Machine& machine_;
  llvm::Value* spare_vector_ = nullptr;
};

}  // namespace treadle
