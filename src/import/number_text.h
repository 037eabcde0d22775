#pragma once

#include <charconv>
#include <optional>
#include <string_view>

#include "support/error.h"
#include "support/tensor.h"

namespace treadle {

// Nothing unless all of `text` is such a number.
template <typename Number>
std::optional<Number> to_number(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

// Reads the elements of an array, as HLO and the command line write them: numbers among commas, spaces and brackets of
// any kind. A complex element is two numbers, and one element stands for all.
Tensor parse_elements(const TensorType& type, std::string_view text, const Location& location);

// The same, but one element that stands for all is given as a scalar, so that a short text cannot fill the memory.
Tensor parse_elements_or_splat(const TensorType& type, std::string_view text, const Location& location);

}  // namespace treadle
