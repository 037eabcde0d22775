#include "import/mlir/user_kernels.h"

#include <mlir/IR/BuiltinAttributes.h>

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

Attribute::Dictionary KernelSources::describe(mlir::Operation& op, const Location& location) {
  if (op.getName().getStringRef() != "enzymexla_tt_ext.call") return {};
  const auto callee = op.getAttrOfType<mlir::SymbolRefAttr>("fn");
  if (!callee) throw InvalidInput(location, "{} names no function", op.getName().getStringRef().str());
  const auto module = triton_modules_.find(std::string_view(callee.getRootReference().getValue()));
  if (module == triton_modules_.end())
    throw InvalidInput(location, "kernel @{}: there is no enzymexla_tt_ext.module @{}", callee.getLeafReference().str(),
                       callee.getRootReference().str());
  std::vector<std::string> path;
  for (const mlir::FlatSymbolRefAttr symbol : callee.getNestedReferences()) path.push_back(symbol.getValue().str());
  return {{"source", module->second}, {"name", Attribute(fmt::to_string(fmt::join(path, "::")))}};
}

}  // namespace treadle
