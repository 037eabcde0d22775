#include "codegen/gpu/intrinsics.h"

#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>

namespace treadle {
namespace {

using enum ElementType;
using llvm::StringRef;
using llvm::Value;

// Each gives the value of a call, or the call itself if that has none; or null if it does not know the name.
class Meanings {
 public:
  Meanings(llvm::CallInst& call, const kernel::Gpu& gpu, Primitives& primitives, llvm::IRBuilder<>& ir)
      : call_(call), gpu_(gpu), primitives_(primitives), ir_(ir) {}

  Value* of_nvvm(StringRef name) {
    if (name.consume_front("read.ptx.sreg.tid.")) return primitives_.thread(axis(name));
    if (name.consume_front("read.ptx.sreg.ctaid.")) return primitives_.block(axis(name));
    if (name == "barrier.cta.sync.aligned.all") return barrier();
    if (name.consume_front("shfl.sync.")) return shuffle(name.split('.').first);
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

  Value* shuffle(StringRef mode) {
    if (mode != "idx") return nullptr;
    return primitives_.exchange(word(1), ir_.CreateAnd(argument(2), 31), argument(0));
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
  Primitives& primitives_;
  llvm::IRBuilder<>& ir_;
};

}  // namespace

void replace_intrinsics(llvm::Function& function, const kernel::Gpu& written_for, Primitives& primitives,
                        llvm::IRBuilder<>& ir) {
  std::vector<llvm::CallInst*> calls;
  for (llvm::Instruction& instruction : llvm::instructions(function))
    if (auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction))
      if (call->getCalledFunction()->isTargetIntrinsic()) calls.push_back(call);
  for (llvm::CallInst* call : calls) {
    ir.SetInsertPoint(call);
    Meanings meanings(*call, written_for, primitives, ir);
    StringRef name = call->getCalledFunction()->getName();
    Value* value = nullptr;
    if (name.consume_front("llvm.nvvm.")) value = meanings.of_nvvm(name);
    if (name.consume_front("llvm.amdgcn.")) value = meanings.of_amdgcn(name);
    if (!value) throw Unsupported("it uses {}, which this target lacks", call->getCalledFunction()->getName().str());
    if (value != call) call->replaceAllUsesWith(value);
    call->eraseFromParent();
  }
}

}  // namespace treadle
