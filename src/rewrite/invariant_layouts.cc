#include "graph/rebuild.h"
#include "rewrite/tuning.h"

namespace treadle {
namespace {

// A sum along rows this short spends its time adding up the lanes of each.
constexpr int64_t kShortRow = 32, kLeastRows = 16, kMostBytes = 256 << 10;

// The invariant matrix whose short rows `node` multiplies and then sums along, as an operand of the product.
std::optional<size_t> matrix_summed_along_rows(const Node& node, size_t states) {
  const auto* reduce = node.as<op::Reduce>();
  if (!reduce || reduce->dims != Dims{1} || node.operands[0].rank() != 2 || !node.operands[0]->is(ScalarOp::Multiply))
    return std::nullopt;
  const TensorType& type = node.operands[0].type();
  if (type.dims[1] > kShortRow || type.dims[0] < std::max(kLeastRows, type.dims[1]) || type.bytes() > kMostBytes)
    return std::nullopt;
  for (size_t side : {0, 1}) {
    const auto* parameter = node.operands[0]->operands[side]->as<op::Parameter>();
    if (parameter && parameter->position >= states) return side;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Values> transpose_invariant_matrices(Builder& builder, const Node& loop, Values operands,
                                                   const std::vector<Region>& regions) {
  const Graph& body = *regions[1];
  const size_t states = loop.types.size(), given = operands.size();
  std::map<int, size_t> transposed;  // From a parameter's position to that of its transpose.
  for (const Node* node : body.nodes()) {
    const auto side = matrix_summed_along_rows(*node, states);
    if (!side) continue;
    const int position = node->operands[0]->operands[*side]->as<op::Parameter>()->position;
    if (transposed.try_emplace(position, operands.size()).second)
      operands.push_back(builder.transpose(operands[position], {1, 0}));
  }
  if (transposed.empty()) return std::nullopt;

  const auto test = [&](Builder& inner, const Values& parameters) {
    return inner.inline_graph(*regions[0], {parameters.begin(), parameters.begin() + static_cast<int64_t>(given)});
  };
  const auto step = [&](Builder& inner, const Values& parameters) {
    return replay(body, parameters, [&](const Node& node, Values inputs) {
      inner.set_location(node.location);
      if (const auto side = matrix_summed_along_rows(node, states)) {
        Values factors = inputs[0]->operands;
        factors[*side] =
            inner.transpose(parameters[transposed.at(factors[*side]->as<op::Parameter>()->position)], {1, 0});
        inputs[0] = inner.apply(ScalarOp::Multiply, factors);
      }
      return inner.add(node.operation, std::move(inputs), node.regions);
    });
  };
  const std::vector<TensorType> types = types_of(operands);
  return builder.add(loop.operation, operands,
                     {make_region(loop.location, types, test), make_region(loop.location, types, step)});
}

}  // namespace treadle
