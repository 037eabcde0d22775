#include "triton/site.h"

#include <algorithm>

#include "support/scanner.h"

namespace treadle::triton {

const Item& Site::operand(size_t position, syntax::Type::Kind kind) const {
  builder.require(position < operands.size(), "{} needs more than {} operands", op.name, operands.size());
  const Item& item = operands[position];
  builder.require(item.type.kind == kind, "{} cannot take {} as operand {}", op.name, to_string(item.type), position);
  return item;
}

Ids Site::numbers() const {
  Ids all{number(0)};
  while (all.size() < operands.size()) all.push_back(number(all.size()));
  return all;
}

Id Site::tensor(size_t position) const {
  const bool is_pointer = position < operands.size() && operands[position].type.kind == syntax::Type::Kind::Pointer;
  return is_pointer ? operands[position].parts[0] : number(position);
}

const syntax::Type& Site::declared() const {
  const std::vector<syntax::Type>& types = op.result_types.empty() ? op.types : op.result_types;
  require(!types.empty(), "states no type");
  return types.back();
}

std::string_view Site::attribute(std::string_view name) const {
  const auto found = op.attributes.find(name);
  if (found == op.attributes.end()) return {};
  const std::string_view text = found->second;
  return text.size() >= 2 && text.starts_with('"') ? text.substr(1, text.size() - 2) : text;
}

int64_t Site::integer(std::string_view name) const {
  builder.require(!attribute(name).empty(), "{} needs the attribute {}", op.name, name);
  return Scanner(attribute(name), builder.location).integer();
}

Dims Site::integers(std::string_view name) const {
  Scanner scanner(attribute(name), builder.location);
  if (!scanner.consume("array<")) return {};
  scanner.word();
  return scanner.at(">") ? Dims() : scanner.integers(":", ">");
}

size_t Site::choice(size_t word, std::initializer_list<std::string_view> names) const {
  const auto* found = word < op.words.size() ? std::ranges::find(names, op.words[word]) : names.end();
  if (found == names.end()) require(false, fmt::format("needs one of {}", fmt::join(names, ", ")));
  return found - names.begin();
}

Id as_unsigned(Builder& builder, Id value) {
  const ElementType element = builder.element(value);
  return element == ElementType::Bool ? value : builder.bitcast(value, integer_type(bit_width(element), false));
}

}  // namespace treadle::triton
