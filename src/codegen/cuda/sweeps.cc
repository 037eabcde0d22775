#include "codegen/cuda/sweeps.h"

#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Linker/Linker.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include <bit>

#include "codegen/cuda/full_masks.h"
#include "codegen/cuda/prepared_module.h"
#include "codegen/gpu/accesses.h"
#include "codegen/gpu/host_thread.h"
#include "codegen/gpu/primitives.h"
#include "runtime/gpu/block.h"

namespace treadle::cuda {
namespace {

using llvm::Value;

// A CPU's arrays are aligned only to their elements, whatever the kernel counts on.
void forget_alignments(llvm::Function& function) {
  for (const MemoryAccess& access : accesses_of(function)) {
    if (access.instruction->isAtomic()) continue;
    if (auto* copy = llvm::dyn_cast<llvm::MemTransferInst>(access.instruction)) copy->setSourceAlignment(llvm::Align());
    if (auto* fill = llvm::dyn_cast<llvm::MemIntrinsic>(access.instruction))
      fill->setDestAlignment(llvm::Align());
    else
      llvm::setLoadStoreAlignment(access.instruction, llvm::Align());
  }
}

class SweepBuilder {
 public:
  SweepBuilder(const HostThread& thread, const gpu::Kernel& kernel, int vector_bytes)
      : thread_(thread),
        kernel_(kernel),
        vector_bytes_(vector_bytes),
        context_(thread.step->getContext()),
        ir_(context_) {}

  // A gpu::Sweep, with a nest of loops for each point.
  llvm::Function& build() {
    auto* type = llvm::FunctionType::get(ir_.getVoidTy(), {ir_.getPtrTy(), ir_.getInt32Ty(), ir_.getInt32Ty()}, false);
    sweep_ = llvm::Function::Create(type, llvm::Function::InternalLinkage, "sweep", thread_.step->getParent());
    sweep_->setDoesNotThrow();
    sweep_->addFnAttr("prefer-vector-width", std::to_string(8 * vector_bytes_));
    llvm::BasicBlock *entry = new_block(), *done = new_block();
    ir_.SetInsertPoint(entry);
    copy_block();
    llvm::SwitchInst* dispatch = ir_.CreateSwitch(sweep_->getArg(1), done);
    for (uint32_t point = 0; point < thread_.points; ++point) {
      llvm::BasicBlock* start = new_block();
      dispatch->addCase(ir_.getInt32(point), start);
      ir_.SetInsertPoint(start);
      add_nest(point);
      ir_.CreateBr(done);
    }
    ir_.SetInsertPoint(done);
    ir_.CreateRetVoid();
    return *sweep_;
  }

 private:
  llvm::BasicBlock* new_block() { return llvm::BasicBlock::Create(context_, "", sweep_); }
  Value* field(size_t offset) { return ir_.CreatePtrAdd(block_, ir_.getInt64(offset)); }

  // The threads read local copies, which end up in registers, since LLVM cannot tell that no store changes the
  // originals.
  void copy_block() {
    const auto copy = [&](Value* original, size_t bytes) {
      Value* local = ir_.CreateAlloca(llvm::ArrayType::get(ir_.getInt64Ty(), bytes / sizeof(int64_t)));
      ir_.CreateMemCpy(local, llvm::Align(8), original, llvm::Align(8), bytes);
      return local;
    };
    block_ = copy(sweep_->getArg(0), sizeof(gpu::Block));
    Value* parameters = field(offsetof(gpu::Block, parameters));
    ir_.CreateStore(copy(ir_.CreateLoad(ir_.getPtrTy(), parameters), kernel_.parameters * sizeof(gpu::Parameter)),
                    parameters);
    first_block_ = ir_.CreateLoad(ir_.getInt32Ty(), field(offsetof(gpu::Block, position)));
  }

  // At least one trip. Gives the branch back.
  llvm::Instruction* loop(Value* count, llvm::function_ref<void(Value*)> body) {
    llvm::BasicBlock *before = ir_.GetInsertBlock(), *head = new_block();
    ir_.CreateBr(head);
    ir_.SetInsertPoint(head);
    llvm::PHINode* index = ir_.CreatePHI(ir_.getInt32Ty(), 2);
    body(index);
    Value* next = ir_.CreateAdd(index, ir_.getInt32(1), "", true, true);
    index->addIncoming(ir_.getInt32(0), before);
    index->addIncoming(next, ir_.GetInsertBlock());
    llvm::BasicBlock* after = new_block();
    llvm::Instruction* back = ir_.CreateCondBr(ir_.CreateICmpULT(next, count), head, after);
    ir_.SetInsertPoint(after);
    return back;
  }

  llvm::CallInst* run_thread(uint32_t point, Value* x, Value* y, Value* z) {
    llvm::CallInst* stop = ir_.CreateCall(thread_.step, {block_, ir_.getInt32(point), x, y, z});
    if (thread_.points == 1) return stop;
    Value* stops = ir_.CreateLoad(ir_.getPtrTy(), field(offsetof(gpu::Block, frames)));
    ir_.CreateStore(stop,
                    ir_.CreateInBoundsGEP(ir_.getInt32Ty(), stops, thread_number(ir_, {x, y, z}, kernel_.threads)));
    return stop;
  }

  void add_nest(uint32_t point) {
    const auto threads = [&](int axis) { return ir_.getInt32(kernel_.threads[axis]); };
    const bool joins_blocks = thread_.points == 1 && kernel_.shared_bytes + kernel_.dynamic_shared_bytes == 0;
    llvm::BasicBlock* start = ir_.GetInsertBlock();
    llvm::CallInst* call = nullptr;
    llvm::Instruction* innermost = nullptr;
    loop(threads(2), [&](Value* z) {
      loop(threads(1), [&](Value* y) {
        loop(joins_blocks ? static_cast<Value*>(sweep_->getArg(2)) : ir_.getInt32(1), [&](Value* block) {
          ir_.CreateStore(ir_.CreateAdd(first_block_, block, "", true, true), field(offsetof(gpu::Block, position)));
          innermost = loop(threads(0), [&](Value* x) { call = run_thread(point, x, y, z); });
        });
      });
    });
    llvm::InlineFunctionInfo unused;
    llvm::InlineFunction(*call, unused);

    // Threads are independent until their next stop.
    llvm::MDNode* group = llvm::MDNode::getDistinct(context_, {});
    for (llvm::BasicBlock& block : llvm::make_range(start->getIterator(), sweep_->end()))
      for (llvm::Instruction& instruction : block)
        if (instruction.mayReadOrWriteMemory() && !instruction.isAtomic())
          instruction.setMetadata(llvm::LLVMContext::MD_access_group, group);
    const auto hint = [&](const char* name, llvm::Metadata* value) {
      return llvm::MDNode::get(context_, {llvm::MDString::get(context_, name), value});
    };
    // With the loads of several vectors ahead of their stores, fewer wait for a store to the same place in another
    // page.
    const int64_t vectors = std::clamp<int64_t>(std::bit_floor<uint64_t>(4 * kernel_.threads[0] / vector_bytes_), 1, 4);
    llvm::MDNode* hints = llvm::MDNode::getDistinct(
        context_, {nullptr, hint("llvm.loop.parallel_accesses", group),
                   hint("llvm.loop.interleave.count", llvm::ConstantAsMetadata::get(ir_.getInt32(vectors)))});
    hints->replaceOperandWith(0, hints);
    innermost->setMetadata(llvm::LLVMContext::MD_loop, hints);
  }

  const HostThread& thread_;
  const gpu::Kernel& kernel_;
  int vector_bytes_;
  llvm::LLVMContext& context_;
  llvm::IRBuilder<> ir_;
  llvm::Function* sweep_ = nullptr;
  Value *block_ = nullptr, *first_block_ = nullptr;
};

// The abi::Function describes the kernel to the runtime. An image has no absolute addresses, so it does that as it
// runs.
void define_entry(llvm::Module& module, const PreparedModule& prepared, const HostThread& thread,
                  llvm::Function& sweep) {
  llvm::IRBuilder<> ir(module.getContext());
  const auto declare = [&](const std::string& name, llvm::Type* second) {
    llvm::Type* word = ir.getInt64Ty();
    auto* type = llvm::FunctionType::get(ir.getVoidTy(), {word, second, word, word, word}, false);
    llvm::Function* function = llvm::Function::Create(type, llvm::Function::ExternalLinkage, name, module);
    function->setVisibility(llvm::Function::HiddenVisibility);
    function->setDoesNotThrow();
    return function;
  };
  llvm::Function* entry = declare(prepared.kernel.name, ir.getInt64Ty());
  ir.SetInsertPoint(llvm::BasicBlock::Create(module.getContext(), "", entry));
  Value* swept = ir.CreateAlloca(llvm::ArrayType::get(ir.getInt64Ty(), sizeof(gpu::SweptKernel) / sizeof(int64_t)));
  const auto put = [&](size_t offset, Value* value) {
    ir.CreateStore(value, ir.CreatePtrAdd(swept, ir.getInt64(offset)));
  };
  using gpu::SweptKernel;
  put(offsetof(SweptKernel, sweep), &sweep);
  put(offsetof(SweptKernel, step), thread.points > 1 ? static_cast<Value*>(thread.step) : ir.getInt64(0));
  put(offsetof(SweptKernel, name), ir.CreateGlobalString(module.getSourceFileName()));
  for (int axis = 0; axis < 3; ++axis) {
    put(offsetof(SweptKernel, threads) + axis * sizeof(int64_t), ir.getInt64(prepared.kernel.threads[axis]));
    put(offsetof(SweptKernel, blocks) + axis * sizeof(int64_t), ir.getInt64(prepared.blocks[axis]));
  }
  put(offsetof(SweptKernel, parameters), ir.getInt64(prepared.kernel.parameters));
  put(offsetof(SweptKernel, shared_bytes),
      ir.getInt64(prepared.kernel.shared_bytes + prepared.kernel.dynamic_shared_bytes));
  put(offsetof(SweptKernel, frame_bytes), ir.getInt64(thread.frame_bytes));
  ir.CreateCall(declare(abi::kSweep, ir.getPtrTy()),
                {entry->getArg(0), swept, entry->getArg(1), entry->getArg(2), entry->getArg(3)});
  ir.CreateRetVoid();
}

}  // namespace

void emit_for_cpu(llvm::Module& module, std::string_view bitcode, const std::string& symbol, BackEnd& back_end) {
  const PreparedModule prepared(module.getContext(), bitcode, symbol);
  llvm::Module& own = *prepared.entry->getParent();
  back_end.adopt(own);
  forget_alignments(*prepared.entry);
  const HostThread thread = make_host_thread(*prepared.entry, prepared.kernel, kDialect, HostMode::Sweep);
  llvm::Function& sweep = SweepBuilder(thread, prepared.kernel, back_end.features().vector_bytes).build();
  thread.step->setName("step");
  thread.step->setLinkage(llvm::Function::InternalLinkage);
  define_entry(own, prepared, thread, sweep);
  verify(own);

  back_end.optimize(own, "default<O3>");
  for (llvm::Function& function : own) bypass_full_masks(function);
  // It has kept the forms of the math functions that the vectoriser might have chosen. The link takes those it did.
  if (llvm::GlobalVariable* kept = own.getNamedGlobal("llvm.compiler.used")) kept->eraseFromParent();
  if (llvm::Linker::linkModules(module, std::unique_ptr<llvm::Module>(&own)))
    throw CompilerBug("the kernel {} cannot join its program", symbol);
}

}  // namespace treadle::cuda
