#include "codegen/host_translator.h"

#include "codegen/masked_access.h"
#include "codegen/translator.h"
#include "runtime/abi.h"

namespace treadle {
namespace {

using kernel::Instruction;
using kernel::Op;

constexpr const char* kRoutineNames[] = {abi::kParallelFor, abi::kContract, abi::kCall, abi::kCopy};

// Addresses travel as integers, which the calling convention passes as it does pointers.
llvm::Function* declare(llvm::Module& module, const std::string& name) {
  if (llvm::Function* known = module.getFunction(name)) return known;
  llvm::LLVMContext& context = module.getContext();
  const std::vector<llvm::Type*> words(5, llvm::Type::getInt64Ty(context));
  auto* type = llvm::FunctionType::get(llvm::Type::getVoidTy(context), words, false);
  auto* function = llvm::Function::Create(type, llvm::Function::ExternalLinkage, name, module);
  function->setVisibility(llvm::Function::HiddenVisibility);
  function->setDoesNotThrow();
  return function;
}

class HostTranslator : public Translator {
 public:
  HostTranslator(const kernel::Function& source, llvm::Function& function, std::span<const std::string> symbols,
                 const kernel::Machine& machine)
      : Translator(source, function, 0), symbols_(symbols), masked_(ir_, machine) {}

 private:
  llvm::Value* translate(const Instruction& instruction) override {
    switch (instruction.op) {
      case Op::Argument: return function_.getArg(instruction.immediate);
      case Op::Function: return as_word(declare(module_, symbols_[instruction.immediate]));
      case Op::Routine: return as_word(declare(module_, kRoutineNames[instruction.immediate]));
      case Op::Call: return call(instruction);
      case Op::Clock: return ir_.CreateIntrinsic(llvm::Intrinsic::readcyclecounter, {});
      case Op::Stopped: {
        llvm::LoadInst* flag = ir_.CreateLoad(ir_.getInt32Ty(), as_pointer(function_.getArg(0)));
        flag->setAtomic(llvm::AtomicOrdering::Monotonic);
        return ir_.CreateIsNotNull(flag);
      }
      default: return Translator::translate(instruction);
    }
  }

  // Built beside the access, so that it folds into an addressing mode.
  llvm::Value* address(const Instruction& access) override {
    llvm::Type* element = memory_type({access.type.element});
    llvm::Value *pointer = as_pointer(operand(access, 0)), *index = operand(access, 1);
    const auto advanced = [&](llvm::Value* from, llvm::Value* by) {
      return by == ir_.getInt64(0) ? from : ir_.CreateGEP(element, from, by);
    };
    llvm::Value* displacement = ir_.getInt64(access.immediate);
    if (index->getType()->isVectorTy()) return advanced(advanced(pointer, displacement), index);
    return advanced(advanced(pointer, index), displacement);
  }

  llvm::Value* load(const Instruction& access, llvm::Type* type, llvm::Value* mask) override {
    const llvm::Align alignment(byte_width(access.type.element));
    llvm::Value* from = address(access);
    if (from->getType()->isVectorTy())
      return ir_.CreateMaskedGather(type, from, alignment, mask, llvm::Constant::getNullValue(type));
    if (!mask) return ir_.CreateAlignedLoad(type, from, alignment);
    auto* vector = llvm::FixedVectorType::get(type->getScalarType(), access.type.lanes);
    return ir_.CreateBitCast(masked_.load(vector, from, as_vector(mask)), type);
  }

  void store(const Instruction& access, llvm::Value* value, llvm::Value* mask) override {
    const llvm::Align alignment(byte_width(access.type.element));
    llvm::Value* to = address(access);
    if (to->getType()->isVectorTy())
      ir_.CreateMaskedScatter(value, to, alignment, mask);
    else if (mask)
      masked_.store(as_vector(value), to, as_vector(mask));
    else
      ir_.CreateAlignedStore(value, to, alignment);
  }

  llvm::SyncScope::ID atomic_scope() const override { return llvm::SyncScope::System; }

  llvm::Value* call(const Instruction& instruction) {
    llvm::FunctionType* type = function_.getFunctionType();
    llvm::SmallVector<llvm::Value*> arguments(type->getNumParams(), llvm::PoisonValue::get(ir_.getInt64Ty()));
    for (size_t i = 1; i < instruction.operands.size(); ++i) arguments[i - 1] = operand(instruction, i);
    return ir_.CreateCall(type, as_pointer(operand(instruction, 0)), arguments);
  }

  std::span<const std::string> symbols_;
  MaskedAccess masked_;
};

}  // namespace

void emit_host_function(llvm::Module& module, const kernel::Function& function, std::span<const std::string> symbols,
                        int64_t position, const kernel::Machine& machine) {
  llvm::Function& definition = *declare(module, symbols[position]);
  definition.addFnAttr("prefer-vector-width", "512");
  definition.setAlignment(llvm::Align(32));
  HostTranslator(function, definition, symbols, machine).run();
}

}  // namespace treadle
