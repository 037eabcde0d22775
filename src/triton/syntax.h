// Triton IR as it is written. Its ops have no common grammar, but each fills one line apart from its regions, and its
// parts can be told apart by how they look. So one parser sorts the parts of any op, and reader.cc says what they mean.
#pragma once

#include <map>
#include <optional>

#include "support/error.h"
#include "support/tensor_type.h"

namespace treadle::triton::syntax {

// Integers have no sign in Triton IR, and count as signed here.
struct Type {
  enum class Kind : uint8_t { Number, Pointer, BlockPointer, Descriptor };

  Kind kind = Kind::Number;
  ElementType element = ElementType::S32;  // Of the numbers, or of what is pointed at.
  Dims dims;                               // Of the tensor, or of the block that is pointed at.
  bool is_unsigned = false;                // Only a descriptor says so.

  bool operator==(const Type& other) const {
    return kind == other.kind && element == other.element && dims == other.dims;
  }
};

std::string to_string(const Type& type);

struct Block;

struct Op {
  struct Successor {
    std::string_view label;
    size_t first_operand;
  };

  std::string name, symbol;
  std::vector<std::string> results, operands;
  std::vector<std::string> bound;  // The names that it gives to its region's arguments.
  std::vector<std::string> words;  // Keywords, strings and literals.
  size_t operands_before_words = 0;
  std::map<std::string, std::string_view, std::less<>> attributes;
  std::vector<Type> types, result_types;  // Before and after "->" or "to".
  std::vector<Successor> successors;
  std::vector<std::vector<Block>> regions;
  int line = 0;
  std::string_view loc;
};

struct Block {
  std::string_view label;
  std::vector<std::string> arguments;
  std::vector<Op> ops;
};

// Refers to the text that it was parsed from.
struct File {
  std::vector<Op> ops;
  std::map<std::string_view, std::string_view> aliases;  // Of locations.

  // The line of the kernel's Python source if the text gives it, and else that of the text.
  Location location_of(const Op& op) const;
};

inline constexpr int kDeepestNesting = 100;

File parse(std::string_view text);

}  // namespace treadle::triton::syntax
