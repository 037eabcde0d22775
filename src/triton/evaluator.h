#pragma once

#include <map>

#include "triton/faults.h"

namespace treadle::triton {

// Emits the element of a value at a point: from a register or a tile, or else by its formula. That fuses every chain of
// elementwise ops, views and loads into the loop that reads it.
class Evaluator {
 public:
  Evaluator(kernel::Builder& builder, const Program& program, Team& team, Faults& faults, Values program_id,
            bool strict);

  bool is_strict() const { return strict_; }

  void hold(Id scalar, Value value) { registers_[scalar] = value; }
  void hold(Id tensor, Tile tile) { tiles_[tensor] = std::move(tile); }
  const Tile& tile(Id tensor) const { return *tiles_[tensor]; }

  Value at(Id value, const Point& point);
  Values at(const Ids& values, const Point& point);
  // Where an access goes at this point, with its mask.
  kernel::Access access(const Op& op, const Point& point, ElementType element);
  // Applies the block of a reduction or a scan, whose scalars may be vectors here.
  Values combine(const Block& block, const Values& first, const Values& second);
  // The mask of a load that the value's formula makes at the value's own point, if there is one.
  std::optional<Id> mask_within(Id value) const;
  // Where the mask is a vector, emits `body` three times: for when all its lanes are true, none is, or some are. In the
  // first two it is a constant, so that accesses need no mask and what is computed from padding leaves the loop.
  void split_on(std::optional<Id> mask, const Point& point, FunctionRef<void()> body);
  // To be called when memory may have changed.
  void forget() { known_.clear(); }

 private:
  Value& known(Id value, const Point& point);
  Value compute(const Op& op, const Point& point);

  kernel::Builder& builder_;
  const Program& program_;
  Team& team_;
  Faults& faults_;
  Values program_id_;
  bool strict_;
  Values registers_;
  std::vector<std::optional<Tile>> tiles_;
  std::map<std::vector<kernel::Id>, Value> known_;  // By the value, and then the point.
};

}  // namespace treadle::triton
