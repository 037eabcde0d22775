// Products of tiles on a GPU's matrix cores.
#pragma once

#include "triton/team.h"

namespace treadle::triton {

bool suits_matrix_cores(const Product& product, const kernel::Gpu& gpu);
// By all of the block's threads, which then have to wait for each other.
void multiply_on_matrix_cores(kernel::Builder& builder, const Product& product, int64_t threads);

}  // namespace treadle::triton
