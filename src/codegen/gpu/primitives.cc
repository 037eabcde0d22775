#include "codegen/gpu/primitives.h"

#include <llvm/IR/MDBuilder.h>

namespace treadle {
namespace {

using enum ElementType;
using llvm::Value;

constexpr char kAxes[] = "xyz";

class NvidiaPrimitives : public Primitives {
 public:
  using Primitives::Primitives;

  Value* thread(int axis) override { return call(fmt::format("llvm.nvvm.read.ptx.sreg.tid.{}", kAxes[axis])); }
  Value* block(int axis) override { return call(fmt::format("llvm.nvvm.read.ptx.sreg.ctaid.{}", kAxes[axis])); }
  void barrier() override { call("llvm.nvvm.barrier.cta.sync.aligned.all", ir_.getInt32(0)); }

  Value* exchange(Value* value, Value* lane, Value* members) override {
    return call("llvm.nvvm.shfl.sync.idx.i32", {members, value, lane, ir_.getInt32(31)});
  }

  Value* matrix(ElementType a_type, ElementType b_type, Value* a, Value* b, Value* c) override {
    std::string name = fmt::format("m16n8k32.row.col.f32.{}.{}.f32", name_of(a_type), name_of(b_type));
    if (bit_width(a_type) == 16) name = a_type == F16 ? "m16n8k16.row.col.f32.f32" : "m16n8k16.row.col.bf16";
    llvm::SmallVector<Value*> registers;
    for (Value* vector : {a, b, c})
      for (unsigned i = 0; i < llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements(); ++i)
        registers.push_back(ir_.CreateExtractElement(vector, i));
    Value* sums = call("llvm.nvvm.mma." + name, registers);
    for (unsigned i = 0; i < 4; ++i) c = ir_.CreateInsertElement(c, ir_.CreateExtractValue(sums, i), i);
    return c;
  }

  Value* to_fp8(Value* value, ElementType type) override {
    return ir_.CreateTrunc(call(fmt::format("llvm.nvvm.ff.to.{}x2.rn", name_of(type)), {value, value}),
                           ir_.getInt8Ty());
  }

  Value* from_fp8(Value* bits, ElementType type) override {
    Value* halves =
        call(fmt::format("llvm.nvvm.{}x2.to.f16x2.rn", name_of(type)), ir_.CreateZExt(bits, ir_.getInt16Ty()));
    return ir_.CreateFPExt(ir_.CreateExtractElement(halves, uint64_t{0}), ir_.getFloatTy());
  }

 private:
  static std::string_view name_of(ElementType fp8) { return info(fp8).exponent_bits == 4 ? "e4m3" : "e5m2"; }
};

class AmdPrimitives : public Substitutes {
 public:
  using Substitutes::Substitutes;

  bool is_native(llvm::StringRef intrinsic) const override { return intrinsic.starts_with("llvm.amdgcn."); }

  Value* thread(int axis) override { return call(fmt::format("llvm.amdgcn.workitem.id.{}", kAxes[axis])); }
  Value* block(int axis) override { return call(fmt::format("llvm.amdgcn.workgroup.id.{}", kAxes[axis])); }

  void barrier() override { wait_at("llvm.amdgcn.s.barrier", "workgroup"); }
  void warp_barrier(Value* /*members*/) override { wait_at("llvm.amdgcn.wave.barrier", "wavefront"); }

  void fence(bool is_for_block) override {
    ir_.CreateFence(llvm::AtomicOrdering::SequentiallyConsistent, scope(is_for_block ? "workgroup" : "agent"));
  }

  Value* ballot(Value* predicate, Value* /*members*/) override {
    return ir_.CreateIntrinsic(llvm::Intrinsic::lookupIntrinsicID("llvm.amdgcn.ballot"), {ir_.getInt64Ty()},
                               {predicate});
  }

  Value* exchange(Value* value, Value* lane, Value* /*members*/) override {
    return call("llvm.amdgcn.ds.bpermute", {ir_.CreateShl(lane, 2), value});
  }

  Value* matrix(ElementType a_type, ElementType b_type, Value* a, Value* b, Value* c) override {
    std::string name = fmt::format("16x16x32.{}.{}", name_of(a_type), name_of(b_type));
    if (bit_width(a_type) == 16) name = a_type == F16 ? "16x16x16f16" : "16x16x16bf16.1k";
    Value* none = ir_.getInt32(0);  // No broadcasts or swizzles.
    return call("llvm.amdgcn.mfma.f32." + name, {a, b, c, none, none, none});
  }

  // What becomes of a number above the largest depends on a mode register.
  Value* to_fp8(Value* value, ElementType type) override {
    value = saturate(ir_, value, type);
    return ir_.CreateTrunc(
        call(fmt::format("llvm.amdgcn.cvt.pk.{}.f32", name_of(type)), {value, value, ir_.getInt32(0), ir_.getFalse()}),
        ir_.getInt8Ty());
  }

  Value* from_fp8(Value* bits, ElementType type) override {
    return call(fmt::format("llvm.amdgcn.cvt.f32.{}", name_of(type)),
                {ir_.CreateZExt(bits, ir_.getInt32Ty()), ir_.getInt32(0)});
  }

 private:
  static std::string_view name_of(ElementType fp8) { return info(fp8).exponent_bits == 4 ? "fp8" : "bf8"; }
  llvm::SyncScope::ID scope(const char* name) { return ir_.getContext().getOrInsertSyncScopeID(name); }

  void wait_at(const char* barrier, const char* scope_name) {
    ir_.CreateFence(llvm::AtomicOrdering::Release, scope(scope_name));
    call(barrier);
    ir_.CreateFence(llvm::AtomicOrdering::Acquire, scope(scope_name));
  }
};

}  // namespace

llvm::CallInst* Primitives::call(const std::string& intrinsic, llvm::ArrayRef<Value*> arguments) {
  llvm::Function* callee = llvm::Intrinsic::getOrInsertDeclaration(ir_.GetInsertBlock()->getModule(),
                                                                   llvm::Intrinsic::lookupIntrinsicID(intrinsic));
  if (callee->arg_size() != arguments.size()) throw CompilerBug("{} is given {} words", intrinsic, arguments.size());
  llvm::SmallVector<Value*> cast;
  for (const llvm::Argument& parameter : callee->args())
    cast.push_back(ir_.CreateBitCast(arguments[parameter.getArgNo()], parameter.getType()));
  return ir_.CreateCall(callee, cast);
}

std::unique_ptr<Primitives> make_primitives(const kernel::Gpu& gpu, llvm::IRBuilder<>& ir) {
  if (!gpu.is_amd()) return std::make_unique<NvidiaPrimitives>(ir);
  return make_amd_primitives(ir);
}

std::unique_ptr<Substitutes> make_amd_primitives(llvm::IRBuilder<>& ir) { return std::make_unique<AmdPrimitives>(ir); }

Cpu processor_of(const kernel::Gpu& gpu) {
  if (gpu.is_amd()) return {"amdgcn-amd-amdhsa", std::string(gpu.name), "", {.gpu = &gpu}};
  // The oldest PTX that has what we use, so that old drivers load it: those of CUDA 12.0, and for fp8 of 12.4.
  return {"nvptx64-nvidia-cuda", std::string(gpu.name), gpu.fp8.empty() ? "+ptx80" : "+ptx84", {.gpu = &gpu}};
}

llvm::SyncScope::ID device_scope(const kernel::Gpu& gpu, llvm::LLVMContext& context) {
  return context.getOrInsertSyncScopeID(gpu.is_amd() ? "agent" : "device");
}

void mark_as_kernel(llvm::Function& function, const kernel::Gpu& gpu, const gpu::Extents& threads) {
  function.setDoesNotThrow();
  function.setConvergent();
  if (!gpu.is_amd()) {
    function.setCallingConv(llvm::CallingConv::PTX_Kernel);
    function.addFnAttr("nvvm.reqntid", fmt::format("{}", fmt::join(threads, ",")));
    return;
  }
  function.setCallingConv(llvm::CallingConv::AMDGPU_KERNEL);
  function.addFnAttr("amdgpu-flat-work-group-size", fmt::format("{0},{0}", threads[0] * threads[1] * threads[2]));
  function.addFnAttr("uniform-work-group-size", "true");
  llvm::LLVMContext& context = function.getContext();
  llvm::SmallVector<llvm::Metadata*> sizes;
  for (const int64_t size : threads)
    sizes.push_back(llvm::MDBuilder(context).createConstant(llvm::ConstantInt::get(context, llvm::APInt(32, size))));
  function.setMetadata("reqd_work_group_size", llvm::MDNode::get(context, sizes));
  // The version that ROCm has loaded since 5.7.
  function.getParent()->setModuleFlag(llvm::Module::Error, "amdhsa_code_object_version", 500);
}

Value* thread_number(llvm::IRBuilder<>& ir, std::array<Value*, 3> coordinates, const gpu::Extents& threads) {
  Value* number = ir.CreateZExt(coordinates[0], ir.getInt64Ty());
  for (int64_t axis = 1, stride = threads[0]; axis < 3; stride *= threads[axis++]) {
    if (threads[axis] == 1) continue;
    number = ir.CreateNSWAdd(number,
                             ir.CreateNSWMul(ir.CreateZExt(coordinates[axis], ir.getInt64Ty()), ir.getInt64(stride)));
  }
  return number;
}

Value* saturate(llvm::IRBuilder<>& ir, Value* value, ElementType type) {
  const double largest = largest_finite(type);
  return ir.CreateMinNum(ir.CreateMaxNum(value, llvm::ConstantFP::get(value->getType(), -largest)),
                         llvm::ConstantFP::get(value->getType(), largest));
}

}  // namespace treadle
