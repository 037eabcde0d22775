#include "codegen/gpu/intrinsics.h"

#include <llvm/IR/InlineAsm.h>

#include "codegen/gpu/accesses.h"

namespace treadle {
namespace {

using enum ElementType;
using llvm::StringRef;
using llvm::Value;

// Each gives the value of a call, or the call itself if that has none; or null if it does not know the name.
class Meanings {
 public:
  Meanings(llvm::CallInst& call, const kernel::Gpu& gpu, const gpu::Extents& threads, Substitutes& primitives,
           llvm::IRBuilder<>& ir)
      : call_(call), gpu_(gpu), threads_(threads), primitives_(primitives), ir_(ir) {}

  Value* of_nvvm(StringRef name) {
    if (name.consume_front("read.ptx.sreg.tid.")) return primitives_.thread(axis(name));
    if (name.consume_front("read.ptx.sreg.ctaid.")) return primitives_.block(axis(name));
    if (name == "read.ptx.sreg.laneid") return lane();
    if (name == "barrier.cta.sync.aligned.all" || name == "barrier.cta.sync.all") return barrier();
    if (name == "bar.warp.sync") return warp_barrier(argument(0));
    if (name.consume_front("membar.")) return primitives_.fence(name == "cta"), &call_;
    if (name.consume_front("shfl.sync.") && !name.ends_with("p")) return shuffle(name.split('.').first);
    if (name == "activemask") return ballot(ir_.getTrue(), ir_.getInt32(0));
    if (name == "vote.ballot.sync") return votes(argument(1));
    if (name == "vote.any.sync") return ir_.CreateIsNotNull(votes(argument(1)));
    if (name == "vote.all.sync") return ir_.CreateIsNull(votes(ir_.CreateNot(argument(1))));
    if (gpu_.is_amd()) return nullptr;

    if (name == "mma.m16n8k16.row.col.f32.f32") return mma(F16, F16);
    if (name == "mma.m16n8k16.row.col.bf16") return mma(BF16, BF16);
    if (name.consume_front("mma.m16n8k32.row.col.f32.")) return mma(ocp(name), ocp(name.split('.').second));
    if (name == "ff.to.e4m3x2.rn" || name == "ff.to.e5m2x2.rn") {
      const ElementType type = ocp(name.substr(6));
      return pair(to_fp8_saturating(argument(1), type), to_fp8_saturating(argument(0), type));
    }
    if (name == "e4m3x2.to.f16x2.rn" || name == "e5m2x2.to.f16x2.rn") {
      Value* halves = llvm::PoisonValue::get(call_.getType());
      for (unsigned i = 0; i < 2; ++i) {
        Value* number = primitives_.from_fp8(byte(argument(0), i), ocp(name));
        halves = ir_.CreateInsertElement(halves, ir_.CreateFPTrunc(number, ir_.getHalfTy()), i);
      }
      return halves;
    }
    return nullptr;
  }

  Value* of_amdgcn(StringRef name) {
    if (name.consume_front("workitem.id.")) return primitives_.thread(axis(name));
    if (name.consume_front("workgroup.id.")) return primitives_.block(axis(name));
    if (name == "s.barrier") return barrier();
    if (name == "wave.barrier") return warp_barrier(ir_.getInt32(0));
    if (name == "ballot.i64") return primitives_.ballot(argument(0), ir_.getInt32(0));
    if (name == "ds.bpermute")
      return primitives_.exchange(argument(1), ir_.CreateAnd(ir_.CreateLShr(argument(0), 2), 63), ir_.getInt32(0));
    if (name == "mfma.f32.16x16x16f16") return mfma(F16, F16);
    if (name == "mfma.f32.16x16x16bf16.1k") return mfma(BF16, BF16);
    if (name.consume_front("mfma.f32.16x16x32.")) return mfma(native(name), native(name.split('.').second));
    if (name == "cvt.f32.fp8" || name == "cvt.f32.bf8")
      return primitives_.from_fp8(byte(argument(0), constant(1)), native(name.substr(8)));
    if (name == "cvt.pk.fp8.f32" || name == "cvt.pk.bf8.f32") {
      const ElementType type = native(name.substr(7));
      Value* both = pair(primitives_.to_fp8(argument(0), type), primitives_.to_fp8(argument(1), type));
      const unsigned shift = 16 * constant(3);
      return ir_.CreateOr(ir_.CreateAnd(argument(2), ~(0xffffU << shift)),
                          ir_.CreateShl(ir_.CreateZExt(both, ir_.getInt32Ty()), shift));
    }
    return nullptr;
  }

 private:
  static int axis(StringRef name) { return name.front() - 'x'; }
  static ElementType ocp(StringRef name) { return name.starts_with("e4m3") ? F8E4M3FN : F8E5M2; }
  ElementType native(StringRef name) const { return gpu_.fp8[name.starts_with("fp8") ? 0 : 1]; }
  Value* argument(unsigned position) const { return call_.getArgOperand(position); }
  unsigned constant(unsigned position) const {
    return llvm::cast<llvm::ConstantInt>(argument(position))->getZExtValue();
  }
  Value* word(unsigned position) { return ir_.CreateBitCast(argument(position), ir_.getInt32Ty()); }
  Value* byte(Value* bits, unsigned position) {
    return ir_.CreateTrunc(ir_.CreateLShr(bits, 8 * position), ir_.getInt8Ty());
  }
  Value* pair(Value* low, Value* high) {
    return ir_.CreateOr(ir_.CreateZExt(low, ir_.getInt16Ty()),
                        ir_.CreateShl(ir_.CreateZExt(high, ir_.getInt16Ty()), 8));
  }

  Value* barrier() {
    primitives_.barrier();
    return &call_;
  }

  Value* warp_barrier(Value* members) {
    primitives_.warp_barrier(members);
    return &call_;
  }

  Value* thread_bits(uint32_t mask) {
    Value* number = thread_number(ir_, {primitives_.thread(0), primitives_.thread(1), primitives_.thread(2)}, threads_);
    return ir_.CreateAnd(ir_.CreateTrunc(number, ir_.getInt32Ty()), mask);
  }
  Value* lane() { return thread_bits(31); }
  // A warp of NVIDIA's is either half of a wave of AMD's.
  Value* first_lane() { return gpu_.warp == 32 ? ir_.getInt32(0) : thread_bits(32); }

  Value* ballot(Value* predicate, Value* members) {
    Value* all = primitives_.ballot(predicate, members);
    return ir_.CreateTrunc(ir_.CreateLShr(all, ir_.CreateZExt(first_lane(), all->getType())), ir_.getInt32Ty());
  }
  Value* votes(Value* predicate) { return ir_.CreateAnd(ballot(predicate, argument(0)), argument(0)); }

  // The last operand has the bound in bits 0 to 4, and in bits 8 to 12 those of a lane that name its segment.
  Value* source_lane(StringRef mode) {
    Value* operand = ir_.CreateAnd(argument(2), 31);
    if (mode == "idx" && argument(3) == ir_.getInt32(31)) return operand;
    Value *own = lane(), *segment = ir_.CreateAnd(ir_.CreateLShr(argument(3), 8), 31);
    const auto in_segment = [&](Value* position) {
      return ir_.CreateOr(ir_.CreateAnd(own, segment), ir_.CreateAnd(position, ir_.CreateXor(segment, 31)));
    };
    Value *bound = in_segment(argument(3)), *source;
    if (mode == "idx")
      source = in_segment(operand);
    else if (mode == "bfly")
      source = ir_.CreateXor(own, operand);
    else
      source = mode == "up" ? ir_.CreateSub(own, operand) : ir_.CreateAdd(own, operand);
    return ir_.CreateSelect(mode == "up" ? ir_.CreateICmpSGE(source, bound) : ir_.CreateICmpSLE(source, bound), source,
                            own);
  }

  Value* shuffle(StringRef mode) {
    Value* source = ir_.CreateOr(source_lane(mode), first_lane());
    return ir_.CreateBitCast(primitives_.exchange(word(1), source, argument(0)), call_.getType());
  }

  Value* vector(unsigned first, unsigned count, llvm::Type* element) {
    Value* all = llvm::PoisonValue::get(llvm::FixedVectorType::get(element, count));
    for (unsigned i = 0; i < count; ++i)
      all = ir_.CreateInsertElement(all, ir_.CreateBitCast(argument(first + i), element), i);
    return all;
  }

  Value* mma(ElementType a_type, ElementType b_type) {
    Value* sums = primitives_.matrix(a_type, b_type, vector(0, 4, ir_.getInt32Ty()), vector(4, 2, ir_.getInt32Ty()),
                                     vector(6, 4, ir_.getFloatTy()));
    Value* result = llvm::PoisonValue::get(call_.getType());
    for (unsigned i = 0; i < 4; ++i) result = ir_.CreateInsertValue(result, ir_.CreateExtractElement(sums, i), i);
    return result;
  }

  Value* mfma(ElementType a_type, ElementType b_type) {
    llvm::Type* words = llvm::FixedVectorType::get(ir_.getInt32Ty(), 2);
    return primitives_.matrix(a_type, b_type, ir_.CreateBitCast(argument(0), words),
                              ir_.CreateBitCast(argument(1), words), argument(2));
  }

  // cvt.rn.satfinite
  Value* to_fp8_saturating(Value* value, ElementType type) {
    return ir_.CreateSelect(ir_.CreateFCmpUNO(value, value), ir_.getInt8(0x7f),
                            primitives_.to_fp8(saturate(ir_, value, type), type));
  }

  llvm::CallInst& call_;
  const kernel::Gpu& gpu_;
  const gpu::Extents& threads_;
  Substitutes& primitives_;
  llvm::IRBuilder<>& ir_;
};

}  // namespace

void replace_intrinsics(llvm::Function& function, const kernel::Gpu& gpu, const gpu::Extents& threads,
                        Substitutes& machine, llvm::IRBuilder<>& ir) {
  const auto refuse = [&](const std::string& what) {
    throw Unsupported("kernel @{}: it uses {}, which this target lacks", function.getParent()->getSourceFileName(),
                      what);
  };
  for (llvm::CallInst* call : all_of_kind<llvm::CallInst>(function)) {
    const auto* assembly = llvm::dyn_cast<llvm::InlineAsm>(call->getCalledOperand());
    if (assembly && !assembly->getAsmString().empty())
      refuse(fmt::format("the inline assembly '{}'", assembly->getAsmString().str()));
    llvm::Function* callee = call->getCalledFunction();
    if (!callee || !callee->isTargetIntrinsic() || machine.is_native(callee->getName())) continue;

    ir.SetInsertPoint(call);
    Meanings meanings(*call, gpu, threads, machine, ir);
    Value* value = nullptr;
    if (StringRef name = callee->getName(); name.consume_front("llvm.nvvm."))
      value = meanings.of_nvvm(name);
    else if (name.consume_front("llvm.amdgcn.") && gpu.is_amd())
      value = meanings.of_amdgcn(name);
    if (!value) refuse(callee->getName().str());
    if (value != call) call->replaceAllUsesWith(value);
    call->eraseFromParent();
  }
}

}  // namespace treadle
