#include "graph/analysis.h"
#include "rewrite/complex_math.h"
#include "rewrite/expansions.h"

namespace treadle {
namespace {

using formula::Array;
using formula::Parts;
// For each of several values, what stands for it: itself, or its two parts.
using Pieces = std::vector<Values>;

bool is_complex(const TensorType& type) { return is(type.element, kComplex); }

bool takes_or_gives_complex(const Node& node) {
  return std::ranges::any_of(node.types, is_complex) || std::ranges::any_of(node.operands, is_complex, &Value::type);
}

bool has_complex(const Region& graph) { return has_node(*graph, &takes_or_gives_complex); }

TensorType packed_type(const TensorType& type) {
  return is_complex(type) ? TensorType{real_type(type.element), joined(type.dims, Dims{2})} : type;
}

Values flattened(const Pieces& pieces) {
  Values values;
  for (const Values& parts : pieces) values.insert(values.end(), parts.begin(), parts.end());
  return values;
}

// How a graph takes and returns a complex value.
enum class Boundary : uint8_t { Packed, Split };

// Rebuilds one graph.
class Splitter {
 public:
  Region run(const Graph& graph, Boundary boundary) {
    Pieces by_id(graph.value_count());
    const auto pieces_of = [&](const Values& values) {
      Pieces pieces;
      for (const Value value : values) pieces.push_back(by_id[value.id()]);
      return pieces;
    };
    for (const Node* node : graph.nodes()) {
      builder_.set_location(node->location);
      Pieces results = node->is<op::Parameter>() ? Pieces{parameter(node->types[0], boundary)}
                                                 : split(*node, pieces_of(node->operands));
      std::ranges::move(results, by_id.begin() + node->first_value_id);
    }
    const Pieces results = pieces_of(graph.results());
    return builder_.finish(boundary == Boundary::Packed ? packed(results) : flattened(results));
  }

 private:
  Values parameter(const TensorType& type, Boundary boundary) {
    if (boundary == Boundary::Packed || !is_complex(type)) return unpacked(builder_.parameter(packed_type(type)), type);
    const TensorType part = type.with(real_type(type.element));
    return {builder_.parameter(part), builder_.parameter(part)};
  }

  Values unpacked(Value value, const TensorType& type) {
    if (!is_complex(type)) return {value};
    const auto part = [&](int64_t i) {
      return builder_.reshape(builder_.slice_along(value, type.rank(), i, i + 1), type.dims);
    };
    return {part(0), part(1)};
  }

  Values packed(const Pieces& pieces) {
    Values values;
    for (Values parts : pieces) {
      const int rank = parts[0].rank();
      if (parts.size() == 2)
        for (Value& part : parts) part = builder_.reshape(part, joined(part.dims(), Dims{1}));
      values.push_back(builder_.concatenate(parts, rank));
    }
    return values;
  }

  Pieces split(const Node& node, const Pieces& operands) {
    if (!takes_or_gives_complex(node) && std::ranges::none_of(node.regions, has_complex))
      return on_all_parts(node, operands, node.regions);
    if (const auto* call = node.as<op::CustomCall>()) return split_call(*call, operands);
    if (const auto* constant = node.as<op::Constant>()) return {split_constant(constant->value)};
    if (const auto* iota = node.as<op::Iota>())
      return {
          converted({builder_.iota(iota->type.with(real_type(iota->type.element)), iota->dim)}, iota->type.element)};
    if (const auto* elementwise = node.as<op::Elementwise>()) return {split_elementwise(*elementwise, operands)};
    if (const auto* dot = node.as<op::Dot>()) return {split_dot(node, *dot, operands)};
    if (node.regions.empty() && !node.is<op::Barrier>()) return {on_each_part(node.operation, operands, {})};
    if (is_sum(node))
      return {on_each_part(node.operation, operands, {binary_region(ScalarOp::Add, operands[0][0].element())})};

    std::vector<Region> regions = node.regions;
    for (Region& region : regions) region = Splitter().run(*region, Boundary::Split);
    return on_all_parts(node, operands, regions);
  }

  static bool is_sum(const Node& node) {
    return node.is<op::Reduce, op::Cumulative, op::Scatter>() && binary_function(*node.regions[0]) == ScalarOp::Add;
  }

  // One node for the real parts and one for the imaginary; both get the operands that are not complex.
  Values on_each_part(const Operation& operation, const Pieces& operands, const std::vector<Region>& regions) {
    Values re, im;
    for (const Values& parts : operands) {
      re.push_back(parts.front());
      im.push_back(parts.back());
    }
    return {builder_.add(operation, re, regions)[0], builder_.add(operation, im, regions)[0]};
  }

  // One node, for the ops that take any number of values.
  Pieces on_all_parts(const Node& node, const Pieces& operands, const std::vector<Region>& regions) {
    const Values results = builder_.add(node.operation, flattened(operands), regions);
    Pieces pieces;
    auto next = results.begin();
    for (const TensorType& type : node.types) {
      pieces.emplace_back(next, next + (is_complex(type) ? 2 : 1));
      next += std::ssize(pieces.back());
    }
    return pieces;
  }

  Pieces split_call(const op::CustomCall& call, const Pieces& operands) {
    op::CustomCall on_reals = call;
    for (TensorType& type : on_reals.results) type = packed_type(type);
    const Values results = builder_.add(std::move(on_reals), packed(operands), {});
    Pieces pieces;
    for (size_t i = 0; i < results.size(); ++i) pieces.push_back(unpacked(results[i], call.results[i]));
    return pieces;
  }

  Values split_constant(const Tensor& value) {
    Values parts;
    for (int64_t which = 0; which < 2; ++which) {
      Tensor part(value.type().with(real_type(value.type().element)));
      for (int64_t i = 0, size = part.type().size(); i < size; ++i) part.set_bits(i, value.bits(2 * i + which));
      parts.push_back(builder_.constant(part));
    }
    return parts;
  }

  Values converted(const Values& parts, ElementType element) {
    const Value re = builder_.convert(parts[0], real_type(element));
    if (!is(element, kComplex)) return {re};
    return {re, parts.size() == 2 ? builder_.convert(parts[1], re.element()) : builder_.splat(re.type(), 0)};
  }

  Values bitcast(const Values& parts, ElementType element) {
    using enum ElementType;
    const auto bits = [&](Value value, ElementType type) { return Array(builder_, builder_.bitcast(value, type)); };
    if (parts.size() == 1)
      return {bits(bits(parts[0], U64).as(U32), F32), bits((bits(parts[0], U64) >> 32).as(U32), F32)};
    if (is(element, kComplex)) return parts;
    return {bits(bits(parts[0], U32).as(U64) | (bits(parts[1], U32).as(U64) << 32), element)};
  }

  Values split_elementwise(const op::Elementwise& elementwise, const Pieces& operands) {
    const auto parts = [&](const Values& pair) { return Parts{{builder_, pair[0]}, {builder_, pair[1]}}; };
    switch (elementwise.function) {
      case ScalarOp::Complex: return flattened(operands);
      case ScalarOp::Convert: return converted(operands[0], elementwise.result);
      case ScalarOp::Bitcast: return bitcast(operands[0], elementwise.result);
      case ScalarOp::Select:
        return on_each_part(op::Elementwise{ScalarOp::Select, real_type(elementwise.result)}, operands, {});
      default: return complex_function(elementwise.function, parts(operands.front()), parts(operands.back()));
    }
  }

  Values split_dot(const Node& node, const op::Dot& dot, const Pieces& operands) {
    op::Dot on_reals = dot;
    on_reals.result = real_type(accumulator_type(node.operands[0].element(), node.operands[1].element(), dot.result));
    const Values& lhs = operands[0];
    const Values& rhs = operands[1];
    const auto times = [&](Value a, Value b) { return Array(builder_, builder_.add(on_reals, {a, b})); };
    if (lhs.size() == 2 && rhs.size() == 2)
      return converted({times(lhs[0], rhs[0]) - times(lhs[1], rhs[1]), times(lhs[0], rhs[1]) + times(lhs[1], rhs[0])},
                       dot.result);
    if (lhs.size() == rhs.size()) return converted({times(lhs[0], rhs[0])}, dot.result);
    return converted(on_each_part(on_reals, operands, {}), dot.result);
  }

  Builder builder_;
};

}  // namespace

Region split_complex(const Region& graph) {
  return has_complex(graph) ? Splitter().run(*graph, Boundary::Packed) : graph;
}

}  // namespace treadle
