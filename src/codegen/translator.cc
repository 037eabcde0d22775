#include "codegen/translator.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

#include <utility>

#include "support/error.h"

namespace treadle {
namespace {

using kernel::Instruction;
using kernel::Op;
namespace intrinsic = llvm::Intrinsic;

// Instruction selection takes more than linear time in the length of a block.
constexpr int kLongestBlock = 400;

// The forms of one operation.
template <typename T>
T by_class(ElementType element, T for_float, T for_signed, T for_unsigned) {
  if (is(element, kFloat)) return for_float;
  return is(element, kSigned) ? for_signed : for_unsigned;
}

llvm::AtomicRMWInst::BinOp update_for(kernel::Atomic kind, ElementType element) {
  using enum llvm::AtomicRMWInst::BinOp;
  switch (kind) {
    case kernel::Atomic::Add: return by_class(element, FAdd, Add, Add);
    case kernel::Atomic::Min: return by_class(element, FMinimum, Min, UMin);
    case kernel::Atomic::Max: return by_class(element, FMaximum, Max, UMax);
    case kernel::Atomic::And: return And;
    case kernel::Atomic::Or: return Or;
    case kernel::Atomic::Xor: return Xor;
    default: return Xchg;
  }
}

}  // namespace

Translator::Translator(const kernel::Function& source, llvm::Function& function, unsigned global_space)
    : source_(source),
      function_(function),
      module_(*function.getParent()),
      ir_(llvm::BasicBlock::Create(function.getContext(), "", &function)),
      global_space_(global_space),
      values_(source.instructions.size()) {}

void Translator::run() {
  translate_block(source_.body);
  ir_.CreateRetVoid();
  if (locals_.empty()) return;
  llvm::DominatorTree dominators(function_);
  llvm::PromoteMemToReg(locals_, dominators);
}

void Translator::translate_block(const kernel::Block& block) {
  for (kernel::Id id : block) {
    const Instruction& instruction = source_.instructions[id];
    if (instruction.op != Op::Constant && ++block_length_ > kLongestBlock) continue_in(new_block());
    values_[id] = translate(instruction);
  }
}

llvm::Value* Translator::translate(const Instruction& instruction) {
  return kernel::is_pure(instruction.op) ? pure(instruction) : ordered(instruction);
}

llvm::Value* Translator::pure(const Instruction& instruction) {
  using Binary = llvm::Instruction;
  using Compare = llvm::CmpInst;
  llvm::Value *a = operand(instruction, 0), *b = operand(instruction, 1), *c = operand(instruction, 2);
  const ElementType from = a ? source_.instructions[instruction.operands[0]].type.element : ElementType::Bool;
  const bool is_float = is(from, kFloat);
  const auto binary = [&](auto... forms) { return ir_.CreateBinOp(by_class(from, forms...), a, b); };
  const auto compare = [&](auto... forms) { return ir_.CreateCmp(by_class(from, forms...), a, b); };
  const auto less = [&] { return compare(Compare::FCMP_OLT, Compare::ICMP_SLT, Compare::ICMP_ULT); };
  const auto greater = [&] { return compare(Compare::FCMP_OGT, Compare::ICMP_SGT, Compare::ICMP_UGT); };
  // These give poison for some operands, which must not spread to a lane that is chosen later.
  const auto frozen_unless_constant = [&](llvm::Value* value) {
    return llvm::isa<llvm::Constant>(b) ? value : ir_.CreateFreeze(value);
  };

  switch (instruction.op) {
    case Op::Constant: return constant(instruction.type, instruction.immediate);
    case Op::Lane:
      return instruction.type.lanes == 1 ? constant(instruction.type, 0)
                                         : ir_.CreateStepVector(type_of(instruction.type));
    case Op::Table: return table(instruction.list);
    case Op::Splat: return ir_.CreateVectorSplat(instruction.type.lanes, a);
    case Op::Add: return binary(Binary::FAdd, Binary::Add, Binary::Add);
    case Op::Subtract: return binary(Binary::FSub, Binary::Sub, Binary::Sub);
    case Op::Multiply: return binary(Binary::FMul, Binary::Mul, Binary::Mul);
    case Op::Divide: return binary(Binary::FDiv, Binary::SDiv, Binary::UDiv);
    case Op::Remainder: return binary(Binary::FRem, Binary::SRem, Binary::URem);
    case Op::Negate: return is_float ? ir_.CreateFNeg(a) : ir_.CreateNeg(a);
    case Op::Abs:
      if (is_float) return ir_.CreateUnaryIntrinsic(intrinsic::fabs, a);
      return is(from, kSigned) ? ir_.CreateBinaryIntrinsic(intrinsic::abs, a, ir_.getFalse()) : a;
    case Op::MultiplyAdd: return ir_.CreateIntrinsic(intrinsic::fma, {a->getType()}, {a, b, c});
    case Op::Min: return ir_.CreateSelect(less(), a, b);
    case Op::Max: return ir_.CreateSelect(greater(), a, b);
    case Op::Sqrt: return ir_.CreateUnaryIntrinsic(intrinsic::sqrt, a);
    case Op::Floor: return ir_.CreateUnaryIntrinsic(intrinsic::floor, a);
    case Op::Ceil: return ir_.CreateUnaryIntrinsic(intrinsic::ceil, a);
    case Op::Truncate: return ir_.CreateUnaryIntrinsic(intrinsic::trunc, a);
    case Op::RoundToEven: return ir_.CreateUnaryIntrinsic(intrinsic::roundeven, a);
    case Op::CopySign: return ir_.CreateBinaryIntrinsic(intrinsic::copysign, a, b);
    case Op::And: return ir_.CreateAnd(a, b);
    case Op::Or: return ir_.CreateOr(a, b);
    case Op::Xor: return ir_.CreateXor(a, b);
    case Op::ShiftLeft: return frozen_unless_constant(ir_.CreateShl(a, b));
    case Op::ShiftRight: return frozen_unless_constant(binary(Binary::LShr, Binary::AShr, Binary::LShr));
    case Op::Popcount: return ir_.CreateUnaryIntrinsic(intrinsic::ctpop, a);
    case Op::CountLeadingZeros: return ir_.CreateBinaryIntrinsic(intrinsic::ctlz, a, ir_.getFalse());
    case Op::Equal: return compare(Compare::FCMP_OEQ, Compare::ICMP_EQ, Compare::ICMP_EQ);
    case Op::NotEqual: return compare(Compare::FCMP_UNE, Compare::ICMP_NE, Compare::ICMP_NE);
    case Op::Less: return less();
    case Op::LessEqual: return compare(Compare::FCMP_OLE, Compare::ICMP_SLE, Compare::ICMP_ULE);
    case Op::Select: return ir_.CreateSelect(a, b, c);
    case Op::Convert: return convert(a, from, instruction.type);
    case Op::Bitcast: return ir_.CreateBitCast(a, type_of(instruction.type));
    case Op::Shuffle: return shuffle(instruction);
    case Op::Any: {
      const unsigned lanes = llvm::cast<llvm::FixedVectorType>(a->getType())->getNumElements();
      return ir_.CreateIsNotNull(ir_.CreateBitCast(a, ir_.getIntNTy(lanes)));
    }
    default: return ordered(instruction);
  }
}

llvm::Value* Translator::ordered(const Instruction& instruction) {
  llvm::Value* first = operand(instruction, 0);
  const kernel::Type type = instruction.type;
  switch (instruction.op) {
    case Op::Read:
    case Op::Load: return from_memory(load(instruction, memory_type(type), operand(instruction, 2)), type);
    case Op::Store:
      store(instruction, to_memory(operand(instruction, 2), type), operand(instruction, 3));
      return nullptr;
    case Op::Atomic: return from_memory(atomic(instruction), type);
    case Op::Pin: return first;
    case Op::Stack: return as_word(allocate(llvm::ArrayType::get(ir_.getInt8Ty(), instruction.immediate)));
    case Op::Local: return locals_.emplace_back(allocate(type_of(type)));
    case Op::Get: return ir_.CreateLoad(type_of(type), first);
    case Op::Set: return ir_.CreateStore(operand(instruction, 1), first);
    case Op::If:
    case Op::Loop:
    case Op::Break:
    case Op::Return: branch(instruction); return nullptr;
    default: throw CompilerBug("this target has no {}", kernel::name_of(instruction.op));
  }
}

void Translator::branch(const Instruction& instruction) {
  llvm::BasicBlock* after = new_block();
  if (instruction.op == Op::Return) {
    ir_.CreateRetVoid();
  } else if (instruction.op == Op::Break) {
    ir_.CreateCondBr(operand(instruction, 0), loop_exit_, after);
  } else if (instruction.op == Op::Loop) {
    llvm::BasicBlock *head = new_block(), *outer_exit = std::exchange(loop_exit_, after);
    continue_in(head);
    translate_block(instruction.block);
    ir_.CreateBr(head);
    loop_exit_ = outer_exit;
  } else {
    llvm::BasicBlock* body = new_block();
    ir_.CreateCondBr(operand(instruction, 0), body, after, weights(static_cast<kernel::Odds>(instruction.immediate)));
    start(body);
    translate_block(instruction.block);
    ir_.CreateBr(after);
  }
  start(after);
}

llvm::BasicBlock* Translator::new_block() { return llvm::BasicBlock::Create(module_.getContext(), "", &function_); }

void Translator::start(llvm::BasicBlock* block) {
  block->moveAfter(ir_.GetInsertBlock());
  ir_.SetInsertPoint(block);
  block_length_ = 0;
}

void Translator::continue_in(llvm::BasicBlock* block) {
  ir_.CreateBr(block);
  start(block);
}

llvm::MDNode* Translator::weights(kernel::Odds odds) {
  if (odds == kernel::Odds::Unknown) return nullptr;
  llvm::MDBuilder metadata(module_.getContext());
  return odds == kernel::Odds::Likely ? metadata.createLikelyBranchWeights() : metadata.createUnlikelyBranchWeights();
}

llvm::Value* Translator::operand(const Instruction& instruction, size_t position) const {
  return position < instruction.operands.size() ? values_[instruction.operands[position]] : nullptr;
}

llvm::Type* Translator::type_of(kernel::Type type) {
  llvm::Type* element = ir_.getIntNTy(bit_width(type.element));
  if (type.element == ElementType::BF16) element = ir_.getBFloatTy();
  if (type.element == ElementType::F16) element = ir_.getHalfTy();
  if (type.element == ElementType::F32) element = ir_.getFloatTy();
  if (type.element == ElementType::F64) element = ir_.getDoubleTy();
  return type.lanes == 1 ? element : llvm::FixedVectorType::get(element, type.lanes);
}

llvm::Type* Translator::memory_type(kernel::Type type) {
  return type_of({type.element == ElementType::Bool ? ElementType::U8 : type.element, type.lanes});
}

llvm::Value* Translator::constant(kernel::Type type, int64_t bits) {
  const llvm::APInt pattern = llvm::APInt(64, bits).trunc(bit_width(type.element));
  llvm::Type* result = type_of(type);
  if (result->isIntOrIntVectorTy()) return llvm::ConstantInt::get(result, pattern);
  return llvm::ConstantFP::get(result, llvm::APFloat(result->getScalarType()->getFltSemantics(), pattern));
}

llvm::Value* Translator::table(const std::vector<int64_t>& words) {
  llvm::Constant* data = llvm::ConstantDataArray::get(module_.getContext(), words);
  auto* global = new llvm::GlobalVariable(module_, data->getType(), true, llvm::GlobalValue::PrivateLinkage, data, "",
                                          nullptr, llvm::GlobalValue::NotThreadLocal, global_space_);
  global->setAlignment(llvm::Align(64));
  return as_word(global);
}

llvm::Value* Translator::convert(llvm::Value* value, ElementType from, kernel::Type to) {
  llvm::Type* type = type_of(to);
  // LLVM would merge this rounding with one from F64 before it, into a library call that rounds once.
  if (type->getScalarType()->is16bitFPTy()) value = ir_.CreateArithmeticFence(value, value->getType());
  const auto cast = llvm::CastInst::getCastOpcode(value, is(from, kSigned), type, is(to.element, kSigned));
  value = ir_.CreateCast(cast, value, type);
  return is(from, kFloat) && !is(to.element, kFloat) ? ir_.CreateFreeze(value) : value;
}

llvm::Value* Translator::shuffle(const Instruction& instruction) {
  llvm::SmallVector<llvm::Value*> vectors;
  for (kernel::Id id : instruction.operands) vectors.push_back(as_vector(values_[id]));
  const llvm::SmallVector<int> lanes(instruction.list.begin(), instruction.list.end());
  if (vectors.size() == 2 && lanes.size() > 1) return ir_.CreateShuffleVector(vectors[0], vectors[1], lanes);
  llvm::Value* all = vectors.size() == 1 ? vectors[0] : llvm::concatenateVectors(ir_, vectors);
  return lanes.size() == 1 ? ir_.CreateExtractElement(all, lanes[0]) : ir_.CreateShuffleVector(all, lanes);
}

// The order comes from fences, because NVPTX ignores that of most atomics.
llvm::Value* Translator::atomic(const Instruction& access) {
  using enum llvm::AtomicOrdering;
  const auto kind = static_cast<kernel::Atomic>(access.list[0]);
  const bool is_ordered = static_cast<kernel::Ordering>(access.list[1]) == kernel::Ordering::AcquireRelease;
  llvm::Value *at = address(access), *value = to_memory(operand(access, 2), access.type), *old;
  if (is_ordered) ir_.CreateFence(Release, atomic_scope());
  if (kind == kernel::Atomic::CompareExchange) {
    llvm::Type* bits = ir_.getIntNTy(value->getType()->getScalarSizeInBits());
    llvm::Value* expected = ir_.CreateBitCast(to_memory(operand(access, 3), access.type), bits);
    old =
        ir_.CreateAtomicCmpXchg(at, expected, ir_.CreateBitCast(value, bits), {}, Monotonic, Monotonic, atomic_scope());
    old = ir_.CreateBitCast(ir_.CreateExtractValue(old, 0), value->getType());
  } else {
    old = ir_.CreateAtomicRMW(update_for(kind, access.type.element), at, value, {}, Monotonic, atomic_scope());
  }
  if (is_ordered) ir_.CreateFence(Acquire, atomic_scope());
  return old;
}

llvm::AllocaInst* Translator::allocate(llvm::Type* type) {
  llvm::BasicBlock& entry = function_.getEntryBlock();
  llvm::AllocaInst* slot = llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
  slot->setAlignment(llvm::Align(64));
  return slot;
}

llvm::Value* Translator::as_word(llvm::Value* pointer) { return ir_.CreatePtrToInt(pointer, ir_.getInt64Ty()); }

llvm::Value* Translator::as_pointer(llvm::Value* word) {
  if (auto* cast = llvm::dyn_cast<llvm::PtrToIntOperator>(word)) return cast->getPointerOperand();
  return ir_.CreateIntToPtr(word, ir_.getPtrTy(global_space_));
}

llvm::Value* Translator::as_vector(llvm::Value* value) {
  return value->getType()->isVectorTy() ? value : ir_.CreateVectorSplat(1, value);
}

llvm::Value* Translator::to_memory(llvm::Value* value, kernel::Type type) {
  return type.element == ElementType::Bool ? ir_.CreateZExt(value, memory_type(type)) : value;
}

llvm::Value* Translator::from_memory(llvm::Value* value, kernel::Type type) {
  return type.element == ElementType::Bool ? ir_.CreateIsNotNull(value) : value;
}

}  // namespace treadle
