// Index expressions as kernel values. At most one variable runs across the lanes of a vector.
#pragma once

#include "index/index.h"
#include "kernel/builder.h"

namespace treadle {

// index = the sum of `uniform`, `constant`, `stride` times the lane number, and `irregular` if there is one.
struct LoweredIndex {
  kernel::Values uniform;  // Scalars of one type, the most easily hoisted first.
  int64_t constant = 0, stride = 0;
  kernel::Value irregular;

  bool is_uniform() const { return stride == 0 && !irregular; }
};

class Indices {
 public:
  // Gives the element that a lookup names, as an integer of 8 bits or more.
  using LookUp = std::function<kernel::Value(const Atom& lookup)>;

  Indices(kernel::Builder& builder, LookUp look_up) : builder_(builder), look_up_(std::move(look_up)) {}

  kernel::Value variable(int id) const { return variables_[id]; }
  void bind(int id, kernel::Value value) { variables_[id] = value; }
  // While `body` runs, the variable is its bound value plus the lane number, and only the first
  // `active` lanes matter, or all of them if that is missing.
  void with_vector(int id, int lanes, kernel::Value active, const std::function<void()>& body);
  // While `body` runs, lookups are known to be within their limits.
  void with_trusted(const Point& lookups, const std::function<void()>& body);

  int lanes() const { return lanes_; }
  kernel::Value active_lanes() const { return active_; }
  kernel::Value mask() const { return mask_; }
  VariableSet varying() const { return varying_; }

  LoweredIndex lower(const Index& index);
  // S32 if that is wide enough, except that a CPU's scalars are always S64.
  kernel::Value value(const Index& index);
  // The part that differs between lanes.
  kernel::Value lane_offsets(const LoweredIndex& index);
  kernel::Value holds(const Bound& bound);
  kernel::Value holds(std::span<const Bound> bounds);

 private:
  ElementType scalar_type(const Index& index) const;
  kernel::Value value(const Atom& atom);
  kernel::Value looked_up(const Atom& atom);

  kernel::Builder& builder_;
  LookUp look_up_;
  std::array<kernel::Value, kMaxVariables> variables_;
  VariableSet varying_ = 0;
  int lanes_ = 1;
  kernel::Value active_, mask_;
  std::vector<const Atom*> trusted_;
};

}  // namespace treadle
