#pragma once

#include <string>
#include <string_view>

#include "support/error.h"
#include "support/function_ref.h"
#include "support/tensor_type.h"

namespace treadle {

// Reads tokens from text, for the grammars that MLIR does not parse. Spaces and comments between tokens are skipped.
class Scanner {
 public:
  // `start` is the place of the first character.
  Scanner(std::string_view text, Location start) : rest_(text), location_(std::move(start)) {}

  // Of the next token.
  const Location& location();
  std::string_view rest();
  bool at_end() { return rest().empty(); }
  bool at(std::string_view token) { return rest().starts_with(token); }

  bool consume(std::string_view token);
  void expect(std::string_view token);
  // Letters, digits and "_.-+$"; empty if there are none.
  std::string_view word();
  int64_t integer();
  // In double quotes, with C's escapes.
  std::string quoted();
  // The text up to the next comma, space or closing bracket that is outside all brackets and quotes.
  std::string_view balanced();
  void skip_line();

  // Calls `item` for each of the comma-separated items between two tokens.
  void list(std::string_view open, std::string_view close, FunctionRef<void()> item);
  Dims integers(std::string_view open, std::string_view close);

  // Throws InvalidInput, quoting the text that is there instead.
  [[noreturn]] void expected(std::string_view what);

 private:
  std::string_view take(size_t count);

  std::string_view rest_;
  Location location_;
};

// The length of the string in double quotes that starts `text`, or of its line if the string does not end there.
size_t quoted_length(std::string_view text);

}  // namespace treadle
