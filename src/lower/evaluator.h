// Emits the code for one element, or one vector of elements, of a graph's value: a load if the value is stored, and
// otherwise its op applied to its sources. This is all there is to fusing ops into a kernel.
#pragma once

#include "lower/accesses.h"

namespace treadle {

class Evaluator {
 public:
  // In a kernel nothing else writes what is being read. In the code between kernels, anything may.
  enum class Site : uint8_t { Kernel, BetweenKernels };

  Evaluator(kernel::Builder& builder, const Schedule& schedule, bool strict, Site site, Locate locate);

  kernel::Builder& builder() { return builder_; }
  Indices& indices() { return indices_; }
  Accesses& accesses() { return accesses_; }

  kernel::Value at(Value value, const Point& point);
  // Every element, in row-major order.
  kernel::Values elements(Value value);
  // Has `at` compute a stored value and not load it, because this code is what stores it.
  void compute_here(Value value) { computed_here_.push_back(value); }
  void hold(Value value, kernel::Values elements) { registers_[value.id()] = std::move(elements); }
  // To be called when a variable changes its meaning.
  void forget() { memo_.clear(); }

  // Applies a region on scalars, or one of a pointwise loop.
  kernel::Values apply(const Graph& region, const kernel::Values& arguments);
  // One step of a reduction, which takes in the inputs at `point`.
  kernel::Values accumulate(const Node& reduction, kernel::Values so_far, const Point& point);
  kernel::Value constant(const Tensor& tensor, int64_t position = 0);

 private:
  struct Key {
    int value;
    Point point;
    bool operator==(const Key&) const = default;
  };
  struct KeyHash {
    size_t operator()(const Key& key) const;
  };

  bool is_computed(Value value) const;
  kernel::Value fetch(Value value, const Point& point);
  kernel::Value compute(Value value, const Point& point);
  // Is right only in the lanes of `condition`.
  kernel::Value at_where(kernel::Value condition, Value value, const Point& point);
  kernel::Value choose(std::span<const Source> sources);
  kernel::Value reduce(Value value, const Point& point);
  kernel::Value iterate(Value value, const Point& point);
  kernel::Values run_loop(const Node& loop, kernel::Values arguments);
  kernel::Values run_every_branch(const Node& node, const kernel::Values& operands);
  kernel::Value elementwise(const Node& node, const kernel::Values& operands);
  kernel::Value convert(kernel::Value value, ElementType from, ElementType to);

  kernel::Builder& builder_;
  const Schedule& schedule_;
  bool strict_;
  Site site_;
  Indices indices_;
  Accesses accesses_;
  Values computed_here_;
  std::unordered_map<int, kernel::Values> registers_;
  std::unordered_map<Key, kernel::Value, KeyHash> memo_;
};

}  // namespace treadle
