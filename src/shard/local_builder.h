#pragma once

#include "graph/builder.h"
#include "shard/layout.h"

namespace treadle::shard {

// Builds the graph that every device runs. A null mask is true everywhere.
class LocalBuilder : public Builder {
 public:
  explicit LocalBuilder(const Placement& placement) : placement(placement) {}

  // Of this device, as s64 scalars.
  Value position(const DeviceAxes& axes);
  Value window_start(const Span& span);
  // The indices in the whole array of this device's window.
  Value indices(const Span& span);

  // Where the elements of a local array have `dim` within `wanted`, as far as they are valid under `span`.
  Value mask(const Dims& dims, int64_t dim, const Span& span, Interval wanted);
  // Where they are valid at all.
  Value valid_mask(const Dims& dims, int64_t dim, const Span& span);
  Value both(Value mask, Value other);
  Value masked(Value mask, Value value, Value otherwise) { return mask ? select(mask, value, otherwise) : value; }

  // `array` with `part` at `start`, where a mask of the array's dims holds.
  Value overlay(Value array, Value part, const Values& start, Value mask);
  Value overlay_along(Value array, Value part, int64_t dim, int64_t start, Value mask);
  Value slice_at(Value array, int64_t dim, Value start, int64_t length);
  // Adds elements of no meaning, or with a negative number drops some.
  Value pad_along(Value array, int64_t dim, int64_t low, int64_t high);
  // Adding it changes nothing, not even the sign of a zero.
  Value no_share(ElementType element) { return scalar(element, -0.0); }
  Value index(int64_t value) { return integer(ElementType::S64, value); }
  // Integers of any type as s64, from `first` to `last`.
  Value clamped(Value integers, int64_t first, int64_t last);

  const Placement& placement;
  int64_t gathered_bytes = 0;  // Of the results of all-gathers so far.
};

}  // namespace treadle::shard
