#include "cli/checks.h"

#include <algorithm>
#include <cmath>

#include "graph/printer.h"
#include "runtime/custom_call.h"
#include "support/function_ref.h"

namespace treadle::cli {
namespace {

// Whether two tensors agree at a position, counted in parts for complex numbers.
using Agreement = std::function<bool(const Tensor& actual, const Tensor& expected, int64_t position)>;

int64_t parts_per_element(const Tensor& tensor) { return is(tensor.type().element, kComplex) ? 2 : 1; }

std::optional<std::string> first_disagreement(const Tensor& actual, const Tensor& expected, const Agreement& agree) {
  const int64_t parts = parts_per_element(actual);
  const int64_t size = actual.type().element == ElementType::Token ? 0 : actual.type().size();
  std::optional<int64_t> first;
  int64_t count = 0;
  for (int64_t i = 0; i < size; ++i) {
    if (agree(actual, expected, parts * i) && (parts == 1 || agree(actual, expected, parts * i + 1))) continue;
    first = first.value_or(i);
    ++count;
  }
  if (!first) return std::nullopt;
  return fmt::format("{} of {} elements of {} differ, first at {}: got {}, expected {}", count, size, actual.type(),
                     format_position(actual.type().dims, *first), format_element(actual, *first),
                     format_element(expected, *first));
}

// Integers must be equal, and NaN counts as equal to NaN.
Agreement within(double tolerance) {
  return [tolerance](const Tensor& actual, const Tensor& expected, int64_t position) {
    if (!is(actual.type().element, kInexact)) return actual.bits(position) == expected.bits(position);
    const double a = actual.number(position);
    const double b = expected.number(position);
    return a == b || (std::isnan(a) && std::isnan(b)) || std::abs(a - b) <= tolerance;
  };
}

// How many steps between neighbouring floats lead from one value to the other.
uint64_t ulp_distance(const Tensor& actual, const Tensor& expected, int64_t position) {
  if (within(0)(actual, expected, position)) return 0;
  const ElementInfo& format = info(real_type(actual.type().element));
  if (!is(format.type, kFloat) || !std::isfinite(actual.number(position)) || !std::isfinite(expected.number(position)))
    return UINT64_MAX;
  const uint64_t sign = uint64_t{1} << (format.exponent_bits + format.mantissa_bits);
  const uint64_t a = actual.bits(position);
  const uint64_t b = expected.bits(position);
  return (a ^ b) & sign ? (a & ~sign) + (b & ~sign) : std::max(a, b) - std::min(a, b);
}

const Tensor& attribute(const CallSite& site, std::string_view name) {
  const auto* value = site.attribute<Tensor>(name);
  if (!value) throw CompilerBug(site.location, "{} lacks its attribute {}", site.target, name);
  return *value;
}

Agreement within_ulps(const CallSite& site) {
  return [least = attribute(site, "min_ulp_difference").bits(0), most = attribute(site, "max_ulp_difference").bits(0)](
             const Tensor& actual, const Tensor& expected, int64_t position) {
    const int64_t parts = parts_per_element(actual);
    const int64_t first = position - position % parts;
    const uint64_t distance =
        std::max(ulp_distance(actual, expected, first), ulp_distance(actual, expected, first + parts - 1));
    return distance >= least && distance <= most;
  };
}

void register_check(const std::string& target, Agreement (*agreement)(const CallSite&)) {
  register_call_handler(target, [agreement](const CallSite& site) -> BoundCall {
    return
        [&site, agree = agreement(site)](std::span<void* const> operands, std::span<void* const>, const CallContext&) {
          const auto view = [&](int i) {
            return Tensor(site.operands[i], {std::shared_ptr<void>(), static_cast<std::byte*>(operands[i])});
          };
          if (const std::optional<std::string> difference = first_disagreement(view(0), view(1), agree))
            throw CheckFailed(site.location, "{} failed: {}", site.target, *difference);
        };
  });
}

void for_each_node(const Graph& graph, FunctionRef<void(const Node&)> visit) {
  for (const Node* node : graph.nodes()) {
    visit(*node);
    for (const Region& region : node->regions) for_each_node(*region, visit);
  }
}

}  // namespace

void register_checks() {
  register_check("check.expect_eq", [](const CallSite&) { return within(0); });
  register_check("check.expect_almost_eq",
                 [](const CallSite& site) { return within(attribute(site, "tolerance").number(0)); });
  register_check("check.expect_close", within_ulps);
}

bool has_checks(const Graph& graph) {
  bool found = false;
  for_each_node(graph, [&](const Node& node) {
    found |= node.is<op::CustomCall>() && node.as<op::CustomCall>()->target.starts_with("check.");
  });
  return found;
}

// Errors compound, so this asks for only three fifths of the mantissa: 7e-5 for f32.
double default_tolerance(std::span<const TensorType> types) {
  int mantissa_bits = info(ElementType::F64).mantissa_bits;
  for (const TensorType& type : types)
    if (is(type.element, kInexact))
      mantissa_bits = std::min(mantissa_bits, info(real_type(type.element)).mantissa_bits);
  return std::min(0.25, std::exp2(-0.6 * mantissa_bits));
}

double default_tolerance(const Graph& graph) {
  double tolerance = default_tolerance(std::span<const TensorType>());
  for_each_node(graph, [&](const Node& node) { tolerance = std::max(tolerance, default_tolerance(node.types)); });
  return tolerance;
}

std::optional<std::string> find_difference(const Tensor& actual, const Tensor& expected, double tolerance) {
  double largest = 0;
  for (int64_t i = 0, parts = expected.type().size() * parts_per_element(expected); i < parts; ++i)
    if (const double value = std::abs(expected.number(i)); std::isfinite(value)) largest = std::max(largest, value);
  return first_disagreement(actual, expected, within(tolerance * largest));
}

}  // namespace treadle::cli
