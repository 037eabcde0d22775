// Arrays on the command line, in IREE's notation: "2x3xf32=1,2,3,4,5,6".
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/tensor.h"

namespace treadle::cli {

struct Input {
  TensorType type;
  std::optional<Tensor> values;  // None if only the type was given.
};

// The program's `declared` types serve where an input does not say its own. A file may give several inputs.
std::vector<Input> parse_inputs(const std::vector<std::string>& texts, std::span<const TensorType> declared,
                                std::string_view flag = "--input");
// Shows at most `limit` elements.
std::string format_value(const Tensor& tensor, int64_t limit);

// A value for each argument. Unless `fills_at_random`, each needs an input, and one that is only a type gives zeros.
std::vector<Tensor> complete_arguments(std::vector<Input> inputs, std::span<const TensorType> declared,
                                       bool fills_at_random);

}  // namespace treadle::cli
