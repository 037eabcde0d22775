// Functions of F32 and F64 values, within 2 ulp and with C's special values (docs/numerics.md). Where there is a
// `strict`, false promises that the processor treats subnormals as zero.
#pragma once

#include "kernel/builder.h"

namespace treadle::kernel::math {

// exponential.cc
Value exp(Value x);
Value exp2(Value x);
Value expm1(Value x);
Value logistic(Value x);
Value tanh(Value x);
Value erf(Value x);
Value log(Value x, bool strict);
Value log2(Value x, bool strict);
Value log1p(Value x);
Value pow(Value x, Value y, bool strict);

// trigonometric.cc
Value sin(Value x);
Value cos(Value x);
Value tan(Value x);
Value atan2(Value y, Value x);

// algebraic.cc
Value maximum(Value a, Value b);
Value minimum(Value a, Value b);
Value cbrt(Value x);
Value fmod(Value x, Value y, bool strict);

}  // namespace treadle::kernel::math
