// The cost model of fusion: whether to compute a value at each of its reads, or to store it.
#pragma once

#include "plan/cone.h"

namespace treadle {

// The reader that is the end of the graph.
inline constexpr int kEnd = -1;

// A step's read of a value.
struct Read {
  int step;
  std::optional<Point> at;  // Nothing means that it must be stored.
  int depth = 0;            // How many inlined ops lie between it and the step's output.
};

// How often the code for a read stands in its step.
int64_t code_copies(const Step& step, const Point& at);

// A value and all its reads, which are sorted by step and each at a point.
class Inlining {
 public:
  Inlining(Value value, std::span<const Read> reads, std::span<const Step> steps, const kernel::Machine& machine)
      : value_(value), reads_(reads), steps_(steps), machine_(machine) {}

  // Whether no element would be computed twice, and no step would grow too long.
  bool is_free() const;
  // Why storing is better, or nothing if it is not. Storing is cheaper if the value can join a step's loops.
  std::optional<Reason> objection(const Cones& cones, bool can_join) const;

 private:
  bool has_room() const;
  bool is_read_by_rows() const;
  double evaluations(const Read& read) const;

  Value value_;
  std::span<const Read> reads_;
  std::span<const Step> steps_;
  const kernel::Machine& machine_;
};

}  // namespace treadle
