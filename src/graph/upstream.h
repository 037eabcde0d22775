#pragma once

#include <map>

#include "graph/graph.h"

namespace treadle {

// Calls visit(value, uses) on the roots and upstream from them, users first, and goes on where it returns true. `uses`
// counts those that the walk has seen; if they are all that the value has, only the roots need it.
void walk_upstream(std::span<const Value> roots, const auto& visit) {
  std::map<int, std::pair<Value, int>, std::greater<>> frontier;
  const auto reach = [&](Value value) { ++frontier.try_emplace(value.id(), value, 0).first->second.second; };
  std::ranges::for_each(roots, reach);
  while (!frontier.empty()) {
    const auto [value, uses] = frontier.extract(frontier.begin()).mapped();
    if (visit(value, uses)) std::ranges::for_each(value->operands, reach);
  }
}

}  // namespace treadle
