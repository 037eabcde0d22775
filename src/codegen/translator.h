// From kernel IR to LLVM IR, as far as that is the same for all targets.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "kernel/ir.h"

namespace treadle {

// Addresses are integers, as in the kernel IR. One that was made from a pointer turns back into that pointer.
class Translator {
 public:
  // Fills `function`, which is empty so far. Tables, and addresses of unknown origin, are in `global_space`.
  Translator(const kernel::Function& source, llvm::Function& function, unsigned global_space);
  virtual ~Translator() = default;

  void run();

 protected:
  // A target takes the ops that are its own, and leaves the rest to this.
  virtual llvm::Value* translate(const kernel::Instruction& instruction);
  virtual llvm::Value* address(const kernel::Instruction& access) = 0;
  virtual llvm::Value* load(const kernel::Instruction& access, llvm::Type* type, llvm::Value* mask) = 0;
  virtual void store(const kernel::Instruction& access, llvm::Value* value, llvm::Value* mask) = 0;
  // Who may see an atomic.
  virtual llvm::SyncScope::ID atomic_scope() const = 0;

  // Null beyond the last.
  llvm::Value* operand(const kernel::Instruction& instruction, size_t position) const;
  llvm::Value* value_of(kernel::Id id) const { return values_[id]; }
  // Floats that LLVM lacks are integers.
  llvm::Type* type_of(kernel::Type type);
  llvm::Type* memory_type(kernel::Type type);
  llvm::Value* as_word(llvm::Value* pointer);
  llvm::Value* as_pointer(llvm::Value* word);
  llvm::Value* as_vector(llvm::Value* value);
  llvm::BasicBlock* new_block();
  // Blocks are laid out in the order in which they are filled.
  void start(llvm::BasicBlock* block);

  const kernel::Function& source_;
  llvm::Function& function_;
  llvm::Module& module_;
  llvm::IRBuilder<> ir_;

 private:
  void translate_block(const kernel::Block& block);
  llvm::Value* pure(const kernel::Instruction& instruction);
  llvm::Value* ordered(const kernel::Instruction& instruction);
  void branch(const kernel::Instruction& instruction);
  void continue_in(llvm::BasicBlock* block);
  llvm::MDNode* weights(kernel::Odds odds);
  llvm::Value* constant(kernel::Type type, int64_t bits);
  llvm::Value* table(const std::vector<int64_t>& words);
  llvm::Value* convert(llvm::Value* value, ElementType from, kernel::Type to);
  llvm::Value* shuffle(const kernel::Instruction& instruction);
  llvm::Value* atomic(const kernel::Instruction& access);
  llvm::AllocaInst* allocate(llvm::Type* type);
  llvm::Value* to_memory(llvm::Value* value, kernel::Type type);
  llvm::Value* from_memory(llvm::Value* value, kernel::Type type);

  unsigned global_space_;
  std::vector<llvm::Value*> values_;
  std::vector<llvm::AllocaInst*> locals_;
  llvm::BasicBlock* loop_exit_ = nullptr;
  int block_length_ = 0;
};

}  // namespace treadle
