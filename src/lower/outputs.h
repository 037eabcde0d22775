// What a nest does at the bottom of its loops: evaluating its outputs, and storing or accumulating them.
#pragma once

#include "lower/evaluator.h"

namespace treadle {

class Outputs {
 public:
  // Points of a nest's domain that are unrolled together. Those of one group feed one accumulator, in order.
  using Groups = std::vector<std::vector<Point>>;

  Outputs(const Nest& nest, Evaluator& evaluator) : nest_(nest), evaluator_(evaluator), builder_(evaluator.builder()) {}

  // Around the sequential loops. `across_lanes` says that one of those is the vector loop.
  void open_accumulators(size_t groups, int lanes, bool across_lanes);
  void close_accumulators(const Groups& groups);
  // Reads everything before it writes anything, which is what makes updates in place safe.
  void emit(const Groups& groups);

 private:
  using Accumulator = std::vector<kernel::Local>;
  struct Update {
    Source target;
    kernel::Values values;
  };

  kernel::Values initial_values(const Node& reduction);
  kernel::Values accumulate(const Output& output, const Accumulator& accumulator, const Point& at);
  kernel::Values scan_lanes(const Node& cumulative, const Accumulator& carry, const Point& at);
  kernel::Values reduce_lanes(const Graph& region, kernel::Values vectors);
  void scatter(const Node& node, const std::vector<Update>& updates);
  void store(const Output& output, const std::vector<Update>& updates);

  const Nest& nest_;
  Evaluator& evaluator_;
  kernel::Builder& builder_;
  std::vector<std::vector<Accumulator>> accumulators_;  // By output, then group.
  int lanes_ = 1;
  bool across_lanes_ = false;
};

}  // namespace treadle
