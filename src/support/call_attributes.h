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

}  // namespace treadle
