#include "codegen/cuda/sweeps.h"

#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Linker/Linker.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include <bit>

#include "codegen/cuda/full_masks.h"
#include "codegen/cuda/prepared_module.h"
#include "codegen/cuda/thread_runs.h"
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

  // A gpu::Sweep, with loops over the threads for each point.
  llvm::Function& build() {
    auto* type = llvm::FunctionType::get(ir_.getVoidTy(), {ir_.getPtrTy(), ir_.getInt32Ty(), ir_.getInt32Ty()}, false);
    sweep_ = llvm::Function::Create(type, llvm::Function::InternalLinkage, "sweep", thread_.step->getParent());
    sweep_->setDoesNotThrow();
    sweep_->addFnAttr("prefer-vector-width", std::to_string(8 * vector_bytes_));
    ir_.SetInsertPoint(new_block());
    copy_block();
    if (!thread_.is_straight)
      add_chosen_nest();
    else if (joins_blocks())
      add_nest(0);
    else
      for_each_block([&] {
        for (uint32_t point = 0; point < thread_.points.size(); ++point) add_nest(point);
      });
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
  llvm::Instruction* loop(int64_t first, Value* limit, llvm::function_ref<void(Value*)> body) {
    llvm::BasicBlock *before = ir_.GetInsertBlock(), *head = new_block();
    ir_.CreateBr(head);
    ir_.SetInsertPoint(head);
    llvm::PHINode* index = ir_.CreatePHI(ir_.getInt32Ty(), 2);
    body(index);
    Value* next = ir_.CreateAdd(index, ir_.getInt32(1), "", true, true);
    index->addIncoming(ir_.getInt32(first), before);
    index->addIncoming(next, ir_.GetInsertBlock());
    llvm::BasicBlock* after = new_block();
    llvm::Instruction* back = ir_.CreateCondBr(ir_.CreateICmpULT(next, limit), head, after);
    ir_.SetInsertPoint(after);
    return back;
  }

  // Threads that share nothing run row by row across blocks, which is the order of memory.
  bool joins_blocks() const {
    return thread_.points.size() == 1 && kernel_.shared_bytes + kernel_.dynamic_shared_bytes == 0;
  }

  void for_each_block(llvm::function_ref<void()> body) {
    loop(0, sweep_->getArg(2), [&](Value* block) {
      ir_.CreateStore(ir_.CreateAdd(first_block_, block, "", true, true), field(offsetof(gpu::Block, position)));
      body();
    });
  }

  void add_chosen_nest() {
    llvm::BasicBlock* done = new_block();
    llvm::SwitchInst* dispatch = ir_.CreateSwitch(sweep_->getArg(1), done);
    for (uint32_t point = 0; point < thread_.points.size(); ++point) {
      llvm::BasicBlock* start = new_block();
      dispatch->addCase(ir_.getInt32(point), start);
      ir_.SetInsertPoint(start);
      add_nest(point);
      ir_.CreateBr(done);
    }
    ir_.SetInsertPoint(done);
  }

  llvm::CallInst* run_thread(uint32_t point, Value* x, Value* y, Value* z) {
    llvm::CallInst* stop = ir_.CreateCall(thread_.step, {block_, ir_.getInt32(point), x, y, z});
    if (thread_.is_straight) return stop;
    Value* stops = ir_.CreateLoad(ir_.getPtrTy(), field(offsetof(gpu::Block, frames)));
    ir_.CreateStore(stop,
                    ir_.CreateInBoundsGEP(ir_.getInt32Ty(), stops, thread_number(ir_, {x, y, z}, kernel_.threads)));
    return stop;
  }

  void for_each_thread(const std::vector<Run>& runs, llvm::function_ref<void(Value*)> body) {
    for (const auto [first, count] : runs) loop(first, ir_.getInt32(first + count), body);
  }

  void add_nest(uint32_t point) {
    const auto runs = cut_into_runs(*thread_.points[point], kernel_.threads, lanes());
    llvm::BasicBlock* start = ir_.GetInsertBlock();
    llvm::MDNode* group = llvm::MDNode::getDistinct(context_, {});
    std::vector<llvm::CallInst*> calls;
    for_each_thread(runs[2], [&](Value* z) {
      for_each_thread(runs[1], [&](Value* y) {
        const auto row = [&] {
          for (const auto [first, count] : runs[0]) {
            llvm::Instruction* back = loop(first, ir_.getInt32(first + count),
                                           [&](Value* x) { calls.push_back(run_thread(point, x, y, z)); });
            back->setMetadata(llvm::LLVMContext::MD_loop, vector_hints(count, group));
          }
        };
        joins_blocks() ? for_each_block(row) : row();
      });
    });
    for (llvm::CallInst* call : calls) {
      llvm::InlineFunctionInfo unused;
      llvm::InlineFunction(*call, unused);
    }

    // Threads are independent until their next stop.
    for (llvm::BasicBlock& block : llvm::make_range(start->getIterator(), sweep_->end()))
      for (llvm::Instruction& instruction : block)
        if (instruction.mayReadOrWriteMemory() && !instruction.isAtomic())
          instruction.setMetadata(llvm::LLVMContext::MD_access_group, group);
  }

  int64_t lanes() const { return vector_bytes_ / sizeof(float); }

  llvm::MDNode* vector_hints(int64_t threads, llvm::MDNode* independent) {
    llvm::SmallVector<llvm::Metadata*> hints{nullptr};
    const auto hint = [&](const char* name, auto... values) {
      hints.push_back(llvm::MDNode::get(context_, {llvm::MDString::get(context_, name), values...}));
    };
    hint("llvm.loop.parallel_accesses", independent);
    // With the loads of several vectors ahead of their stores, fewer wait for a store to the same place in another
    // page.
    const int64_t vectors = std::clamp<int64_t>(std::bit_floor<uint64_t>(threads / lanes()), 1, kMostVectors);
    hint("llvm.loop.interleave.count", llvm::ConstantAsMetadata::get(ir_.getInt32(vectors)));
    // Left alone, LLVM unrolls a short loop before the vectoriser sees it, and hardly tries one of under 16 trips.
    if (threads >= kFewestLanes) hint("llvm.loop.unroll.disable");
    if (threads >= kFewestLanes && threads < 16)
      hint("llvm.loop.vectorize.enable", llvm::ConstantAsMetadata::get(ir_.getTrue()));
    llvm::MDNode* node = llvm::MDNode::getDistinct(context_, hints);
    node->replaceOperandWith(0, node);
    return node;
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
  put(offsetof(SweptKernel, step), thread.is_straight ? ir.getInt64(0) : static_cast<Value*>(thread.step));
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
  llvm::Function& sweep = SweepBuilder(thread, prepared.kernel, back_end.machine().vector_bytes).build();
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
