#include "codegen/gpu/gpu_translator.h"

#include <llvm/IR/ConstantRange.h>
#include <llvm/IR/InstIterator.h>

#include <bit>

#include "codegen/gpu/primitives.h"
#include "codegen/translator.h"

namespace treadle {
namespace {

using kernel::Instruction;
using kernel::Op;

// Arrays are aligned to 2^4 bytes, which is also the widest access.
constexpr int kArrayZeros = 4;

int low_zeros(int64_t number) { return std::min(std::countr_zero(static_cast<uint64_t>(number)), kArrayZeros); }

// For each integer, how many low bits are sure to be zero. The back ends join neighbouring accesses only if told that
// they are aligned, and LLVM's own analysis looks just six instructions deep.
std::vector<int> find_low_zeros(const kernel::Function& function) {
  const std::vector<Instruction>& instructions = function.instructions;
  std::vector<int> zeros(instructions.size(), kArrayZeros);
  const auto of_result = [&](const Instruction& instruction) {
    const auto of = [&](int position) { return zeros[instruction.operands[position]]; };
    if (!is(instruction.type.element, kInteger)) return 0;
    switch (instruction.op) {
      case Op::Constant: return low_zeros(instruction.immediate);
      case Op::Parameter: return instruction.type.element == kernel::kAddress ? kArrayZeros : 0;
      case Op::Table:
      case Op::Stack:
      case Op::Shared:
      case Op::Local: return kArrayZeros;
      case Op::Negate:
      case Op::Convert:
      case Op::Bitcast:
      case Op::Pin:
      case Op::Get: return of(0);
      case Op::Add:
      case Op::Subtract:
      case Op::Remainder:
      case Op::Min:
      case Op::Max:
      case Op::Or:
      case Op::Xor: return std::min(of(0), of(1));
      case Op::Select: return std::min(of(1), of(2));
      case Op::And: return std::max(of(0), of(1));
      case Op::Multiply: return of(0) + of(1);
      case Op::ShiftLeft: {
        const Instruction& amount = instructions[instruction.operands[1]];
        return of(0) + (amount.op == Op::Constant ? static_cast<int>(amount.immediate & 63) : 0);
      }
      default: return 0;
    }
  };
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    for (size_t id = 0; id < instructions.size(); ++id) {
      const Instruction& instruction = instructions[id];
      zeros[id] = std::min(zeros[id], of_result(instruction));
      if (instruction.op != Op::Set || zeros[instruction.operands[0]] <= zeros[instruction.operands[1]]) continue;
      zeros[instruction.operands[0]] = zeros[instruction.operands[1]];
      has_changed = true;
    }
  }
  return zeros;
}

class GpuTranslator : public Translator {
 public:
  GpuTranslator(const kernel::Function& source, llvm::Function& function, const kernel::Gpu& gpu)
      : Translator(source, function, kGlobalSpace),
        gpu_(gpu),
        primitives_(make_primitives(gpu, ir_)),
        zeros_(find_low_zeros(source)) {}

 private:
  llvm::Value* translate(const Instruction& instruction) override {
    llvm::Value *a = operand(instruction, 0), *b = operand(instruction, 1);
    switch (instruction.op) {
      case Op::Argument:
        if (static_cast<kernel::Argument>(instruction.immediate) == kernel::Argument::Thread)
          return below(source_.threads, primitives_->thread(0));
        return below(std::numeric_limits<int32_t>::max(), primitives_->block(0));
      case Op::Parameter: {
        llvm::Value* parameter = function_.getArg(instruction.immediate);
        return parameter->getType()->isPointerTy() ? as_word(parameter) : parameter;
      }
      case Op::Add:
        if (llvm::isa<llvm::PtrToIntOperator>(a)) return as_word(ir_.CreatePtrAdd(as_pointer(a), b));
        break;
      case Op::Convert: {
        const ElementType from = source_.instructions[instruction.operands[0]].type.element;
        if (gpu_.has_native(from)) return primitives_->from_fp8(a, from);
        if (gpu_.has_native(instruction.type.element)) return primitives_->to_fp8(a, instruction.type.element);
        break;
      }
      case Op::Shared: return as_word(shared(instruction.immediate));
      case Op::Barrier: primitives_->barrier(); return nullptr;
      case Op::Exchange: return primitives_->exchange(a, b, ir_.getInt32(~0U));
      case Op::Matrix:
        return primitives_->matrix(static_cast<ElementType>(instruction.list[0]),
                                   static_cast<ElementType>(instruction.list[1]), a, b, operand(instruction, 2));
      default: break;
    }
    return Translator::translate(instruction);
  }

  static llvm::Value* below(int32_t limit, llvm::Value* call) {
    llvm::cast<llvm::CallInst>(call)->addRangeRetAttr({llvm::APInt(32, 0), llvm::APInt(32, limit)});
    return call;
  }

  llvm::Value* shared(int64_t bytes) {
    llvm::Type* type = llvm::ArrayType::get(ir_.getInt8Ty(), std::max<int64_t>(bytes, 1));
    auto* global =
        new llvm::GlobalVariable(module_, type, false, llvm::GlobalValue::InternalLinkage, llvm::PoisonValue::get(type),
                                 "", nullptr, llvm::GlobalValue::NotThreadLocal, kSharedSpace);
    global->setAlignment(llvm::Align(1 << kArrayZeros));
    return global;
  }

  // Constants leave the index, so that neighbours share one address although a 32-bit sum might wrap.
  llvm::Value* address(const Instruction& access) override {
    kernel::Id index = access.operands[1];
    if (source_.instructions[index].type.lanes > 1) throw CompilerBug("a GPU's kernel has a vector of indices");
    int64_t displacement = access.immediate;
    while (source_.instructions[index].op == Op::Add) {
      const std::vector<kernel::Id>& terms = source_.instructions[index].operands;
      const int constant = source_.instructions[terms[0]].op == Op::Constant ? 0 : 1;
      if (source_.instructions[terms[constant]].op != Op::Constant) break;
      displacement += source_.instructions[terms[constant]].immediate;
      index = terms[1 - constant];
    }
    llvm::Type* element = memory_type({access.type.element});
    llvm::Value* pointer = ir_.CreateGEP(element, as_pointer(operand(access, 0)), value_of(index));
    return displacement == 0 ? pointer : ir_.CreateGEP(element, pointer, ir_.getInt64(displacement));
  }

  llvm::Align alignment(const Instruction& access) const {
    const int64_t size = byte_width(access.type.element);
    const int of_offset = std::min(zeros_[access.operands[1]], low_zeros(access.immediate)) + low_zeros(size);
    const int known = std::min(zeros_[access.operands[0]], of_offset);
    return llvm::Align(1 << std::max(known, low_zeros(size * access.type.lanes)));
  }

  // Gives the block in which `body` ended.
  llvm::BasicBlock* only_if(llvm::Value* mask, llvm::function_ref<void()> body) {
    if (mask->getType()->isVectorTy()) throw CompilerBug("a GPU's kernel has a masked vector");
    llvm::BasicBlock *taken = new_block(), *after = new_block();
    ir_.CreateCondBr(mask, taken, after);
    start(taken);
    body();
    ir_.CreateBr(after);
    start(after);
    return taken;
  }

  llvm::Value* load(const Instruction& access, llvm::Type* type, llvm::Value* mask) override {
    if (!mask) return ir_.CreateAlignedLoad(type, address(access), alignment(access));
    llvm::Value* value = nullptr;
    llvm::BasicBlock *before = ir_.GetInsertBlock(), *taken = only_if(mask, [&] { value = load(access, type, {}); });
    llvm::PHINode* either = ir_.CreatePHI(type, 2);
    either->addIncoming(value, taken);
    either->addIncoming(llvm::Constant::getNullValue(type), before);
    return either;
  }

  void store(const Instruction& access, llvm::Value* value, llvm::Value* mask) override {
    if (mask)
      only_if(mask, [&] { store(access, value, nullptr); });
    else
      ir_.CreateAlignedStore(value, address(access), alignment(access));
  }

  llvm::SyncScope::ID atomic_scope() const override { return device_scope(gpu_, module_.getContext()); }

  const kernel::Gpu& gpu_;
  std::unique_ptr<Primitives> primitives_;
  std::vector<int> zeros_;
};

template <typename Access>
bool serves_only(const llvm::Value& pointer) {
  return llvm::all_of(pointer.users(), [](const llvm::User* user) {
    return llvm::isa<Access>(user) || (llvm::isa<llvm::GetElementPtrInst>(user) && serves_only<Access>(*user));
  });
}

}  // namespace

llvm::Function& emit_gpu_kernel(llvm::Module& module, const kernel::Function& source, const std::string& symbol,
                                const kernel::Gpu& gpu) {
  llvm::LLVMContext& context = module.getContext();
  std::vector<llvm::Type*> types(source.parameters, llvm::Type::getInt64Ty(context));
  for (const Instruction& instruction : source.instructions)
    if (instruction.op == Op::Parameter && instruction.type.element == kernel::kAddress)
      types.at(instruction.immediate) = llvm::PointerType::get(context, kGlobalSpace);
  auto& function = *llvm::Function::Create(llvm::FunctionType::get(llvm::Type::getVoidTy(context), types, false),
                                           llvm::Function::ExternalLinkage, symbol, module);
  mark_as_kernel(function, gpu, {source.threads, 1, 1});
  GpuTranslator(source, function, gpu).run();

  for (llvm::Instruction& instruction : llvm::make_early_inc_range(llvm::instructions(function))) {
    if (llvm::isa<llvm::PtrToIntInst>(instruction) && instruction.use_empty()) {
      instruction.eraseFromParent();
    } else if (llvm::isa<llvm::AtomicRMWInst>(instruction) && gpu.is_amd()) {
      // Or else a sum of floats would be a loop.
      instruction.setMetadata("amdgpu.no.fine.grained.memory", llvm::MDNode::get(context, {}));
    }
  }
  // To LLVM, `noalias` also says that no other thread changes an array at a barrier or a fence.
  const bool has_synchronisation = std::ranges::any_of(source.instructions, [](const Instruction& instruction) {
    return instruction.op == Op::Barrier || instruction.op == Op::Atomic;
  });
  for (llvm::Argument& parameter : function.args()) {
    if (!parameter.getType()->isPointerTy()) continue;
    const bool is_only_read = serves_only<llvm::LoadInst>(parameter);
    parameter.addAttr(llvm::Attribute::getWithAlignment(context, llvm::Align(1 << kArrayZeros)));
    if (is_only_read) parameter.addAttr(llvm::Attribute::ReadOnly);
    if (is_only_read || !has_synchronisation || serves_only<llvm::StoreInst>(parameter))
      parameter.addAttr(llvm::Attribute::NoAlias);
  }
  return function;
}

}  // namespace treadle
