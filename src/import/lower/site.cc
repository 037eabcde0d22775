#include "import/lower/site.h"

#include <algorithm>

namespace treadle::lower {

Site Site::with(Values operands, source::Attribute attributes) const {
  Site site(importer_, op_, std::move(operands));
  site.attributes_ = std::move(attributes);
  return site;
}

std::string Site::name() const {
  const std::string_view target = op_.attributes["call_target_name"].text();
  return target.empty() ? op_.name : fmt::format("custom call '{}'", target);
}

void Site::fail(fmt::string_view format, fmt::format_args args) const {
  throw InvalidInput(builder().location(), "{} {}", name(), fmt::vformat(format, args));
}

void Site::require_dim(int64_t dim, Value value) const {
  require(dim >= 0 && dim < value.rank(), "names dim {}, which {} does not have", dim, value.type());
}

void Site::unsupported(std::string_view what) const {
  throw Unsupported(builder().location(), "{} {} is not supported", name(), what);
}

Value Site::operand(size_t position) const {
  require(position < operands_.size(), "needs at least {} operands, but has {}", position + 1, operands_.size());
  return operands_[position];
}

Dims Site::known(Value value) const {
  const std::optional<Dims>& integers = importer_.known_integers(value);
  if (!integers) unsupported("with a size that depends on the values of the inputs");
  return *integers;
}

std::vector<TensorType> Site::declared_results() const { return importer_.function().leaves_of(op_.results); }

const TensorType& Site::declared(size_t result) const {
  for (const source::ValueId id : op_.results) {
    const std::vector<TensorType>& leaves = importer_.function().types[id]->leaves;
    if (result < leaves.size()) return leaves[result];
    result -= leaves.size();
  }
  fail("has too few results", {});
}

const TensorType& Site::static_result(size_t result) const {
  const TensorType& type = declared(result);
  if (!source::is_static(type)) unsupported("with the dynamic result " + source::describe(type));
  return type;
}

Dims Site::integers(std::string_view name) const {
  std::optional<Dims> values = attribute(name).integers();
  if (!values) fail("needs integers in {}", fmt::make_format_args(name));
  return *std::move(values);
}

Dims Site::integers(std::string_view name, size_t count, int64_t fallback) const {
  Dims values = integers(name);
  if (values.empty()) values.assign(count, fallback);
  require(values.size() == count, "needs {} integers in {}, not {}", count, name, values);
  return values;
}

int64_t Site::integer(std::string_view name, std::optional<int64_t> fallback) const {
  if (fallback && !attribute(name)) return *fallback;
  const Dims values = integers(name);
  require(values.size() == 1, "needs one integer in {}", name);
  return values[0];
}

int64_t Site::dim(std::string_view name, Value value) const {
  const int64_t dim = integer(name);
  require_dim(dim, value);
  return dim;
}

double Site::number(std::string_view name, std::optional<double> fallback) const {
  if (fallback && !attribute(name)) return *fallback;
  const auto* literal = attribute(name).as<source::Literal>();
  require(literal && !literal->is_elided() && literal->type.rank() == 0, "needs a number in {}", name);
  return literal->elements.number(0);
}

std::string_view Site::text(std::string_view name) const {
  require(attribute(name).as<std::string>() != nullptr, "needs the attribute {}", name);
  return attribute(name).text();
}

size_t Site::choice(std::string_view name, std::initializer_list<std::string_view> names) const {
  const auto* found = std::ranges::find(names, text(name));
  if (found == names.end())
    require(false, "has {} {}, which is none of {}", name, text(name), fmt::to_string(fmt::join(names, ", ")));
  return found - names.begin();
}

const source::Block& Site::block(size_t region) const {
  require(region < op_.regions.size(), "needs {} regions, but has {}", region + 1, op_.regions.size());
  return op_.regions[region];
}

std::vector<TensorType> Site::block_parameters(size_t region) const {
  return importer_.function().leaves_of(block(region).arguments);
}

Region Site::region(size_t region, std::span<const TensorType> parameters) const {
  const std::vector<TensorType> declared = block_parameters(region);
  require(declared.size() == parameters.size(), "needs a region with {} arguments, not {}", parameters.size(),
          declared.size());
  return without_captures(importer_.close(1, parameters, [&](size_t, Values arguments) {
    for (size_t i = 0; i < arguments.size(); ++i) arguments[i] = builder().convert(arguments[i], declared[i].element);
    return importer_.inline_block(block(region), arguments);
  }));
}

std::string_view Site::called_function() const {
  const std::span<const source::Attribute> names = attribute("called_computations").items();
  require(names.size() == 1, "needs one function in called_computations");
  return names[0].text();
}

Region Site::called_region(std::span<const TensorType> parameters) const {
  return without_captures(importer_.close(
      1, parameters, [&](size_t, const Values& arguments) { return importer_.call(called_function(), arguments); }));
}

Region Site::without_captures(ClosedRegions closed) const {
  if (!closed.captures.empty()) unsupported("with a region that uses a value computed outside it");
  return std::move(closed.regions[0]);
}

}  // namespace treadle::lower
