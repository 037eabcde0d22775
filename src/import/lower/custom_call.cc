// Custom calls, and the ops of the check dialect, which become custom calls.
#include <algorithm>

#include "import/limits.h"
#include "import/lower/rules.h"
#include "import/mlir/reader.h"
#include "support/user_kernel.h"

namespace treadle::lower {
namespace {

using source::Attribute;

Tensor expanded(const Site& site, const std::string& name, const source::Literal& literal) {
  site.require(!literal.is_elided(), "has no values for its attribute {}", name);
  if (literal.type.rank() == 0) return literal.elements;
  const TensorType flat{literal.type.element, {literal.type.size()}};
  if (!literal.is_splat()) return literal.elements.viewed_as(flat);
  site.require(flat.size() <= limits::kListLength, "repeats one value {} times in its attribute {}; the limit is {}",
               flat.size(), name, limits::kListLength);
  Tensor array(flat);
  const int64_t width = byte_width(literal.type.element);
  for (int64_t i = 0; i < literal.type.size(); ++i)
    std::copy_n(literal.elements.data(), width, array.data() + i * width);
  return array;
}

CallAttributes call_attributes(const Site& site, const Attribute::Dictionary& entries) {
  CallAttributes attributes;
  for (const auto& [name, value] : entries) {
    if (const auto* literal = value.as<source::Literal>())
      attributes.emplace_back(name, expanded(site, name, *literal));
    else if (const auto* text = value.as<std::string>())
      attributes.emplace_back(name, *text);
    else if (const auto* nested = value.as<Attribute::Dictionary>())
      attributes.emplace_back(name, call_attributes(site, *nested));
    else
      site.unsupported(fmt::format("with an attribute {} that is no number, dense array, string or dictionary", name));
  }
  std::ranges::sort(attributes, {}, &CallAttribute::name);
  return attributes;
}

// A dictionary, which may be written in a string. Any other string is passed on as "backend_config".
CallAttributes configuration(const Site& site) {
  Attribute config = site.attribute(site.attribute("mhlo.backend_config") ? "mhlo.backend_config" : "backend_config");
  const std::string text(config.text());
  if (text.starts_with('{')) config = read_mlir_attribute(text);
  if (const auto* entries = config.as<Attribute::Dictionary>()) return call_attributes(site, *entries);
  return text.empty() ? CallAttributes() : CallAttributes{{"backend_config", text}};
}

// The transposition that puts an array in the order in which a handler wants it in memory.
Dims memory_order(const Site& site, std::string_view layouts, size_t position, const TensorType& type) {
  const std::span<const Attribute> all = site.attribute(layouts).items();
  if (position >= all.size()) return sequence(type.rank());
  Dims order = all[position].integers().value_or(Dims());
  site.require(std::ranges::is_permutation(order, sequence(type.rank())), "has the layout {} for {}", order, type);
  std::ranges::reverse(order);
  return order;
}

// The position among the leaves of `values` that a value's number and a path into its tuples lead to.
int64_t leaf_position(const Site& site, const std::vector<source::ValueId>& values, const Dims& path) {
  source::Type all;
  for (const source::ValueId value : values) all.elements.push_back(site.importer().function().types[value]);
  size_t position = 0;
  const source::Type* type = &all;
  for (const int64_t index : path) {
    site.require(index >= 0 && index < std::ssize(type->elements), "aliases a value that it does not have");
    position += type->first_leaf(index);
    type = type->elements[index].get();
  }
  site.require(type->leaves.size() == 1, "aliases something other than one array");
  return static_cast<int64_t>(position);
}

Dims result_aliases(const Site& site, size_t result_count) {
  // Launch sizes come before the operands that an alias counts.
  const auto skipped =
      std::ssize(site.importer().function().leaves_of(site.op().operands)) - std::ssize(site.operands());
  const std::vector operands(site.op().operands.begin() + skipped, site.op().operands.end());
  Dims aliases(result_count, -1);
  for (const Attribute& fields : site.attribute("output_operand_aliases").items()) {
    const Site alias = site.with({}, fields);
    const Dims result =
        joined(site.op().results.size() == 1 ? Dims{0} : Dims(), alias.integers("output_tuple_indices"));
    const Dims operand = joined(std::array{alias.integer("operand_index", 0)}, alias.integers("operand_tuple_indices"));
    const size_t position = leaf_position(site, site.op().results, result);
    if (position < result_count) aliases[position] = leaf_position(site, operands, operand);
  }
  return aliases;
}

// A call with dynamic results has their sizes as further operands, which the handler does not get.
void take_result_sizes(const Site& site, Values& operands, std::vector<TensorType>& results) {
  const Dims positions = site.integers("indices_of_shape_operands");
  site.require(positions.empty() || positions.size() == results.size(), "needs a shape operand for each result");
  for (size_t i = 0; i < results.size(); ++i) {
    results[i].dims = positions.empty() ? site.static_result(i).dims : site.known(site.operand(positions[i]));
    if (!positions.empty()) operands[positions[i]] = {};
  }
  std::erase(operands, Value());
}

Values call_handler(const Site& site, std::string target, CallAttributes attributes, std::vector<TensorType> types) {
  Builder& builder = site.builder();
  op::CustomCall call{.target = std::move(target),
                      .attributes = std::move(attributes),
                      .declared_results = std::move(types),
                      .has_side_effect = site.flag("has_side_effect")};
  Values operands = site.operands();
  take_result_sizes(site, operands, call.declared_results);
  call.declared_operands = types_of(operands);
  call.result_aliases = result_aliases(site, call.declared_results.size());
  for (size_t i = 0; i < operands.size(); ++i)
    operands[i] = builder.transpose(operands[i], memory_order(site, "operand_layouts", i, operands[i].type()));
  std::vector<Dims> orders;
  for (const TensorType& type : call.declared_results) {
    orders.push_back(memory_order(site, "result_layouts", orders.size(), type));
    call.results.push_back({type.element, pick(type.dims, orders.back())});
  }
  Values results = builder.add(std::move(call), std::move(operands), {});
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = builder.transpose(results[i], inverse_permutation(orders[i]));
  return results;
}

// The custom call that stands for a user's kernel. What only the compiler may set is not passed on.
Values call_kernel(const Site& site, UserKernel::Kind kind, CallAttributes attributes) {
  std::erase_if(attributes, [](const CallAttribute& attribute) {
    return attribute.name == "checks_bounds" || attribute.name == "has_fault_record" ||
           attribute.name == "has_workspace";
  });
  return call_handler(site, std::string(UserKernel::kTargets[static_cast<int>(kind)]), std::move(attributes),
                      site.declared_results());
}

// Enzyme-JAX's ops start with their launch sizes: the grid; a CUDA kernel's block and shared bytes; and the cluster.
Values enzyme_kernel_call(const Site& site, UserKernel::Kind kind) {
  site.require(site.op().operands.size() == site.operands().size(), "takes no tuples");
  Attribute::Dictionary entries{{"name", site.attribute("name")}, {"source", site.attribute("source")}};
  if (!site.attribute("source")) site.unsupported("outside MLIR text");
  size_t taken = 0;
  const auto take = [&](size_t count) {
    Dims sizes;
    while (count-- > 0) sizes = joined(sizes, site.known(site.operand(taken++)));
    return sizes;
  };
  if (kind != UserKernel::Kind::Host) entries.emplace_back("grid", Attribute::of(take(3)));
  if (kind == UserKernel::Kind::Cuda) {
    entries.emplace_back("block", Attribute::of(take(3)));
    entries.emplace_back("shared_bytes", Attribute::of(take(1)));
  }
  const Dims segments = site.integers("operandSegmentSizes");
  const bool has_clusters = kind == UserKernel::Kind::Triton || site.flag("has_clusters") ||
                            (segments.size() > taken + 1 && segments[taken] > 0);
  if (has_clusters && product(take(3)) > 1) site.unsupported("with clusters of several blocks");
  const Values arrays(site.operands().begin() + static_cast<int64_t>(taken), site.operands().end());
  return call_kernel(site.with(arrays, site.op().attributes), kind, call_attributes(site, entries));
}

// Older exports for CUDA ask cuSOLVER for a symmetric eigendecomposition, which LAPACK gives in the same layouts. The
// configuration starts with two 32-bit numbers, the type and the triangle, and the last result is only a workspace.
Values cusolver_eigendecomposition(const Site& site) {
  constexpr std::pair<ElementType, std::string_view> kRoutines[] = {{ElementType::F32, "ssyevd"},
                                                                    {ElementType::F64, "dsyevd"},
                                                                    {ElementType::C64, "cheevd"},
                                                                    {ElementType::C128, "zheevd"}};
  const auto* routine =
      std::ranges::find(kRoutines, site.operand(0).element(), &std::pair<ElementType, std::string_view>::first);
  const std::string_view config = site.text("backend_config");
  std::vector<TensorType> types = site.declared_results();
  site.require(routine != std::end(kRoutines) && config.size() >= 8 && types.size() == 4,
               "is not in the form that JAX gave it");
  types.pop_back();
  const auto letter = [](char code) { return Tensor::scalar_bits(ElementType::U8, code); };
  Values results =
      call_handler(site, fmt::format("lapack_{}_ffi", routine->second),
                   {{"mode", letter('V')}, {"uplo", letter(config[4] == 0 ? 'L' : 'U')}}, std::move(types));
  results.push_back(site.builder().splat(site.static_result(3), 0));
  return results;
}

// HLO's bitcast keeps the bytes in memory, so what it does depends on the layouts.
Values layout_bitcast(const Site& site) {
  Builder& builder = site.builder();
  const TensorType& result = site.static_result();
  const Dims order = memory_order(site, "result_layouts", 0, result);
  const Value memory =
      builder.transpose(site.operand(0), memory_order(site, "operand_layouts", 0, site.operand(0).type()));
  const Value reshaped = builder.reshape(builder.bitcast(memory, result.element), pick(result.dims, order));
  return {builder.transpose(reshaped, inverse_permutation(order))};
}

// Older exports wrap the ops of other dialects, as "mhlo.topk" with its attributes in "mhlo.attributes".
Values custom_call(const Site& site) {
  const std::string target(site.text("call_target_name"));
  if (has_rule("@" + target)) return apply_rule("@" + target, site);
  if (const auto kind = UserKernel::kind_of(target)) return call_kernel(site, *kind, configuration(site));
  if (constexpr std::string_view kWrapped = "mhlo."; target.starts_with(kWrapped))
    return apply_rule(target.substr(kWrapped.size()), site.with(site.operands(), site.attribute("mhlo.attributes")));
  return call_handler(site, target, configuration(site), site.declared_results());
}

// The operands are the condition, then the sizes that the message quotes as {0}, {1}, ...
Values shape_assertion(const Site& site) {
  if (site.known(site.operand(0)) == Dims{1}) return {};
  std::string message(site.text("error_message"));
  for (size_t i = 1; i < site.operands().size(); ++i) {
    const std::string placeholder = fmt::format("{{{}}}", i - 1);
    const std::string size = fmt::to_string(fmt::join(site.known(site.operand(i)), ","));
    for (size_t at = message.find(placeholder); at != std::string::npos; at = message.find(placeholder, at))
      message.replace(at, placeholder.size(), size);
  }
  throw InvalidInput(site.builder().location(), "{}", message);
}

// A check compares its operand with a second one, or else with its own value.
Values check(const Site& site, std::string target, CallAttributes tolerances) {
  const Value actual = site.operand(0);
  const Value expected = site.operands().size() > 1 ? site.operand(1) : constant(site);
  site.require(actual.type() == expected.type(), "compares {} with {}", actual.type(), expected.type());
  call_with_side_effect(site, std::move(target), std::move(tolerances), {actual, expected});
  return {};
}

Values expect_equal(const Site& site) { return check(site, "check.expect_eq", {}); }

Values expect_almost_equal(const Site& site, double tolerance) {
  return check(site, "check.expect_almost_eq",
               {{"tolerance", Tensor::scalar(ElementType::F64, site.number("tolerance", tolerance))}});
}

Values expect_close(const Site& site, int64_t most_ulps) {
  const auto ulps = [&](const char* name, int64_t fallback) {
    return CallAttribute{name, Tensor::scalar_bits(ElementType::U64, site.integer(name, fallback))};
  };
  return check(site, "check.expect_close", {ulps("max_ulp_difference", most_ulps), ulps("min_ulp_difference", 0)});
}

}  // namespace

Value call_with_side_effect(const Site& site, std::string target, CallAttributes attributes, const Values& operands,
                            std::optional<TensorType> result) {
  const std::vector<TensorType> types = result ? std::vector{*result} : std::vector<TensorType>();
  op::CustomCall call{
      std::move(target), std::move(attributes), types_of(operands), types, types, Dims(types.size(), -1), true};
  const Values results = site.builder().add(std::move(call), operands, {});
  return result ? results[0] : Value();
}

Rules custom_call_rules() {
  using S = const Site&;
  // The default tolerances are upstream's, which differ between the ops and the custom calls.
  return {
      {"custom_call", kVariadic, custom_call},
      {"enzymexla_tt_ext.call", kVariadic, [](S site) { return enzyme_kernel_call(site, UserKernel::Kind::Triton); }},
      {"enzymexla.kernel_call", kVariadic, [](S site) { return enzyme_kernel_call(site, UserKernel::Kind::Cuda); }},
      {"enzymexla.jit_call", kVariadic, [](S site) { return enzyme_kernel_call(site, UserKernel::Kind::Host); }},
      {"bitcast", 1, layout_bitcast},
      {"@shape_assertion", kVariadic, shape_assertion},
      {"@cusolver_syevj", 1, cusolver_eigendecomposition},
      {"@dce_sink", kVariadic, [](S) { return Values(); }},
      {"@AllocateBuffer", 0, [](S site) { return Values{site.builder().splat(site.static_result(), 0)}; }},
      {"check.expect_eq", 2, expect_equal},
      {"check.expect_eq_const", 1, expect_equal},
      {"@check.expect_eq", 2, expect_equal},
      {"check.expect_almost_eq", 2, [](S site) { return expect_almost_equal(site, 1e-4); }},
      {"check.expect_almost_eq_const", 1, [](S site) { return expect_almost_equal(site, 1e-4); }},
      {"@check.expect_almost_eq", 2, [](S site) { return expect_almost_equal(site, 1e-3); }},
      {"check.expect_close", 2, [](S site) { return expect_close(site, 1); }},
      {"@check.expect_close", 2, [](S site) { return expect_close(site, 3); }},
  };
}

}  // namespace treadle::lower
