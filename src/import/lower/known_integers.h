#pragma once

#include <optional>
#include <unordered_map>

#include "graph/graph.h"

namespace treadle::lower {

// Evaluates the small integer computations with which a program of dynamic shapes works out its sizes.
class KnownIntegers {
 public:
  // The elements in row-major order, or nothing if they depend on the program's inputs. Every node is visited at most
  // once over all calls.
  const std::optional<Dims>& of(Value value);

 private:
  std::optional<Dims> evaluate(const Node& node) const;

  std::unordered_map<const Node*, std::optional<Dims>> known_;
};

}  // namespace treadle::lower
