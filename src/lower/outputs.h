// What a nest does at the bottom of its loops: evaluating its outputs, and storing or accumulating them.
#pragma once

#include "lower/evaluator.h"
#include "plan/footprint.h"

namespace treadle {

class Outputs {
 public:
  // Points of a nest's domain that are unrolled together. Those of one group feed one accumulator, in order.
  using Groups = std::vector<std::vector<Point>>;

  Outputs(const Nest& nest, Evaluator& evaluator) : nest_(nest), evaluator_(evaluator), builder_(evaluator.builder()) {}

  // Around the sequential loops. `across_lanes` says that one of those is the vector loop.
  void open_accumulators(size_t groups, int lanes, bool across_lanes);
  // The same where several threads each take a part of those loops, and `combine_accumulators` joins their totals.
  void open_shared_accumulators(size_t groups, kernel::Value is_first_thread);
  void combine_accumulators(const std::function<kernel::Values(const Graph& reducer, kernel::Values)>& combine);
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
  kernel::Value is_first_thread_;
};

// A point of a nest's domain, with the dims that are 1 long put back.
Point visited_point(const Output& output, const Point& in_domain);
// The points of the domain at which the `unrolled` axes take all their values. The others keep their `variables`.
Outputs::Groups unrolled_points(std::span<const Axis> axes, std::span<const int> unrolled, const Point& domain_at,
                                Point variables);

}  // namespace treadle
