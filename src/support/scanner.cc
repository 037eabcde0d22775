#include "support/scanner.h"

#include <algorithm>
#include <cctype>
#include <charconv>

namespace treadle {
namespace {

bool is_one_of(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }

// Removes what follows a backslash from the front of `text`, and returns the character that it stands for.
char take_escape(std::string_view& text) {
  const size_t prefix = text.starts_with('x') ? 1 : 0;
  const std::string_view digits = text.substr(prefix, 3 - prefix);
  unsigned code = 0;
  const char* end = std::from_chars(digits.begin(), digits.end(), code, prefix ? 16 : 8).ptr;
  if (end != digits.begin()) {
    text.remove_prefix(end - text.begin());
    return static_cast<char>(code);
  }
  const char letter = text.front();
  text.remove_prefix(1);
  const size_t known = std::string_view("ntr").find(letter);
  return known == std::string_view::npos ? letter : "\n\t\r"[known];
}

}  // namespace

size_t quoted_length(std::string_view text) {
  size_t length = 1;
  while (length < text.size() && text[length] != '"' && text[length] != '\n') length += text[length] == '\\' ? 2 : 1;
  return length < text.size() && text[length] == '"' ? length + 1 : std::min(length, text.size());
}

std::string_view Scanner::take(size_t count) {
  const std::string_view taken = rest_.substr(0, count);
  rest_.remove_prefix(taken.size());
  location_.line += static_cast<int>(std::ranges::count(taken, '\n'));
  return taken;
}

std::string_view Scanner::rest() {
  while (true) {
    take(rest_.find_first_not_of(" \t\r\n"));
    if (rest_.starts_with("//"))
      take(rest_.find('\n'));
    else if (rest_.starts_with("/*"))
      take(std::min(rest_.find("*/", 2), rest_.size()) + 2);
    else
      return rest_;
  }
}

const Location& Scanner::location() {
  rest();
  return location_;
}

bool Scanner::consume(std::string_view token) { return at(token) && !take(token.size()).empty(); }

void Scanner::expect(std::string_view token) {
  if (!consume(token)) expected(fmt::format("'{}'", token));
}

std::string_view Scanner::word() {
  const std::string_view text = rest();
  const auto is_part = [](char c) { return std::isalnum(static_cast<unsigned char>(c)) || is_one_of(c, "_.-+$"); };
  return take(std::ranges::find_if_not(text, is_part) - text.begin());
}

int64_t Scanner::integer() {
  const std::string_view text = rest();
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc()) expected("an integer of at most 64 bits");
  take(end - text.begin());
  return value;
}

std::string Scanner::quoted() {
  const size_t length = quoted_length(rest());
  if (!at("\"") || length < 2 || rest_[length - 1] != '"') expected("a string in double quotes");
  std::string value;
  for (std::string_view text = take(length).substr(1, length - 2); !text.empty();) {
    const char c = text.front();
    text.remove_prefix(1);
    value += c == '\\' && !text.empty() ? take_escape(text) : c;
  }
  return value;
}

std::string_view Scanner::balanced() {
  const std::string_view text = rest();
  size_t length = 0;
  for (int depth = 0; length < text.size();) {
    const char c = text[length];
    if (depth == 0 && is_one_of(c, ", \t\r\n)]}")) break;
    if (is_one_of(c, "([{")) ++depth;
    if (is_one_of(c, ")]}")) --depth;
    length += c == '"' ? quoted_length(text.substr(length)) : 1;
  }
  return take(length);
}

void Scanner::skip_line() { take(rest().find('\n')); }

void Scanner::list(std::string_view open, std::string_view close, FunctionRef<void()> item) {
  expect(open);
  while (!consume(close)) {
    item();
    if (!consume(",") && !at(close)) expected(fmt::format("',' or '{}'", close));
  }
}

Dims Scanner::integers(std::string_view open, std::string_view close) {
  Dims values;
  list(open, close, [&] { values.push_back(integer()); });
  return values;
}

void Scanner::expected(std::string_view what) {
  constexpr size_t kCharactersShown = 40;
  const std::string_view found = rest().substr(0, kCharactersShown);
  if (found.empty()) throw InvalidInput(location_, "expected {}, but the text ends", what);
  throw InvalidInput(location_, "expected {}, but found {:?}", what, found.substr(0, found.find_first_of("\r\n")));
}

}  // namespace treadle
