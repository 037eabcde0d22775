// The container of MLIR's bytecode (mlir/docs/BytecodeFormat.md): its numbers, sections and tables.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "support/error.h"

namespace treadle::bytecode {

inline constexpr std::string_view kMagic = "ML\xEFR";

// The first version of the container to have each feature.
enum Version : uint8_t {
  kDialectVersions = 1,
  kRegionSections = 2,
  kUseListOrders = 3,
  kOptionalLocations = 4,
  kProperties = 5,
  kNewest = 6,
};

struct Damaged : InvalidInput {
  using InvalidInput::InvalidInput;
};

// Reads from the front of some bytes. Throws Damaged rather than pass their end.
class Cursor {
 public:
  struct Flagged {
    uint64_t number;
    bool flag;
  };

  explicit Cursor(std::string_view bytes = {}) : rest_(bytes) {}

  bool at_end() const { return rest_.empty(); }
  std::string_view rest() const { return rest_; }
  std::string_view take(uint64_t size);
  uint8_t byte() { return take(1)[0]; }
  uint64_t number();
  int64_t signed_number();
  Flagged flagged();
  // A number of things that follow, each at least a byte long; so it is safe to allocate that many.
  size_t count();
  std::string_view blob() { return take(number()); }

 private:
  std::string_view rest_;
};

template <typename Table>
auto& entry_of(Table& table, uint64_t index) {
  if (index >= table.size()) throw Damaged("it refers to entry {} of a table of {}", index, table.size());
  return table[index];
}

struct Container {
  // An attribute or a type, not yet decoded.
  struct Entry {
    std::string_view dialect, bytes;
    bool is_text;  // In MLIR's syntax, for want of an encoding.
  };

  explicit Container(std::string_view file);
  // The contents of the section that `from` starts with.
  Cursor section(Cursor& from) const;

  uint64_t version = 0;
  std::string_view producer;
  std::vector<std::string_view> strings, properties;
  std::vector<std::string> op_names;
  std::vector<Entry> attributes, types;
  Cursor ops;

 private:
  void read_strings(Cursor cursor);
  void read_dialects(Cursor cursor);
  void read_entries(Cursor sizes, Cursor data);

  const char* start_;
  std::vector<std::string_view> dialects_;
};

}  // namespace treadle::bytecode
