// The graph's elementwise operations in terms of the kernel IR's few, for every element type but the complex ones.
#pragma once

#include "kernel/builder.h"
#include "support/scalar_op.h"

namespace treadle::kernel {

// How an element is held in a kernel value: as its bits in memory. Floats narrower than F32 are U8 or U16, and
// integers narrower than a byte and tokens are U8. Everything else is itself.
inline ElementType register_type(ElementType element) {
  if (element == ElementType::Bool) return element;
  if (is(element, kFloat) && bit_width(element) < 32)
    return byte_width(element) == 1 ? ElementType::U8 : ElementType::U16;
  return bit_width(element) < 8 || element == ElementType::Token ? ElementType::U8 : element;
}

// `operand_type` is that of the last operand. In strict mode subnormals are honoured; otherwise the processor flushes
// those of F32 and F64.
Value emit_elementwise(ScalarOp function, ElementType operand_type, ElementType result_type, const Values& operands,
                       bool strict);

}  // namespace treadle::kernel
