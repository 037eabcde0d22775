#include "codegen/cuda/device_math.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/Transforms/Utils/ModuleUtils.h>

#include "codegen/host_translator.h"
#include "kernel/math/library.h"

namespace treadle::cuda {

const std::string_view kIntegerLibrary = R"(
define i32 @__nv_abs(i32 %a) { %r = call i32 @llvm.abs(i32 %a, i1 0) ret i32 %r }
define i64 @__nv_llabs(i64 %a) { %r = call i64 @llvm.abs(i64 %a, i1 0) ret i64 %r }
define i32 @__nv_min(i32 %a, i32 %b) { %r = call i32 @llvm.smin(i32 %a, i32 %b) ret i32 %r }
define i32 @__nv_max(i32 %a, i32 %b) { %r = call i32 @llvm.smax(i32 %a, i32 %b) ret i32 %r }
define i32 @__nv_umin(i32 %a, i32 %b) { %r = call i32 @llvm.umin(i32 %a, i32 %b) ret i32 %r }
define i32 @__nv_umax(i32 %a, i32 %b) { %r = call i32 @llvm.umax(i32 %a, i32 %b) ret i32 %r }
define i64 @__nv_llmin(i64 %a, i64 %b) { %r = call i64 @llvm.smin(i64 %a, i64 %b) ret i64 %r }
define i64 @__nv_llmax(i64 %a, i64 %b) { %r = call i64 @llvm.smax(i64 %a, i64 %b) ret i64 %r }
define i32 @__nv_popc(i32 %a) { %r = call i32 @llvm.ctpop(i32 %a) ret i32 %r }
define i32 @__nv_clz(i32 %a) { %r = call i32 @llvm.ctlz(i32 %a, i1 0) ret i32 %r }
define i32 @__nv_brev(i32 %a) { %r = call i32 @llvm.bitreverse(i32 %a) ret i32 %r }
define i32 @__nv_float_as_int(float %a) { %r = bitcast float %a to i32 ret i32 %r }
define float @__nv_int_as_float(i32 %a) { %r = bitcast i32 %a to float ret float %r }
define i64 @__nv_double_as_longlong(double %a) { %r = bitcast double %a to i64 ret i64 %r }
define double @__nv_longlong_as_double(i64 %a) { %r = bitcast i64 %a to double ret double %r }
define void @__nv_sincosf(float %x, ptr %sine, ptr %cosine) {
  %s = call float @llvm.sin(float %x)
  %c = call float @llvm.cos(float %x)
  store float %s, ptr %sine
  store float %c, ptr %cosine
  ret void
}
define void @__nv_sincos(double %x, ptr %sine, ptr %cosine) {
  %s = call double @llvm.sin(double %x)
  %c = call double @llvm.cos(double %x)
  store double %s, ptr %sine
  store double %c, ptr %cosine
  ret void
}
)";

namespace {

using llvm::Type;
using llvm::Value;

// A function of no more instructions of kernel IR than this is inlined on a CPU too.
constexpr size_t kShort = 16;

// The name in kernel/math/library.h, or nothing.
std::string_view math_name(const llvm::Function& declared) {
  llvm::StringRef symbol = declared.getName();
  if (symbol.consume_front("llvm.")) {
    symbol = symbol.split('.').first;
    constexpr llvm::StringRef kInstructions[] = {"fabs", "copysign", "sqrt", "fma", "floor", "ceil", "trunc", "rint"};
    if (llvm::is_contained(kInstructions, symbol)) return {};
  }
  const std::string_view name =
      kernel::math::library_name(symbol.starts_with("__") ? symbol.str() : "__nv_" + symbol.str());
  const auto is_number = [](Type* type) { return type->isFPOrFPVectorTy() || type->isIntOrIntVectorTy(); };
  const bool fits = !name.empty() && declared.arg_size() == kernel::math::library_arity(name) &&
                    declared.getArg(0)->getType()->isFPOrFPVectorTy() && is_number(declared.getReturnType()) &&
                    llvm::all_of(declared.getFunctionType()->params(), is_number);
  return fits ? name : std::string_view();
}

int lanes_of(Type* type) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(type);
  return vector ? vector->getNumElements() : 1;
}

// Finds its operands one after another at `buffers`, and leaves its result there.
kernel::Function in_kernel_ir(std::string_view name, ElementType element, int lanes, const kernel::Machine& machine) {
  kernel::Builder builder(machine);
  const auto place = [&](int position) {
    return kernel::Access{builder.argument(kernel::Argument::Buffers),
                          builder.integer(ElementType::S64, position * lanes)};
  };
  kernel::Values operands;
  for (int i = 0; i < kernel::math::library_arity(name); ++i)
    operands.push_back(builder.load(element, place(i), lanes));
  builder.store(place(0), kernel::math::library_function(name, operands, /*strict=*/true));
  return builder.finish(std::string(name));
}

llvm::Function& define(llvm::Module& module, std::string_view name, llvm::FunctionType* type, const std::string& symbol,
                       const kernel::Machine& machine) {
  auto& function = *llvm::Function::Create(type, llvm::Function::InternalLinkage, symbol, module);
  llvm::IRBuilder<> ir(llvm::BasicBlock::Create(module.getContext(), "", &function));
  Type* first = type->getParamType(0);
  const bool is_double = first->getScalarType()->isDoubleTy();
  Type* number = first->getWithNewType(is_double ? ir.getDoubleTy() : ir.getFloatTy());
  const int lanes = lanes_of(number);

  const kernel::Function body = in_kernel_ir(name, is_double ? ElementType::F64 : ElementType::F32, lanes, machine);
  const std::string body_symbol = symbol + "_body";
  emit_host_function(module, body, {&body_symbol, 1}, 0, machine);
  llvm::Function& callee = *module.getFunction(body_symbol);
  callee.setLinkage(llvm::Function::InternalLinkage);
  callee.addFnAttr(llvm::Attribute::AlwaysInline);

  Value* buffer = ir.CreateAlloca(llvm::ArrayType::get(number, type->getNumParams()));
  for (llvm::Argument& parameter : function.args()) {
    Value* operand = lanes_of(parameter.getType()) < lanes ? ir.CreateVectorSplat(lanes, &parameter) : &parameter;
    operand = ir.CreateCast(llvm::CastInst::getCastOpcode(operand, true, number, true), operand, number);
    ir.CreateAlignedStore(operand, ir.CreateConstGEP1_64(number->getScalarType(), buffer, parameter.getArgNo() * lanes),
                          llvm::Align(4));
  }
  Value* unused = ir.getInt64(0);
  ir.CreateCall(&callee, {unused, ir.CreatePtrToInt(buffer, ir.getInt64Ty()), unused, unused, unused});
  Value* result = ir.CreateLoad(number, buffer);
  Type* result_type = type->getReturnType();
  ir.CreateRet(ir.CreateCast(llvm::CastInst::getCastOpcode(result, true, result_type, true), result, result_type));

  function.setDoesNotAccessMemory();
  function.setDoesNotThrow();
  function.setWillReturn();
  function.setSpeculatable();
  const bool is_inlined = machine.gpu != nullptr || body.instructions.size() <= kShort;
  function.addFnAttr(is_inlined ? llvm::Attribute::AlwaysInline : llvm::Attribute::NoInline);
  return function;
}

// Gives the attribute by which a call offers them to the vectoriser.
std::string define_vector_forms(llvm::Function& scalar, std::string_view name, const kernel::Machine& machine) {
  llvm::Module& module = *scalar.getParent();
  std::vector<std::string> forms;
  llvm::appendToCompilerUsed(module, {&scalar});
  for (const int lanes : {machine.vector_bytes / 4, machine.vector_bytes / 8}) {
    const auto widened = [&](Type* type) -> Type* { return llvm::FixedVectorType::get(type, lanes); };
    const auto parameters = llvm::to_vector(llvm::map_range(scalar.getFunctionType()->params(), widened));
    const std::string symbol = fmt::format("{}_x{}", scalar.getName().str(), lanes);
    llvm::FunctionType* type = llvm::FunctionType::get(widened(scalar.getReturnType()), parameters, false);
    llvm::appendToCompilerUsed(module, {&define(module, name, type, symbol, machine)});
    forms.push_back(fmt::format("_ZGV_LLVM_N{}{}_{}({})", lanes, std::string(parameters.size(), 'v'),
                                scalar.getName().str(), symbol));
  }
  return fmt::format("{}", fmt::join(forms, ","));
}

}  // namespace

void define_math(llvm::Module& module, const kernel::Machine& machine) {
  std::vector<llvm::Function*> wanted;
  for (llvm::Function& function : module)
    if (function.isDeclaration() && !function.use_empty() && !math_name(function).empty()) wanted.push_back(&function);
  for (llvm::Function* declared : wanted) {
    const std::string_view name = math_name(*declared);
    llvm::FunctionType* type = declared->getFunctionType();
    llvm::Function& ours = define(module, name, type, "treadle_" + declared->getName().str(), machine);
    const bool has_vector_forms =
        ours.hasFnAttribute(llvm::Attribute::NoInline) && lanes_of(type->getParamType(0)) == 1;
    const std::string forms = has_vector_forms ? define_vector_forms(ours, name, machine) : "";
    for (llvm::User* user : llvm::make_early_inc_range(declared->users())) {
      auto* call = llvm::dyn_cast<llvm::CallInst>(user);
      if (!call || call->getCalledFunction() != declared) continue;
      call->setCalledFunction(&ours);
      call->setAttributes({});
      call->setCallingConv(llvm::CallingConv::C);
      if (has_vector_forms)
        call->addFnAttr(llvm::Attribute::get(module.getContext(), "vector-function-abi-variant", forms));
    }
  }
}

}  // namespace treadle::cuda
