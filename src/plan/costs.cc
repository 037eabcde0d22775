#include "plan/costs.h"

#include "graph/analysis.h"

namespace treadle::costs {
namespace {

constexpr int kLoopOverhead = 100;

int rounding(ElementType element) {
  if (!is(element, kFloat) || bit_width(element) >= 32) return 0;
  return bit_width(element) == 16 ? 3 : 10;
}

double scalar_instructions(const Step& step) {
  const Output& output = step.nest.outputs[0];
  const int64_t points = product(step.nest.domain);
  // Outside a vector, movement costs nothing unless it goes through memory.
  int64_t count = output.kind == Output::Kind::Map ? 0 : 2 * points;
  std::unordered_map<const Node*, int64_t> computed;
  for (const auto& [node, variables] : step.nest.inlined) {
    const int64_t fresh = std::min(points, node->types[0].size() - computed[node]);
    computed[node] += fresh;
    const int64_t repeats = node->is<op::Reduce>() ? product(reduced_extents(*node)) : 1;
    count += fresh * repeats * of(*node);
  }
  return static_cast<double>(count);
}

}  // namespace

int of(const Node& node) {
  if (const auto* elementwise = node.as<op::Elementwise>())
    return info(elementwise->function).cost + rounding(node.operands.back().element()) + rounding(elementwise->result);
  if (node.is<op::Iota, op::Pad, op::DynamicUpdateSlice>()) return 2;
  if (node.is<op::Gather>()) return 8;
  // As much as makes it worth skipping and not worth repeating; its trips are counted apart.
  if (node.is<op::While>()) return kLoopOverhead + of(*node.regions[1]);
  if (node.is<op::Concatenate>()) return 2 * static_cast<int>(std::min<size_t>(node.operands.size() - 1, 8));
  if (node.is<op::Reduce, op::Cumulative, op::Scatter>()) return of(*node.regions[0]);
  return 0;
}

int of(const Graph& region) {
  int cost = 0;
  for (const Node* node : region.nodes()) cost += of(*node);
  return cost;
}

double trips(const Node& loop) {
  const auto counter = find_counter(loop);
  return counter ? static_cast<double>(counter->trips) : kUnknownTrips;
}

bool suits_scalars(const Node& node, double elements) {
  return !node.is<op::Elementwise>() || of(node) <= info(ScalarOp::Divide).cost || elements <= 2 ||
         elements * of(node) <= 100;
}

double of_loop(std::span<const Schedule> regions, const kernel::Machine& machine) {
  constexpr double kExpectedRuns = 50, kCompileInstruction = 40'000, kScalarCycles = 0.5;
  double total = 0;
  for (const Schedule& region : regions) {
    double cycles = 0, code = 0;
    for (const Step& step : region.steps) {
      total += of_loop(step.regions, machine);
      if (step.kind == Step::Kind::Scalars) {
        code += scalar_instructions(step);
        cycles += scalar_instructions(step) * kScalarCycles;
      } else if (step.kind == Step::Kind::Nest) {
        code += kLaunch + step.nest.cost;
        cycles +=
            kLaunch + static_cast<double>(step.nest.cost * ceil_div(product(step.nest.domain),
                                                                    machine.vector_bytes / step.nest.widest_element));
        // A vector load waits for the scalar stores that it spans.
        for (const Use& use : step.reads)
          if (region.home(use.value) == Home::Registers && use.value.type().size() > 1) cycles += kLaunch / 2;
      }
    }
    total += cycles * region.repeats * kExpectedRuns + code * kCompileInstruction;
  }
  return total;
}

}  // namespace treadle::costs
