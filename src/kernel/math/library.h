// C's math functions by name, for users' kernels, which call them through their vendor's device library.
#pragma once

#include "kernel/builder.h"

namespace treadle::kernel::math {

// The name here of a device library's symbol: "asin" for __nv_asinf and __ocml_asin_f64. Empty if there is none.
std::string_view library_name(std::string_view symbol);
// 0 for an unknown name.
int library_arity(std::string_view name);
// On F32 or F64 values of one type, which the result has too: a predicate such as isnan gives 1 or 0.
Value library_function(std::string_view name, const Values& operands, bool strict);

}  // namespace treadle::kernel::math
