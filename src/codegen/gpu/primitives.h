// What a GPU's threads can do beyond ordinary LLVM IR, and how each kind of machine spells it.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "codegen/cpu.h"
#include "runtime/gpu/program.h"

namespace treadle {

// The same for both vendors.
inline constexpr unsigned kGlobalSpace = 1, kSharedSpace = 3;

// The GPU that users' kernels are taken to be written for.
inline constexpr const kernel::Gpu& kDialect = kernel::kGpus[1];

// Each emits at the builder's place. Numbers are i32 unless it says otherwise.
class Primitives {
 public:
  explicit Primitives(llvm::IRBuilder<>& ir) : ir_(ir) {}
  virtual ~Primitives() = default;

  virtual llvm::Value* thread(int axis) = 0;
  virtual llvm::Value* block(int axis) = 0;
  virtual void barrier() = 0;
  // The value in that lane of the warp. `members` has a bit for each lane that is known to take part.
  virtual llvm::Value* exchange(llvm::Value* value, llvm::Value* lane, llvm::Value* members) = 0;
  // As kernel::Op::Matrix.
  virtual llvm::Value* matrix(ElementType a_type, ElementType b_type, llvm::Value* a, llvm::Value* b,
                              llvm::Value* c) = 0;
  // From a float to the i8 of a native type, if it rounds to a finite number of that; and back, for any i8.
  virtual llvm::Value* to_fp8(llvm::Value* value, ElementType type) = 0;
  virtual llvm::Value* from_fp8(llvm::Value* bits, ElementType type) = 0;

 protected:
  // Bitcasts the arguments to the types that the intrinsic takes.
  llvm::CallInst* call(const std::string& intrinsic, llvm::ArrayRef<llvm::Value*> arguments = {});

  llvm::IRBuilder<>& ir_;
};

// What a machine needs besides, to run code that was written for another.
class Substitutes : public Primitives {
 public:
  using Primitives::Primitives;

  virtual bool is_native(llvm::StringRef intrinsic) const = 0;
  // An i64 with a bit for each lane that takes part and whose i1 is true.
  virtual llvm::Value* ballot(llvm::Value* predicate, llvm::Value* members) = 0;
  virtual void warp_barrier(llvm::Value* members) = 0;
  // Orders this thread's accesses, as its block or the whole GPU sees them.
  virtual void fence(bool is_for_block) = 0;
};

std::unique_ptr<Primitives> make_primitives(const kernel::Gpu& gpu, llvm::IRBuilder<>& ir);
std::unique_ptr<Substitutes> make_amd_primitives(llvm::IRBuilder<>& ir);

Cpu processor_of(const kernel::Gpu& gpu);
// Who sees an atomic or a fence: the whole GPU.
llvm::SyncScope::ID device_scope(const kernel::Gpu& gpu, llvm::LLVMContext& context);
// Makes the function an entry point, for blocks of exactly that size.
void mark_as_kernel(llvm::Function& function, const kernel::Gpu& gpu, const gpu::Extents& threads);
// A thread's place in its block, as an i64, where x counts fastest.
llvm::Value* thread_number(llvm::IRBuilder<>& ir, std::array<llvm::Value*, 3> coordinates, const gpu::Extents& threads);
// Limits a float to the type's finite range. NaN gives any number.
llvm::Value* saturate(llvm::IRBuilder<>& ir, llvm::Value* value, ElementType type);

}  // namespace treadle
