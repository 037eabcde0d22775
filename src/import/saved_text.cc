#include "import/saved_text.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/ConvertUTF.h>

#include <algorithm>

#include "import/limits.h"
#include "support/scanner.h"

namespace treadle {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return text.starts_with(prefix); });
}

std::string_view trimmed(std::string_view text) { return llvm::StringRef(text).trim(); }

// Whether a line starts a module, a function, another symbol, an alias or the resources.
bool starts_top_level_op(std::string_view line) {
  if (starts_with_any(line, {"{-#", "\"builtin.", "\"func.", "\"sdy.", "\"llvm.", "\"vhlo.", "llvm.", "func.func"}))
    return true;
  Scanner scanner(line, {});
  if (scanner.consume("#") || scanner.consume("!")) return !scanner.word().empty() && scanner.at("=");
  const std::string_view name = scanner.word();
  if (name == "module" || name == "builtin.module") return starts_with_any(scanner.rest(), {"@", "{", "attributes"});
  return name.find('.') != kNowhere && starts_with_any(scanner.rest(), {"@", "public @", "private @"});
}

// Where a top-level op starts in a line, which may be after a logger's prefix.
size_t find_top_level_op(std::string_view line) {
  if (starts_top_level_op(trimmed(line))) return 0;
  if (trimmed(line).starts_with("//") || !trimmed(line).ends_with('{')) return kNowhere;
  return std::min(line.find("module @"), line.find("module {"));
}

bool continues_signature(std::string_view line) { return starts_with_any(line, {"->", "{", "(", ":", "attributes {"}); }

int depth_after(std::string_view line, int depth, const Location& location) {
  for (size_t i = 0; i < line.size(); ++i) {
    switch (line[i]) {
      case '"': i += quoted_length(line.substr(i)) - 1; break;
      case '-': i += line.substr(i).starts_with("->") ? 1 : 0; break;
      case '/':
        if (line.substr(i).starts_with("//")) return depth;
        break;
      case '(':
      case '[':
      case '{':
      case '<':
        if (++depth > limits::kNesting)
          throw ResourceExhausted(location, "brackets are nested more than {} deep", limits::kNesting);
        break;
      case '>': depth -= line.substr(i).starts_with(">=") ? 0 : 1; break;
      case ')':
      case ']':
      case '}': --depth; break;
      default: break;
    }
  }
  return std::max(depth, 0);
}

// The number of elements, if `text` starts with the end of a dense constant and a boolean type; otherwise 0.
int64_t boolean_count(llvm::StringRef text) {
  for (const llvm::StringRef token : {"\"", ">", ":", "tensor<"})
    if (text = text.ltrim(); !text.consume_front(token)) return 0;
  int64_t count = 1;
  for (int64_t dim = 0; !text.consumeInteger(10, dim) && text.consume_front("x");)
    if (__builtin_mul_overflow(count, dim, &count)) return 0;
  return text.starts_with("i1>") ? count : 0;
}

}  // namespace

std::string decode_text(std::string_view bytes) {
  constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";
  const llvm::ArrayRef<char> array(bytes.data(), bytes.size());
  if (!llvm::hasUTF16ByteOrderMark(array)) return std::string(bytes.substr(bytes.starts_with(kUtf8Mark) ? 3 : 0));
  std::string text;
  if (!llvm::convertUTF16ToUTF8String(array, text)) throw InvalidInput("the text starts as UTF-16, but is not");
  return text;
}

bool is_hlo_text(std::string_view text) {
  for (llvm::StringRef line : llvm::split(text, '\n')) {
    if (line = line.trim(); line.starts_with("//")) continue;
    if (find_top_level_op(line) != kNowhere) return false;
    if (line.contains("HloModule ") || line.starts_with("ENTRY ")) return true;
  }
  return false;
}

void isolate_mlir(std::string& text, Location file) {
  int depth = 0;
  bool after_op = false;
  for (size_t start = 0; start < text.size(); ++file.line) {
    const size_t length = std::min(text.find('\n', start), text.size()) - start;
    const std::string_view line(&text[start], length);
    if (depth == 0 && !(after_op && continues_signature(trimmed(line)))) {
      const size_t op = find_top_level_op(line);
      std::fill_n(&text[start], std::min(op, length), ' ');
      after_op = op != kNowhere;
    }
    depth = depth_after(line, depth, file);
    if (trimmed(line).ends_with('}')) after_op = false;
    start += length + 1;
  }
}

void check_nesting(std::string_view text) {
  int depth = 0;
  for (const llvm::StringRef line : llvm::split(text, '\n')) depth = depth_after(line, depth, {});
}

void pack_boolean_constants(std::string& text) {
  constexpr std::string_view kOpening = "dense<\"0x";
  for (size_t start = text.find(kOpening); start != kNowhere; start = text.find(kOpening, start)) {
    start += kOpening.size();
    const size_t end = std::min(text.find('"', start), text.size());
    const int64_t count = boolean_count(llvm::StringRef(text).substr(end));
    std::string bytes;
    if (count < 2 || (end - start) / 2 != count || !llvm::tryGetFromHex({&text[start], end - start}, bytes)) continue;
    std::vector<uint8_t> bits(ceil_div(count, 8));
    for (int64_t i = 0; i < count; ++i) bits[i / 8] |= (bytes[i] & 1) << (i % 8);
    std::string packed = llvm::toHex(bits) + '"';
    packed.resize(end + 1 - start, ' ');
    std::ranges::copy(packed, &text[start]);
  }
}

}  // namespace treadle
