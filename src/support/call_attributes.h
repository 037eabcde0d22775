// The attributes of a custom call, in the kinds that XLA's FFI can pass.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "support/tensor.h"

namespace treadle {

struct CallAttribute;
// Sorted by name.
using CallAttributes = std::vector<CallAttribute>;

struct CallAttribute {
  std::string name;
  // A number or boolean is a tensor of rank 0, and an array one of rank 1.
  std::variant<Tensor, std::string, CallAttributes> value;

  bool operator==(const CallAttribute&) const = default;
};

// Null if there is none of that name and kind.
template <typename Kind>
const Kind* find_attribute(const CallAttributes& attributes, std::string_view name) {
  for (const CallAttribute& attribute : attributes)
    if (attribute.name == name) return std::get_if<Kind>(&attribute.value);
  return nullptr;
}

}  // namespace treadle
