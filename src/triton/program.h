// One program of a Triton kernel's grid, as a few kinds of op on small tensors whose sizes are powers of two. Calls are
// inlined. A pointer is an S64 that counts bytes, and block pointers and descriptors have become arithmetic on those.
#pragma once

#include <deque>

#include "kernel/ir.h"
#include "support/error.h"
#include "support/scalar_op.h"
#include "support/tensor_type.h"

namespace treadle::triton {

// A value's position in its program.
using Id = int32_t;
using Ids = std::vector<Id>;

inline constexpr ElementType kPointer = ElementType::S64;

enum class Kind : uint8_t {
  // Each element of these can be computed on its own.
  Constant,     // A scalar with the bits in `number`.
  Parameter,    // The address of the kernel's parameter `number`.
  FromInteger,  // Its operand, as a pointer that may be into any parameter.
  ProgramId,    // Along axis `number`.
  Iota,         // The position along axis `number`, as S32.
  Apply,        // `function` of the operands.
  Library,      // The function `text` of kernel/math/library.h.
  View,         // Axis i of the operand is axis axes[i] of the result, or has the size 1 if that is -1.
  Reshape,
  Gather,  // (values, positions) along axis `number`.
  Load,    // (pointers, mask); 0 where the mask is false.

  Store,   // (pointers, mask, values)
  Atomic,  // (pointers, mask, values[, expected]): gives the old values.
  Assert,  // (conditions), with the message `text`.
  Dot,     // (a, b, c): a b + c, all of one element type, on the last two axes.
  Reduce,  // Along axis `number`. The block combines two sets of scalars, in any order.
  Scan,    // Likewise, but in order; or backwards if `is_reversed`.
  If,      // (condition): the results of the first block, or else of the second.
  Loop,    // (states): as long as the first state is true, the block makes the next states. Gives the last.
};

struct Op;

struct Block {
  Ids arguments;
  std::vector<const Op*> ops;
  Ids results;
};

struct Op {
  Kind kind;
  Ids operands;
  int64_t number = 0;
  ScalarOp function = ScalarOp::Add;
  Dims axes;
  std::string text;
  bool is_reversed = false;
  kernel::Atomic atomic = kernel::Atomic::Add;
  kernel::Ordering ordering = kernel::Ordering::Relaxed;
  std::vector<Block> blocks;
  Ids results;
  Location location;

  bool is_pointwise() const { return kind <= Kind::Load; }
  bool accesses_memory() const { return kind == Kind::Load || kind == Kind::Store || kind == Kind::Atomic; }
};

struct Program {
  Block body;
  std::vector<TensorType> types;       // By value.
  std::vector<const Op*> definitions;  // Likewise; null for a block's argument.
  std::deque<Op> ops;                  // Of all blocks.

  Program() = default;
  Program(Program&&) noexcept = default;  // A copy would point into the original.
};

}  // namespace treadle::triton
