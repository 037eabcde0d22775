// Loads and stores whose address or index is a vector. They become plain vector accesses if the lanes turn out to be
// neighbours: at compile time where the arithmetic shows that, and else by a test as the kernel runs.
#pragma once

#include "kernel/builder.h"

namespace treadle::triton {

// A vector of addresses goes with an index of 0. Masked lanes are 0.
kernel::Value load_lanes(ElementType element, const kernel::Access& access);
void store_lanes(const kernel::Access& access, kernel::Value value);

kernel::Value lane_of(kernel::Value vector, int64_t lane);

}  // namespace treadle::triton
