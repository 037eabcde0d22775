// Between the bits of an element (register_type) and a value that the kernel IR can compute with.
#pragma once

#include "kernel/builder.h"

namespace treadle::kernel::math {

// Floats narrower than F32 become F32 (F8E8M0FNU becomes F64), and integers narrower than a byte S8 or U8.
Value unpack(Value bits, ElementType type);
// From what `unpack` gives: floats are rounded and integers wrap.
Value pack(Value value, ElementType type);
// StableHLO's convert, from bits to bits, with one rounding.
Value convert_element(Value bits, ElementType from, ElementType to);

}  // namespace treadle::kernel::math
