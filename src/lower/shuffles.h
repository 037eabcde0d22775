// Rearrangements of lanes. Each halves or doubles where it can, so that the members of a group share the steps.
#pragma once

#include "kernel/builder.h"

namespace treadle {

// Each of these gives nothing for a missing mask.
kernel::Value reversed(kernel::Value vector);
// The mask for vector `part` of those that hold `stride` elements for each lane.
kernel::Value spread(kernel::Value mask, int64_t stride, int64_t part);

// The vectors hold, end to end, one group of as many elements for each lane. Gives one member of every group.
kernel::Value deinterleave(kernel::Values vectors, int64_t member);
// The reverse, for all members. With as many members as lanes, this is a transposition.
kernel::Values interleave(const kernel::Values& members);

}  // namespace treadle
