#include "random_programs/shrink.h"

#include "interp/interpreter.h"

namespace treadle::fuzz {
namespace {

// One way to make a program smaller. Values are those of the program's own graph.
struct Edit {
  Values results;
  const Node* given = nullptr;     // Its results become arguments.
  const Node* unrolled = nullptr;  // A loop or branch, which gives way to its last region, run once.
};

std::vector<Tensor> values_of(const Program& program, const Node& node);

Program edited(const Program& program, const Edit& edit) {
  const Graph& graph = *program.module.main;
  std::vector<bool> needed(graph.nodes().size());
  for (const Value result : edit.results) needed[result->id] = true;
  for (size_t id = needed.size(); id-- > 0;)
    if (const Node* node = graph.nodes()[id]; needed[id] && node != edit.given)
      for (const Value operand : node->operands) needed[operand->id] = true;

  Builder builder;
  Program smaller;
  Values by_id(graph.value_count());
  const auto mapped = [&](Values values) {
    for (Value& value : values) value = by_id[value.id()];
    return values;
  };
  const auto argument = [&](const Tensor& tensor, bool donated) {
    smaller.module.donated.push_back(donated);
    return builder.parameter(smaller.arguments.emplace_back(tensor).type());
  };
  for (const Node* node : graph.nodes()) {
    if (!needed[node->id]) continue;
    Values results;
    if (const auto* parameter = node->as<op::Parameter>()) {
      results = {argument(program.arguments[parameter->position], program.module.donated[parameter->position])};
    } else if (node == edit.given) {
      for (const Tensor& tensor : values_of(program, *node)) results.push_back(argument(tensor, false));
    } else if (const Values operands = mapped(node->operands); node == edit.unrolled) {
      results = builder.inline_graph(*node->regions.back(),
                                     {operands.begin() + (node->is<op::Case>() ? 1 : 0), operands.end()});
    } else {
      results = builder.add(node->operation, operands, node->regions);
    }
    std::ranges::copy(results, by_id.begin() + node->first_value_id);
  }
  smaller.module.main = builder.finish(mapped(edit.results));
  return smaller;
}

std::vector<Tensor> values_of(const Program& program, const Node& node) {
  const Program prefix = edited(program, {node.results()});
  return interpret(*prefix.module.main, prefix.arguments);
}

// The boldest come first.
std::vector<Edit> edits_of(const Graph& graph) {
  std::vector<Edit> edits;
  const Values& results = graph.results();
  for (const Node* node : graph.nodes())
    if (!node->operands.empty() && node->results() != results) edits.push_back({node->results()});
  for (size_t i = 0; results.size() > 1 && i < results.size(); ++i) {
    Values& others = edits.emplace_back(results).results;
    others.erase(others.begin() + i);
  }
  for (size_t id = graph.nodes().size(); id-- > 0;) {
    const Node* node = graph.nodes()[id];
    if (node->is<op::While, op::Case>()) edits.push_back({results, nullptr, node});
    if (!node->operands.empty()) edits.push_back({results, node});
  }
  return edits;
}

int64_t weight_of(const Graph& graph) {
  int64_t weight = std::ssize(graph.results());
  for (const Node* node : graph.nodes()) {
    weight += node->operands.empty() ? 1 : 10;
    for (const Region& region : node->regions) weight += weight_of(*region);
  }
  return weight;
}

}  // namespace

Program shrink(Program program, const std::function<bool(const Program&)>& fails) {
  const auto improve = [&] {
    for (const Edit& edit : edits_of(*program.module.main)) {
      Program candidate = edited(program, edit);
      if (weight_of(*candidate.module.main) >= weight_of(*program.module.main) || !fails(candidate)) continue;
      program = std::move(candidate);
      return true;
    }
    return false;
  };
  while (improve()) {
  }
  return program;
}

}  // namespace treadle::fuzz
