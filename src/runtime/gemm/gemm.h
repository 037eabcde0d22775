#pragma once

#include <functional>

#include "runtime/contraction.h"

namespace treadle::gemm {

using Prepared = std::function<void(const void* lhs, const void* rhs, void* result)>;

// Makes once the choices that `contract` makes on every call.
Prepared prepare(const Contraction& contraction);

}  // namespace treadle::gemm
