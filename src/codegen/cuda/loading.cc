#include "codegen/cuda/loading.h"

#include <llvm/AsmParser/Parser.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/Demangle/Demangle.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Linker/Linker.h>
#include <llvm/Support/SourceMgr.h>

#include "codegen/cuda/device_math.h"
#include "support/spelling.h"

namespace treadle::cuda {
namespace {

using llvm::StringRef;

// "scale" for `_Z5scalePf`.
std::string plain_name(const llvm::Function& function) {
  std::string name = llvm::demangle(function.getName());
  if (name.starts_with("void ")) name.erase(0, 5);  // An instance of a template shows its result.
  return name.substr(0, name.find('('));
}

class Loader {
 public:
  Loader(llvm::LLVMContext& context, const UserKernel& kernel) : context_(context), kernel_(kernel) {
    context.setDiagnosticHandlerCallBack(keep_error, &error_);
  }
  Loader(const Loader&) = delete;
  ~Loader() {
    context_.setDiagnosticHandlerCallBack([](const llvm::DiagnosticInfo*, void*) {});
  }

  llvm::Function& load_kernel() {
    module_ = read(kernel_.source, "its source").release();
    const llvm::Triple& triple = module_->getTargetTriple();
    const bool is_host = kernel_.kind == UserKernel::Kind::Host;
    if (!triple.empty() && triple.getArch() != llvm::Triple::nvptx64 && !(is_host && triple.isArch64Bit()))
      fail("its source is for {}, and not for nvptx64", triple.str());
    make_neutral(*module_, "its source");
    llvm::Function& function = find_function();
    check_signature(function);
    function.setLinkage(llvm::GlobalValue::ExternalLinkage);
    return function;
  }

  // Each link has a copy of its own, and takes from that only what is still undefined.
  void link(std::string_view bytes, const std::string& what, const kernel::Machine& machine) {
    std::unique_ptr<llvm::Module> library = read(bytes, what);
    const bool is_for_amd = machine.gpu != nullptr && machine.gpu->is_amd();
    if (library->getTargetTriple().isAMDGCN() && !is_for_amd) return;
    make_neutral(*library, what);
    for (const llvm::Function& used : *module_) {
      const llvm::Function* offered = library->getFunction(used.getName());
      if (used.isDeclaration() && offered && !offered->hasLocalLinkage() &&
          !offered->getFunctionType()->getReturnType()->isStructTy() &&
          offered->getFunctionType() != used.getFunctionType())
        fail("it calls {} as {}, but {} has {}", used.getName().str(), spelled(used), what, spelled(*offered));
    }
    if (llvm::Linker::linkModules(*module_, std::move(library), llvm::Linker::LinkOnlyNeeded))
      fail("{} cannot be linked: {}", what, error_);
  }

 private:
  template <typename... Args>
  [[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) const {
    kernel_.fail(ErrorKind::InvalidInput, fmt::format(format, std::forward<Args>(args)...));
  }

  static void keep_error(const llvm::DiagnosticInfo* diagnostic, void* text) {
    if (diagnostic->getSeverity() != llvm::DS_Error) return;
    llvm::raw_string_ostream stream(*static_cast<std::string*>(text));
    llvm::DiagnosticPrinterRawOStream printer(stream);
    diagnostic->print(printer);
  }

  static std::string spelled(const llvm::Type& type) {
    std::string text;
    llvm::raw_string_ostream(text) << type;
    return text;
  }
  static std::string spelled(const llvm::Function& function) { return spelled(*function.getFunctionType()); }

  std::unique_ptr<llvm::Module> read_bitcode(llvm::MemoryBufferRef buffer, const std::string& what) {
    const std::string producer = llvm::expectedToOptional(llvm::getBitcodeProducerString(buffer)).value_or("");
    StringRef digits = producer;
    if (int version = 0; digits.consume_front("LLVM") && !digits.consumeInteger(10, version))
      if (version > LLVM_VERSION_MAJOR)
        fail("{} is bitcode from LLVM {}, but Treadle reads that of LLVM {} and older; try LLVM IR as text", what,
             version, LLVM_VERSION_MAJOR);
    auto module = llvm::parseBitcodeFile(buffer, context_);
    if (!module) fail("{} is damaged bitcode: {}", what, llvm::toString(module.takeError()));
    return std::move(*module);
  }

  std::unique_ptr<llvm::Module> read_text(const std::string& text, const std::string& what) {
    llvm::SMDiagnostic problem;
    std::unique_ptr<llvm::Module> module = llvm::parseAssemblyString(text, problem, context_);
    if (!module) fail("{} is not LLVM IR: line {}: {}", what, problem.getLineNo(), problem.getMessage().str());
    return module;
  }

  std::unique_ptr<llvm::Module> read(std::string_view bytes, const std::string& what) {
    const auto* first = reinterpret_cast<const unsigned char*>(bytes.data());
    std::unique_ptr<llvm::Module> module = bytes.size() >= 4 && llvm::isBitcode(first, first + bytes.size())
                                               ? read_bitcode({bytes, what}, what)
                                               : read_text(std::string(bytes), what);
    std::string problems;
    llvm::raw_string_ostream stream(problems);
    if (llvm::verifyModule(*module, &stream))
      fail("{} is not valid LLVM IR: {}", what, StringRef(problems).trim().str());
    return module;
  }

  void make_neutral(llvm::Module& module, const std::string& what) {
    if (!module.getModuleInlineAsm().empty()) fail("{} has assembly outside its functions", what);
    if (module.getDataLayout().isBigEndian() || module.getDataLayout().getPointerSize() != 8)
      fail("{} has the data layout '{}', which is not that of a 64-bit GPU", what, module.getDataLayoutStr());
    module.setTargetTriple(llvm::Triple("nvptx64-nvidia-cuda"));
    module.setDataLayout(module.getTargetTriple().computeDataLayout());
    for (llvm::NamedMDNode& node : llvm::make_early_inc_range(module.named_metadata()))
      if (node.getName() != "llvm.dbg.cu") module.eraseNamedMetadata(&node);
    for (const char* name : {"llvm.used", "llvm.compiler.used"})
      if (llvm::GlobalVariable* list = module.getNamedGlobal(name)) list->eraseFromParent();
    for (llvm::Function& function : module)
      if (!function.isIntrinsic()) function.setAttributes(function.getAttributes().removeFnAttributes(context_));
  }

  llvm::Function& find_function() const {
    std::vector<llvm::Function*> matches;
    std::vector<std::string> names, symbols;
    for (llvm::Function& function : *module_) {
      if (function.isDeclaration()) continue;
      if (function.getName() == StringRef(kernel_.name)) return function;
      if (names.emplace_back(plain_name(function)) != kernel_.name) continue;
      matches.push_back(&function);
      symbols.push_back(function.getName().str());
    }
    if (names.empty()) fail("its source defines no function");
    if (matches.empty()) fail("its source has no such function; the nearest is '{}'", nearest(kernel_.name, names));
    if (matches.size() > 1) fail("its name is overloaded; use one of {}", fmt::join(symbols, ", "));
    return *matches[0];
  }

  void check_signature(const llvm::Function& function) const {
    if (function.arg_size() != kernel_.parameters.size() || function.isVarArg())
      fail("it has {} parameters, but the call passes {} arrays", function.arg_size(), kernel_.parameters.size());
    if (!function.getReturnType()->isVoidTy())
      fail("it must return nothing, not {}", spelled(*function.getReturnType()));
    for (const llvm::Argument& parameter : function.args()) {
      const TensorType& array = kernel_.parameters[parameter.getArgNo()];
      llvm::Type* type = parameter.getType();
      if (type->isPointerTy() && type->getPointerAddressSpace() <= 1 && !parameter.hasPassPointeeByValueCopyAttr())
        continue;
      const bool is_same_class = is(array.element, kFloat) ? type->isFloatingPointTy() : type->isIntegerTy();
      if (array.size() != 1 || !is_same_class || type->getPrimitiveSizeInBits() != bit_width(array.element))
        fail(
            "its parameter {} is {}, but the call passes {}; it must be a pointer to global memory, or a scalar's type",
            parameter.getArgNo(), parameter.hasByValAttr() ? "a struct" : spelled(*type), array);
    }
  }

  llvm::LLVMContext& context_;
  const UserKernel& kernel_;
  llvm::Module* module_ = nullptr;
  std::string error_;
};

}  // namespace

llvm::Function& load(llvm::LLVMContext& context, const UserKernel& kernel, std::span<const std::string_view> libraries,
                     const kernel::Machine& machine) {
  Loader loader(context, kernel);
  llvm::Function& function = loader.load_kernel();
  for (size_t i = 0; i < libraries.size(); ++i) loader.link(libraries[i], fmt::format("library {}", i), machine);
  loader.link(kIntegerLibrary, "Treadle's library", machine);
  return function;
}

}  // namespace treadle::cuda
