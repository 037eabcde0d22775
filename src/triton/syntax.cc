#include "triton/syntax.h"

#include <algorithm>
#include <bit>

#include "support/scanner.h"

namespace treadle::triton::syntax {
namespace {

constexpr int64_t kMostElements = 1 << 20, kHighestRank = 20, kMostResults = 1 << 10;  // The first is Triton's own.

Location in_text(int line) { return {std::make_shared<std::string>("Triton IR"), line}; }

std::optional<ElementType> number_type(std::string_view word) {
  if (word.starts_with("si") || word.starts_with("ui")) word.remove_prefix(1);
  if (word == "index") return ElementType::S64;
  const std::optional<ElementType> element = parse_element_type(word);
  const bool is_known = element && info(*element).mlir_name == word && is(*element, kBool | kSigned | kFloat);
  return is_known && (*element == ElementType::Bool || bit_width(*element) >= 8) ? element : std::nullopt;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : scanner_(text, in_text(1)) {}

  File file() {
    File file;
    while (!scanner_.at_end()) {
      if (!scanner_.consume("#")) {
        file.ops.push_back(op());
        continue;
      }
      const std::string_view name = scanner_.word();
      scanner_.expect("=");
      file.aliases[name] = text_value();
    }
    return file;
  }

 private:
  int line() { return scanner_.location().line; }

  std::string_view word(std::string_view what) {
    const std::string_view word = scanner_.word();
    if (word.empty()) scanner_.expected(what);
    return word;
  }

  std::string name(std::string_view what) { return scanner_.at("\"") ? scanner_.quoted() : std::string(word(what)); }

  // A word or string, with the brackets that follow it directly.
  std::string_view text_value() {
    const std::string_view text = scanner_.rest();
    size_t length = 0;
    for (int depth = 0; length < text.size();) {
      const char c = text[length];
      const bool closes = std::string_view(")]}>").find(c) != std::string_view::npos;
      if (c == '\n' || (depth == 0 && (closes || c == ',' || c == ' ' || c == '\r'))) break;
      depth += (std::string_view("([{<").find(c) != std::string_view::npos) - closes;
      length += c == '"' ? quoted_length(text.substr(length)) : 1;
    }
    if (length == 0) scanner_.expected("a value");
    scanner_.expect(text.substr(0, length));
    return text.substr(0, length);
  }

  void dictionary(Op& op) {
    scanner_.list("{", "}", [&] {
      std::string_view& value = op.attributes[name("an attribute")];
      if (scanner_.consume("=")) value = text_value();
      if (scanner_.consume(":")) text_value();
    });
  }

  ElementType element() {
    const std::string_view spelt = word("a type");
    if (const auto known = number_type(spelt)) return *known;
    throw Unsupported(scanner_.location(), "the type {} is not supported", spelt);
  }

  // 64x32x, of a tensor's type.
  Dims dims() {
    Dims dims;
    while (!scanner_.at_end() && std::isdigit(static_cast<unsigned char>(scanner_.rest()[0]))) {
      dims.push_back(scanner_.integer());
      scanner_.expect("x");
      if (!std::has_single_bit<uint64_t>(dims.back()) || dims.back() > kMostElements || product(dims) > kMostElements ||
          std::ssize(dims) > kHighestRank)
        throw InvalidInput(scanner_.location(),
                           "a tensor has the sizes {}; they must be powers of two, with at most {} elements", dims,
                           kMostElements);
    }
    return dims;
  }

  void close_type() {
    if (scanner_.at(", #"))
      throw Unsupported(scanner_.location(), "this is TritonGPU IR, with layouts; give the stage before it, 'ttir'");
    if (scanner_.consume(",")) scanner_.integer();  // An address space.
    scanner_.expect(">");
  }

  // What is between the brackets of a pointer or a descriptor.
  Type pointee(Type::Kind kind) {
    const bool is_tensor = scanner_.consume("tensor<");
    Type type{kind};
    type.dims = dims();
    type.is_unsigned = scanner_.at("ui");
    type.element = element();
    if (is_tensor) close_type();
    close_type();
    if (kind == Type::Kind::Pointer && !type.dims.empty()) type.kind = Type::Kind::BlockPointer;
    return type;
  }

  bool at_type() {
    Scanner ahead = scanner_;
    return ahead.at("tensor<") || ahead.at("!") || ahead.at("<") || number_type(ahead.word());
  }

  Type type() {
    if (scanner_.consume("!tt.tensordesc<")) return pointee(Type::Kind::Descriptor);
    if (scanner_.consume("!tt.ptr<") || scanner_.consume("<")) return pointee(Type::Kind::Pointer);
    if (!scanner_.consume("tensor<")) return {.element = element()};
    Type type{.dims = dims()};
    if (scanner_.consume("!tt.ptr<")) type.kind = Type::Kind::Pointer;
    type.element = element();
    if (type.kind == Type::Kind::Pointer) close_type();
    close_type();
    return type;
  }

  std::string value_name() {
    scanner_.expect("%");
    std::string name(word("a value's name"));
    return scanner_.consume("#") ? fmt::format("{}#{}", name, scanner_.integer()) : name;
  }

  // %a, %b:2 =
  void results(Op& op) {
    do {
      const std::string name = value_name();
      if (!scanner_.consume(":")) {
        op.results.push_back(name);
        continue;
      }
      const int64_t count = scanner_.integer();
      if (count > kMostResults) throw InvalidInput(scanner_.location(), "%{} stands for {} results", name, count);
      for (int64_t i = 0; i < count; ++i) op.results.push_back(fmt::format("{}#{}", name, i));
    } while (scanner_.consume(","));
    scanner_.expect("=");
  }

  // ^name(%a: type, ...):
  Block label() {
    Block block{.label = word("a label")};
    if (scanner_.at("("))
      scanner_.list("(", ")", [&] {
        block.arguments.push_back(value_name());
        scanner_.expect(":");
        type();
        if (scanner_.at("loc(")) text_value();
      });
    scanner_.expect(":");
    return block;
  }

  // Returns the line on which it ends.
  int region(Op& op) {
    if (++depth_ > kDeepestNesting)
      throw ResourceExhausted(scanner_.location(), "regions are nested more than {} deep", kDeepestNesting);
    scanner_.expect("{");
    std::vector<Block> blocks(scanner_.at("^") ? 0 : 1);
    while (!scanner_.at("}")) {
      if (scanner_.consume("^"))
        blocks.push_back(label());
      else
        blocks.back().ops.push_back(this->op());
    }
    op.regions.push_back(std::move(blocks));
    --depth_;
    const int last = line();
    scanner_.expect("}");
    return last;
  }

  bool at_region(const Op& op) {
    Scanner ahead = scanner_;
    if (!ahead.consume("{")) return false;
    if (!op.words.empty() && op.words.back() == "attributes" && op.attributes.empty() &&
        ahead.location().line == line())
      return false;
    return ahead.location().line > line() || ahead.at("^") || ahead.at("%") || op.name.ends_with("module");
  }

  // `into` is where types go.
  void part(Op& op, std::vector<Type>*& into) {
    if (scanner_.at("%")) {
      std::string name = value_name();
      const bool is_bound = op.name == "tt.func" || scanner_.consume("=");
      (is_bound ? op.bound : op.operands).push_back(std::move(name));
      if (op.words.empty()) op.operands_before_words = op.operands.size();
    } else if (scanner_.at("{") || scanner_.at("<{")) {
      const bool is_properties = scanner_.consume("<");
      dictionary(op);
      if (is_properties) scanner_.expect(">");
    } else if (scanner_.at("loc(")) {
      op.loc = text_value();
    } else if (scanner_.consume("@")) {
      op.symbol = name("a symbol");
    } else if (scanner_.consume("^")) {
      op.successors.push_back({word("a label"), op.operands.size()});
    } else if (scanner_.consume(":")) {
      into = &op.types;
    } else if (scanner_.consume("->") || (!op.types.empty() && scanner_.consume("to "))) {
      into = &op.result_types;
    } else if (into && at_type()) {
      into->push_back(type());
    } else if (scanner_.at("dense<")) {
      op.words.emplace_back(text_value());
    } else if (std::ranges::none_of(std::array{",", "(", ")", "[", "]", "*"},
                                    [&](const char* mark) { return scanner_.consume(mark); })) {
      std::string word = name("a part of " + op.name);
      if (scanner_.consume("="))
        op.attributes[word] = text_value();
      else
        op.words.push_back(std::move(word));
    }
  }

  Op op() {
    Op op{.line = line()};
    if (scanner_.at("%")) results(op);
    int last_line = line();
    op.name = name("an op");
    std::vector<Type>* into = nullptr;
    while (!scanner_.at_end() && !scanner_.at("}") && line() == last_line) {
      if (at_region(op))
        last_line = region(op);
      else
        part(op, into);
    }
    return op;
  }

  Scanner scanner_;
  int depth_ = 0;
};

}  // namespace

std::string to_string(const Type& type) {
  std::string sizes;
  for (const int64_t dim : type.dims) sizes += fmt::format("{}x", dim);
  std::string text(info(type.element).mlir_name);
  if (type.kind == Type::Kind::Pointer) text = fmt::format("!tt.ptr<{}>", text);
  if (!sizes.empty()) text = fmt::format("tensor<{}{}>", sizes, text);
  if (type.kind == Type::Kind::BlockPointer) return fmt::format("!tt.ptr<{}>", text);
  return type.kind == Type::Kind::Descriptor ? fmt::format("!tt.tensordesc<{}>", text) : text;
}

// A location may be an alias, a name around another, or a call site. The first that it mentions is the innermost.
Location File::location_of(const Op& op) const {
  std::string_view text = op.loc;
  for (int step = 0; step < kDeepestNesting; ++step) {
    text.remove_prefix(std::min(text.find_first_of("#\""), text.size()));
    Scanner scanner(text, {});
    if (scanner.consume("#")) {
      const auto alias = aliases.find(scanner.word());
      text = alias == aliases.end() ? "" : alias->second;
    } else if (!text.empty()) {
      std::string file = scanner.quoted();
      if (scanner.consume(":"))
        return {std::make_shared<std::string>(std::move(file)), static_cast<int>(scanner.integer())};
      text = scanner.rest();
    }
    if (text.empty()) break;
  }
  return in_text(op.line);
}

File parse(std::string_view text) { return Parser(text).file(); }

}  // namespace treadle::triton::syntax
