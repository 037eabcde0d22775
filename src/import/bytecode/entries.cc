#include "import/bytecode/entries.h"

#include <llvm/ADT/StringExtras.h>

#include <algorithm>

#include "import/bytecode/shardy.h"
#include "import/limits.h"

namespace treadle::bytecode {
namespace {

using source::Attribute;

// The row for `code` in the table of the entry's dialect.
template <typename Layout>
const Layout* find_layout(const Container::Entry& entry, uint64_t code, std::span<const Layout> vhlo,
                          std::span<const Layout> builtin = {}) {
  if (entry.dialect != "vhlo" && entry.dialect != "builtin") return nullptr;
  const std::span<const Layout> table = entry.dialect == "vhlo" ? vhlo : builtin;
  const auto found = std::ranges::find(table, code, &Layout::code);
  return found == table.end() ? nullptr : &*found;
}

Form attribute_form(const Container::Entry& entry, uint64_t code) {
  const auto* layout = find_layout<FormLayout>(entry, code, kVhloAttributes, kBuiltinAttributes);
  return layout ? layout->form : Form::Other;
}

Attribute enumerator(std::string_view names, uint64_t position) {
  for (const llvm::StringRef name : llvm::split(names, ' '))
    if (position-- == 0) return Attribute(name.str());
  throw Damaged("a number stands for none of {}", names);
}

Dims integers(Cursor& cursor) {
  Dims values(cursor.count());
  for (int64_t& value : values) value = cursor.signed_number();
  return values;
}

Attribute alias(Cursor& cursor) {
  return Attribute(Attribute::Dictionary{{"output_tuple_indices", Attribute::of(integers(cursor))},
                                         {"operand_index", Attribute::of(cursor.signed_number())},
                                         {"operand_tuple_indices", Attribute::of(integers(cursor))}});
}

// The width, above two bits for the signedness.
std::string integer_spelling(uint64_t code) {
  constexpr uint64_t kUnsignedCode = 2;
  return fmt::format("{}{}", code % 4 == kUnsignedCode ? "ui" : "i", code / 4);
}

source::TypeRef scalar_named(std::string_view spelling, const Location& place) {
  const std::optional<ElementType> element = parse_element_type(spelling);
  if (!element) throw Unsupported(place, "the type {:?} is not supported", spelling);
  return source::array_type(place, {*element, {}});
}

}  // namespace

Entries::Entries(const Container& container, const Location& place)
    : container_(container),
      place_(place),
      attributes_(container.attributes.size()),
      locations_(container.attributes.size()),
      types_(container.types.size()) {}

Attribute Entries::attribute(uint64_t index) {
  std::optional<Attribute>& known = entry_of(attributes_, index);
  if (!known) known = new_attribute(container_.attributes[index]);
  return *known;
}

Location Entries::location(uint64_t index) {
  std::optional<Location>& known = entry_of(locations_, index);
  if (!known) known = new_location(container_.attributes[index]);
  return *known;
}

source::TypeRef Entries::type(uint64_t index) {
  source::TypeRef& known = entry_of(types_, index);
  if (!known) known = new_type(container_.types[index]);
  return known;
}

Attribute Entries::new_attribute(const Container::Entry& entry) {
  if (entry.is_text)
    return entry.dialect == "sdy" ? Attribute(std::string(entry.bytes.substr(0, entry.bytes.find('\0')))) : Attribute();
  const limits::Nested nested(depth_, place_);
  if (entry.dialect == "sdy") return Attribute(shardy_text(container_, *this, entry));
  Cursor cursor(entry.bytes);
  const uint64_t code = cursor.number();
  if (const auto* layout = find_layout<EnumLayout>(entry, code, kVhloEnums))
    return enumerator(layout->names, cursor.number());
  switch (const Form form = attribute_form(entry, code)) {
    case Form::String: return Attribute(std::string(entry_of(container_.strings, cursor.number())));
    case Form::Symbol: return attribute(cursor.number());
    case Form::Unit: return Attribute::of(1);
    case Form::Boolean: return Attribute(source::Literal{{Bool, {}}, Tensor::scalar_bits(Bool, cursor.number())});
    case Form::Alias: return alias(cursor);
    case Form::MeshAxis: {
      const Attribute name = attribute(cursor.number());
      const bool is_sub_axis = cursor.number() != 0;
      return is_sub_axis ? Attribute() : name;
    }
    case Form::MeshGroups:
      return Attribute(
          Attribute::Dictionary{{"mesh", attribute(cursor.number())}, {"axes", attribute(cursor.number())}});
    case Form::List:
    case Form::Dictionary: return compound_attribute(form, cursor);
    case Form::Number:
    case Form::Array:
    case Form::Elements: return literal(form, cursor);
    default: return {};
  }
}

Attribute Entries::compound_attribute(Form form, Cursor& cursor) {
  if (form == Form::List) {
    Attribute::List items(cursor.count());
    for (Attribute& item : items) item = attribute(cursor.number());
    return Attribute(std::move(items));
  }
  Attribute::Dictionary entries(cursor.count());
  for (auto& [name, value] : entries) {
    name = attribute(cursor.number()).text();
    value = attribute(cursor.number());
  }
  return Attribute(std::move(entries));
}

Attribute Entries::literal(Form form, Cursor& cursor) {
  TensorType type = array(cursor.number());
  if (form == Form::Array) type.dims = {static_cast<int64_t>(cursor.count())};
  if (form != Form::Number) return Attribute(source::make_literal(place_, type, cursor.blob()));
  const uint64_t bits = bit_width(type.element) <= 8 ? cursor.byte() : cursor.signed_number();
  return Attribute(source::Literal{{type.element, {}}, Tensor::scalar_bits(type.element, bits)});
}

Location Entries::new_location(const Container::Entry& entry) {
  if (entry.is_text) return {};
  const limits::Nested nested(depth_, place_);
  Cursor cursor(entry.bytes);
  const Form form = attribute_form(entry, cursor.number());
  if (form == Form::Name) cursor.number();
  if (form == Form::Name || form == Form::CallSite || (form == Form::Fused && cursor.count() > 0))
    return location(cursor.number());
  if (form != Form::Line && form != Form::Range) return {};

  const uint64_t name = cursor.number();
  std::shared_ptr<const std::string>& file = files_[name];
  if (!file) file = std::make_shared<std::string>(attribute(name).text());
  return {file, form == Form::Line || cursor.count() > 0 ? static_cast<int>(cursor.number()) : 0};
}

source::TypeRef Entries::new_type(const Container::Entry& entry) {
  if (entry.is_text) return scalar_named(entry.bytes.substr(0, entry.bytes.find('\0')), place_);
  const limits::Nested nested(depth_, place_);
  Cursor cursor(entry.bytes);
  const uint64_t code = cursor.number();
  if (entry.dialect == "stablehlo" && code == 0) return source::array_type(place_, {Token, {}});
  if (const auto* layout = find_layout<ElementLayout>(entry, code, kVhloElements, kBuiltinElements))
    return source::array_type(place_, {layout->element, {}});
  if (const auto* layout = find_layout<FormLayout>(entry, code, kVhloTypes, kBuiltinTypes))
    return compound_type(layout->form, cursor);
  constexpr uint64_t kF8E5M3FNU = 43;
  if (entry.dialect == "vhlo" && code == kF8E5M3FNU) throw Unsupported(place_, "the type f8E5M3FNU is not supported");
  throw Unsupported(place_, "type number {} of the dialect {:?} is not supported", code, entry.dialect);
}

source::TypeRef Entries::compound_type(Form form, Cursor& cursor) {
  if (form == Form::Quantized) throw Unsupported(place_, "quantized types are not supported");
  if (form == Form::Integer) return scalar_named(integer_spelling(cursor.number()), place_);
  if (form == Form::Complex) return scalar_named(fmt::format("complex<{}>", array(cursor.number()).element), place_);
  if (form == Form::Tuple) {
    std::vector<source::TypeRef> elements(cursor.count());
    for (source::TypeRef& element : elements) element = type(cursor.number());
    return source::tuple_type(place_, std::move(elements));
  }
  if (form == Form::EncodedTensor) cursor.number();
  Dims dims = integers(cursor);
  std::ranges::replace(dims, INT64_MIN, source::kDynamic);
  return source::array_type(place_, {array(cursor.number()).element, std::move(dims)});
}

TensorType Entries::array(uint64_t index) {
  const source::TypeRef found = type(index);
  if (found->leaves.size() != 1) throw Damaged("it has a tuple where the type of an array belongs");
  return found->leaves[0];
}

}  // namespace treadle::bytecode
