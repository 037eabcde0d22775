#include "import/number_text.h"

#include "support/scanner.h"

namespace treadle {
namespace {

void set_element(Tensor& tensor, int64_t position, std::string_view text, const Location& location) {
  const ElementType element = tensor.type().element;
  if (const std::optional<double> real = to_number<double>(text); real && is(element, kInexact))
    return tensor.set_number(position, *real);
  if (element == ElementType::Bool && (text == "true" || text == "false"))
    return tensor.set_bits(position, text == "true");
  const std::optional<uint64_t> bits =
      is(element, kSigned) ? std::optional<uint64_t>(to_number<int64_t>(text)) : to_number<uint64_t>(text);
  if (bits) tensor.set_bits(position, *bits);
  if (!bits || static_cast<uint64_t>(tensor.integer(position)) != *bits)
    throw InvalidInput(location, "'{}' is not a value of type {}", text, element);
}

std::vector<std::string_view> split_numbers(Scanner scanner) {
  constexpr std::string_view kPunctuation = ",()[]{}";
  std::vector<std::string_view> words;
  while (!scanner.at_end()) {
    if (const std::string_view next = scanner.rest().substr(0, 1); kPunctuation.find(next) != std::string_view::npos) {
      scanner.expect(next);
      continue;
    }
    if (words.emplace_back(scanner.word()).empty()) scanner.expected("a number");
    if (words.back().ends_with("nan") && scanner.at("(0x")) scanner.balanced();  // The payload.
  }
  return words;
}

}  // namespace

Tensor parse_elements(const TensorType& type, std::string_view text, const Location& location) {
  const std::vector<std::string_view> words = split_numbers({text, location});
  const int64_t parts = is(type.element, kComplex) ? 2 : 1;
  const int64_t count = product(std::array{type.size(), parts});
  if (std::ssize(words) != count && std::ssize(words) != parts)
    throw InvalidInput(location, "{} needs {} numbers, but got {}", type, count, words.size());
  Tensor tensor(type);
  for (int64_t i = 0; i < count; ++i) set_element(tensor, i, words[i % words.size()], location);
  return tensor;
}

Tensor parse_elements_or_splat(const TensorType& type, std::string_view text, const Location& location) {
  // One byte could also be up to eight packed booleans.
  const bool is_splat =
      type.size() > 8 && split_numbers({text, location}).size() == (is(type.element, kComplex) ? 2 : 1);
  return parse_elements(is_splat ? TensorType{type.element, {}} : type, text, location);
}

}  // namespace treadle
