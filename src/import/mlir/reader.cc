#include "import/mlir/reader.h"

#include <llvm/Support/SourceMgr.h>
#include <mlir/AsmParser/AsmParser.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/DialectImplementation.h>

#include <mutex>
#include <utility>

#include "import/mlir/dialects.h"
#include "import/mlir/translate.h"
#include "import/saved_text.h"
#include "support/fatal_errors.h"
#include "support/fork.h"
#include "support/function_ref.h"

namespace treadle {
namespace {

// Accepts any op and type, and keeps attributes as their text.
class OpenDialect : public mlir::Dialect {
 public:
  OpenDialect(llvm::StringRef name, mlir::MLIRContext* context, mlir::TypeID id) : Dialect(name, context, id) {
    allowUnknownOperations();
    allowUnknownTypes();
  }

  std::optional<ParseOpHook> getParseOperationHook(llvm::StringRef /*name*/) const override { return parse_pretty_op; }

  mlir::Attribute parseAttribute(mlir::DialectAsmParser& parser, mlir::Type /*type*/) const override {
    mlir::Builder& builder = parser.getBuilder();
    return mlir::OpaqueAttr::get(builder.getStringAttr(getNamespace()), parser.getFullSymbolSpec(),
                                 builder.getNoneType());
  }
};

class Context {
 public:
  Context() {
    static std::once_flag handled;
    std::call_once(handled, llvm::install_fatal_error_handler, on_fatal_error, nullptr);
    mlir_.disableMultithreading();  // Without this, types and attributes still go through locks and per-thread caches.
    mlir::DialectRegistry registry;
    add_upstream_dialects(registry);
    mlir_.appendDialectRegistry(registry);
    mlir_.allowUnregisteredDialects();
    for (const llvm::StringRef name : {"stablehlo", "mhlo", "chlo", "check", "sdy", "enzymexla", "enzymexla_tt_ext"})
      load(name);
    mlir_.getDiagEngine().registerHandler([this](mlir::Diagnostic& diagnostic) {
      if (first_error_ || diagnostic.getSeverity() != mlir::DiagnosticSeverity::Error) return;
      first_error_.emplace(diagnostic.getLocation(), diagnostic.str());
    });
  }

  // Making a context takes longer than reading a small program, so one is kept for the next read. It never frees what
  // it has seen, so it is dropped once that adds up, and when `read` throws.
  static void use(size_t input_bytes, FunctionRef<void(Context&)> read) {
    constexpr size_t kBytesPerContext = 1 << 20;
    std::unique_ptr<Context> context = exchange_spare(nullptr);
    if (!context) context = std::make_unique<Context>();
    context->first_error_.reset();
    survive_fatal_errors([&] { read(*context); }, [&] { std::ignore = context.release(); });
    context->bytes_seen_ += input_bytes;
    if (context->bytes_seen_ < kBytesPerContext) exchange_spare(std::move(context));
  }

  mlir::MLIRContext* get() { return &mlir_; }
  mlir::ParserConfig config() { return {&mlir_, /*verifyAfterParse=*/false}; }
  Location error_location() const { return first_error_ ? innermost_location(first_error_->first) : Location(); }
  std::string error_message() const { return first_error_ ? first_error_->second : "malformed data"; }

 private:
  static std::unique_ptr<Context> exchange_spare(std::unique_ptr<Context> context) {
    static ForkSafeMutex mutex;
    static Context* spare = nullptr;
    const std::scoped_lock lock(mutex);
    return std::unique_ptr<Context>(std::exchange(spare, context.release()));
  }

  void load(llvm::StringRef name) {
    const mlir::TypeID id = ids_.allocate();
    mlir_.getOrLoadDialect(name, id, [&] { return std::make_unique<OpenDialect>(name, &mlir_, id); });
  }

  mlir::TypeIDAllocator ids_;
  mlir::MLIRContext mlir_{mlir::MLIRContext::Threading::DISABLED};
  std::optional<std::pair<mlir::Location, std::string>> first_error_;
  size_t bytes_seen_ = 0;
};

}  // namespace

source::Program read_mlir_text(std::string text, const std::string& file_name) {
  isolate_mlir(text, {std::make_shared<std::string>(file_name), 1});
  KernelSources kernels(text);
  pack_boolean_constants(text);
  source::Program program;
  Context::use(text.size(), [&](Context& context) {
    llvm::SourceMgr sources;
    sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(text, file_name), {});
    mlir::Block top;
    if (mlir::failed(mlir::parseAsmSourceFile(sources, &top, context.config())))
      throw InvalidInput(context.error_location(), "{}", context.error_message());
    program = translate_program(top, kernels);
  });
  return program;
}

source::Attribute read_mlir_attribute(std::string_view text) {
  source::Attribute attribute;
  check_nesting(text);
  Context::use(text.size(),
               [&](Context& context) { attribute = translate_attribute(mlir::parseAttribute(text, context.get())); });
  return attribute;
}

}  // namespace treadle
