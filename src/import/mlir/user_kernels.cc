#include "import/mlir/user_kernels.h"

#include <llvm/ADT/SetVector.h>
#include <mlir/IR/BuiltinAttributes.h>

#include "import/mlir/llvm_export.h"
#include "import/mlir/translate.h"
#include "support/scanner.h"

namespace treadle {
namespace {

using source::Attribute;

// The length of the braces that start `text`, with what they hold.
size_t braced_length(std::string_view text) {
  size_t length = 0;
  for (int depth = 0; length < text.size();) {
    const std::string_view rest = text.substr(length);
    if (rest.starts_with("//"))
      length += std::min(rest.find('\n'), rest.size());
    else
      length += rest[0] == '"' ? quoted_length(rest) : 1;
    depth += rest[0] == '{' ? 1 : 0;
    if (rest[0] == '}' && --depth == 0) break;
  }
  return length;
}

bool calls_llvm_code(mlir::Operation& op) {
  const llvm::StringRef name = op.getName().getStringRef();
  return name == "enzymexla.kernel_call" || name == "enzymexla.jit_call";
}

mlir::SymbolRefAttr callee_of(mlir::Operation& op, const Location& location) {
  const auto callee = op.getAttrOfType<mlir::SymbolRefAttr>("fn");
  if (!callee) throw InvalidInput(location, "{} names no function", op.getName().getStringRef().str());
  return callee;
}

// The function, and then the functions and globals that it refers to, directly or not.
llvm::SetVector<mlir::Operation*> with_dependencies(mlir::Operation* function,
                                                    const llvm::StringMap<mlir::Operation*>& symbols) {
  llvm::SetVector<mlir::Operation*> needed;
  needed.insert(function);
  for (size_t i = 0; i < needed.size(); ++i) {
    needed[i]->walk([&](mlir::Operation* op) {
      op->getAttrDictionary().walk([&](mlir::SymbolRefAttr reference) {
        if (mlir::Operation* symbol = symbols.lookup(reference.getRootReference())) needed.insert(symbol);
      });
    });
  }
  return needed;
}

}  // namespace

KernelSources::KernelSources(std::string& text) {
  constexpr std::string_view kOp = "enzymexla_tt_ext.module @";
  for (size_t start = text.find(kOp); start != std::string::npos; start = text.find(kOp, start + 1)) {
    Scanner scanner(std::string_view(text).substr(start + kOp.size()), {});
    const std::string name(scanner.word());
    const auto take_braces = [&] {
      const std::string_view rest = scanner.rest(), braced = rest.substr(0, braced_length(rest));
      scanner = Scanner(rest.substr(braced.size()), {});
      return braced;
    };
    if (scanner.consume("attributes")) take_braces();
    if (!scanner.at("{")) continue;
    triton_modules_[name] = Attribute("module " + std::string(take_braces()));
    if (scanner.at("loc(")) scanner.balanced();
    const auto end = text.end() - std::ssize(scanner.rest());
    std::replace_if(text.begin() + static_cast<int64_t>(start), end, [](char c) { return c != '\n'; }, ' ');
  }
}

void KernelSources::collect(mlir::Block& module) {
  std::vector<mlir::Operation*> calls;
  module.walk([&](mlir::Operation* op) {
    if (calls_llvm_code(*op)) calls.push_back(op);
  });
  if (calls.empty()) return;
  llvm::StringMap<mlir::Operation*> symbols;
  for (mlir::Operation& op : module)
    if (const auto name = op.getAttrOfType<mlir::StringAttr>("sym_name")) symbols[name] = &op;

  for (mlir::Operation* call : calls) {
    const Location location = innermost_location(call->getLoc());
    const std::string name = callee_of(*call, location).getRootReference().str();
    if (bitcode_.contains(name)) continue;
    if (!symbols.contains(name)) throw InvalidInput(location, "kernel @{}: the module has no such function", name);
    const llvm::SetVector<mlir::Operation*> needed = with_dependencies(symbols[name], symbols);
    taken_.insert_range(needed);
    bitcode_[name] = Attribute(export_to_llvm(needed.getArrayRef(), name, location));
  }
}

Attribute::Dictionary KernelSources::code_of(mlir::Operation& op, const Location& location) {
  if (calls_llvm_code(op)) {
    const std::string name = callee_of(op, location).getRootReference().str();
    return {{"source", bitcode_[name]}, {"name", Attribute(name)}};
  }
  if (op.getName().getStringRef() != "enzymexla_tt_ext.call") return {};
  const mlir::SymbolRefAttr callee = callee_of(op, location);
  const auto module = triton_modules_.find(std::string_view(callee.getRootReference().getValue()));
  if (module == triton_modules_.end())
    throw InvalidInput(location, "kernel @{}: there is no enzymexla_tt_ext.module @{}", callee.getLeafReference().str(),
                       callee.getRootReference().str());
  std::vector<std::string> path;
  for (const mlir::FlatSymbolRefAttr symbol : callee.getNestedReferences()) path.push_back(symbol.getValue().str());
  return {{"source", module->second}, {"name", Attribute(fmt::to_string(fmt::join(path, "::")))}};
}

}  // namespace treadle
