#include "import/source.h"

#include <algorithm>
#include <cstring>

#include "import/limits.h"
#include "support/scanner.h"

namespace treadle::source {
namespace {

Tensor copy_of(TensorType type, std::string_view bytes) {
  Tensor tensor(std::move(type));
  std::memcpy(tensor.data(), bytes.data(), bytes.size());
  const int bits = bit_width(tensor.type().element);
  if (bits < 8)
    for (std::byte& byte : std::span(tensor.data(), bytes.size())) byte &= static_cast<std::byte>((1 << bits) - 1);
  return tensor;
}

std::string unpacked(std::string_view bits, int64_t count) {
  std::string bytes(count, '\0');
  for (int64_t i = 0; i < count; ++i) bytes[i] = static_cast<char>(bits[i / 8] >> (i % 8) & 1);
  return bytes;
}

bool append_integers(const Attribute& attribute, Dims& out) {
  if (const auto* list = attribute.as<Attribute::List>())
    return std::ranges::all_of(*list, [&](const Attribute& item) { return append_integers(item, out); });
  const auto* literal = attribute.as<Literal>();
  if (!literal || literal->is_elided() || !is(literal->type.element, kInteger | kBool)) return false;
  const int64_t count = literal->type.size();
  if (count > limits::kListLength - std::ssize(out)) return false;
  for (int64_t i = 0; i < count; ++i) out.push_back(literal->elements.integer(literal->is_splat() ? 0 : i));
  return true;
}

}  // namespace

size_t Type::first_leaf(size_t element) const {
  size_t position = 0;
  for (const TypeRef& earlier : std::span(elements).first(element)) position += earlier->leaves.size();
  return position;
}

TypeRef array_type(const Location& location, TensorType type) {
  if (type.rank() > limits::kRank)
    throw ResourceExhausted(location, "an array has rank {}; the limit is {}", type.rank(), limits::kRank);
  if (std::ranges::any_of(type.dims, [](int64_t dim) { return dim < kDynamic; }))
    throw InvalidInput(location, "the type {} has a negative size", type);
  return std::make_shared<Type>(Type{.leaves = {std::move(type)}});
}

TypeRef tuple_type(const Location& location, std::vector<TypeRef> elements) {
  Type tuple{.elements = std::move(elements)};
  for (const TypeRef& element : tuple.elements) {
    tuple.leaves.insert(tuple.leaves.end(), element->leaves.begin(), element->leaves.end());
    if (std::ssize(tuple.leaves) > limits::kListLength)
      throw ResourceExhausted(location, "a tuple holds more than {} arrays", limits::kListLength);
    tuple.depth = std::max(tuple.depth, element->depth + 1);
  }
  limits::check_depth(tuple.depth, location);
  return std::make_shared<Type>(std::move(tuple));
}

bool is_static(const TensorType& type) { return std::ranges::count(type.dims, kDynamic) == 0; }

bool conforms(const TensorType& actual, const TensorType& declared) {
  const auto fits = [](int64_t size, int64_t declared_size) {
    return declared_size == kDynamic || size == declared_size;
  };
  return actual.element == declared.element && std::ranges::equal(actual.dims, declared.dims, fits);
}

std::string describe(const TensorType& type) {
  std::vector<std::string> dims;
  for (const int64_t dim : type.dims) dims.push_back(dim == kDynamic ? "?" : std::to_string(dim));
  return fmt::format("{}[{}]", type.element, fmt::join(dims, ","));
}

Literal make_literal(const Location& location, const TensorType& type, std::string_view bytes) {
  if (!is_static(type)) throw InvalidInput(location, "a constant has the dynamic type {}", describe(type));
  const int64_t count = type.size();
  const int64_t width = byte_width(type.element);
  const int64_t given = std::ssize(bytes);
  if (count == 0) return {type, Tensor(type)};
  if (type.element == ElementType::Bool && given < count && given == ceil_div(count, 8))
    return make_literal(location, type, unpacked(bytes, count));
  if (given != width && given != type.bytes())
    throw InvalidInput(location, "a constant of type {} has {} bytes of data, not {}", type, given, type.bytes());
  const bool all_same = bytes.substr(width) == bytes.substr(0, given - width);
  return {type, all_same ? copy_of({type.element, {}}, bytes.substr(0, width)) : copy_of(type, bytes)};
}

// Aliases in text, and entries of bytecode, share their parts. So a short file can describe a vast attribute.
Attribute::Attribute(Content content) : content_(std::make_shared<const Content>(std::move(content))) {
  const auto count = [&](const Attribute& part) {
    depth_ = std::max(depth_, part.depth_ + 1);
    parts_ += part.parts_ + 1;
    if (parts_ > limits::kAttributeParts)
      throw ResourceExhausted("an attribute has more than {} parts", limits::kAttributeParts);
  };
  for (const Attribute& item : items()) count(item);
  if (const auto* entries = as<Dictionary>())
    for (const auto& entry : *entries) count(entry.second);
  limits::check_depth(depth_, {});
}

Attribute Attribute::of(int64_t integer) {
  return Attribute(Literal{{ElementType::S64, {}}, Tensor::scalar_bits(ElementType::S64, integer)});
}

Attribute Attribute::of(const Dims& integers) {
  const std::string_view bytes(reinterpret_cast<const char*>(integers.data()), std::span(integers).size_bytes());
  return Attribute(make_literal({}, {ElementType::S64, {std::ssize(integers)}}, bytes));
}

const Attribute& Attribute::operator[](std::string_view name) const {
  static const Attribute kAbsent;
  if (const auto* entries = as<Dictionary>())
    for (const auto& [key, value] : *entries)
      if (key == name) return value;
  return kAbsent;
}

std::span<const Attribute> Attribute::items() const { return as<List>() ? *as<List>() : std::span<const Attribute>(); }

std::string_view Attribute::text() const { return as<std::string>() ? *as<std::string>() : std::string_view(); }

std::optional<Dims> Attribute::integers() const {
  Dims values;
  if (*this && !append_integers(*this, values)) return std::nullopt;
  return values;
}

bool Attribute::is_set() const {
  const std::optional<Dims> values = integers();
  return values && values->size() == 1 && values->front() != 0;
}

ValueId Function::add_value(TypeRef type) {
  types.push_back(std::move(type));
  return static_cast<ValueId>(types.size() - 1);
}

std::vector<TensorType> Function::leaves_of(std::span<const ValueId> values) const {
  std::vector<TensorType> leaves;
  for (const ValueId value : values)
    leaves.insert(leaves.end(), types[value]->leaves.begin(), types[value]->leaves.end());
  return leaves;
}

void Program::set_module(const Attribute& attributes) {
  const auto count = [&](std::string_view key) {
    const Dims values = attributes[key].integers().value_or(Dims());
    return values.empty() ? 1 : values[0];
  };
  name = attributes["sym_name"].text();
  replicas = count("mhlo.num_replicas");
  partitions = count("mhlo.num_partitions");

  // A module that has been through HLO has them in a string: "{name = #sdy.mesh<...>, ...}".
  Scanner scanner(attributes["mhlo.frontend_attributes"]["xla.sdy.meshes"].text(), {});
  if (scanner.at_end()) return;
  scanner.list("{", "}", [&] {
    std::string& mesh = meshes[std::string(scanner.word())];
    scanner.expect("=");
    mesh = scanner.rest().substr(0, scanner.rest().find('>') + 1);
    scanner.expect(mesh);
  });
}

void Program::add_mesh(const Attribute& attributes) {
  meshes[std::string(attributes["sym_name"].text())] = attributes["mesh"].text();
}

void Program::add_function(const Attribute& attributes, Function function) {
  function.is_public = attributes["sym_visibility"].text() != "private";
  function.argument_attributes = attributes["arg_attrs"];
  function.result_attributes = attributes["res_attrs"];
  const std::span<const Attribute> arguments = function.argument_attributes.items();
  for (size_t i = 0; i < std::min(arguments.size(), function.body.arguments.size()); ++i) {
    const bool donated = arguments[i]["tf.aliasing_output"] || arguments[i]["jax.buffer_donor"].is_set();
    function.donated.insert(function.donated.end(), function.types[function.body.arguments[i]]->leaves.size(), donated);
  }
  const std::string symbol(attributes["sym_name"].text());
  if (functions.contains(symbol)) throw InvalidInput(function.location, "there are two functions named @{}", symbol);
  functions.emplace(symbol, std::move(function));
}

std::string_view op_name(std::string_view name) {
  if (name.starts_with("vhlo.")) name = name.substr(0, name.rfind("_v"));
  for (const std::string_view dialect : {"vhlo.", "stablehlo.", "mhlo.", "func."})
    if (name.starts_with(dialect)) return name.substr(dialect.size());
  return name;
}

}  // namespace treadle::source
