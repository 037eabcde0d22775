#include "plan/ordering.h"

#include <set>

namespace treadle {
namespace {

struct Precedence {
  struct Edge {
    int later;
    bool is_required;
  };

  explicit Precedence(size_t steps) : edges(steps), required(steps), preferred(steps) {}

  void add(int earlier, int later, bool is_required) {
    if (earlier == later) return;
    edges[earlier].push_back({later, is_required});
    ++(is_required ? required : preferred)[later];
  }

  std::vector<std::vector<Edge>> edges;
  std::vector<int> required, preferred;  // By step: how many must, and how many should, come before it.
};

Precedence find_precedence(const Schedule& schedule) {
  const std::vector<Step>& steps = schedule.steps;
  Precedence precedence(steps.size());
  std::vector<int> writer(schedule.values.size(), -1), overwriter = writer;
  int last_effect = -1;
  for (int s = 0; s < std::ssize(steps); ++s) {
    for (const Use& use : steps[s].reads)
      if (writer[use.value.id()] >= 0) precedence.add(writer[use.value.id()], s, true);
    for (Value value : steps[s].writes()) {
      if (writer[value.id()] >= 0) precedence.add(writer[value.id()], s, true);
      writer[value.id()] = s;
    }
    for (const auto& [operand, result] : steps[s].overwrites()) overwriter[operand.id()] = s;
    if (!steps[s].node->has_side_effect) continue;
    if (last_effect >= 0) precedence.add(last_effect, s, true);
    last_effect = s;
  }
  for (int s = 0; s < std::ssize(steps); ++s)
    for (const Use& use : steps[s].reads)
      if (overwriter[use.value.id()] >= 0) precedence.add(s, overwriter[use.value.id()], false);
  return precedence;
}

}  // namespace

void order_steps(Schedule& schedule) {
  Precedence precedence = find_precedence(schedule);
  // The steps that may run, with those that still wait for a reader last, and otherwise in their present order.
  std::set<std::pair<bool, int>> ready;
  const auto entry = [&](int s) { return std::pair(precedence.preferred[s] > 0, s); };
  for (int s = 0; s < std::ssize(schedule.steps); ++s)
    if (precedence.required[s] == 0) ready.insert(entry(s));

  std::vector<Step> ordered;
  while (!ready.empty()) {
    const int s = ready.extract(ready.begin()).value().second;
    precedence.required[s] = -1;
    for (Schedule& region : schedule.steps[s].regions) order_steps(region);
    ordered.push_back(std::move(schedule.steps[s]));
    for (const auto [later, is_required] : precedence.edges[s]) {
      ready.erase(entry(later));
      --(is_required ? precedence.required : precedence.preferred)[later];
      if (precedence.required[later] == 0) ready.insert(entry(later));
    }
  }
  schedule.steps = std::move(ordered);
}

}  // namespace treadle
