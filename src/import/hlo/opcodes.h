// How HLO's instructions and attributes map to StableHLO's.
#pragma once

#include <string>
#include <string_view>

#include "import/source.h"

namespace treadle::hlo {

class Opcode {
 public:
  explicit Opcode(std::string_view opcode);

  const std::string& op_name() const { return op_name_; }
  // The attributes that name the computations which become the op's regions, in order.
  std::vector<std::string_view> region_keys() const;
  // Adds what the attribute `key=text` means to the op, if anything.
  void add_attribute(std::string_view key, std::string_view text, const Location& location,
                     source::Attribute::Dictionary& attributes) const;

 private:
  std::string op_name_;
  std::string_view attributes_, regions_;
};

// The name in "name" or "%name", or each of those in "{%a, %b}".
std::vector<std::string_view> parse_names(std::string_view text, const Location& location);

}  // namespace treadle::hlo
