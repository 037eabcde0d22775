// The kernel IR: SSA values that are scalars or short vectors, structured control flow, and mutable locals.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernel/gpu.h"

namespace treadle::kernel {

// The element is Bool, an integer of 8 to 64 bits, F32 or F64; F16 only for Convert to and from F32, and Bitcast.
// On a GPU, likewise BF16 and its native fp8 types; a Convert to fp8 needs a number that stays finite.
struct Type {
  ElementType element = ElementType::Bool;
  int lanes = 1;

  bool operator==(const Type&) const = default;
};

inline constexpr ElementType kAddress = ElementType::U64;

// clang-format off
enum class Op : uint8_t {
  // Pure. The type decides between signed, unsigned and float forms.
  Constant,     // The bits in `immediate`, in every lane.
  Lane,         // 0, 1, 2, ...
  Argument,     // Argument `immediate` of abi::Function.
  Parameter,    // Parameter `immediate` of a GPU's kernel: an address, or a number if it is S64.
  Table,        // The address of read-only words, those in `list`.
  Splat,
  Add, Subtract, Multiply, Negate, Abs,
  Divide, Remainder,  // For integers, the divisor must not be 0, nor -1 under the least value. No float Remainder.
  MultiplyAdd,        // One rounding.
  Min, Max,           // a < b ? a : b, and a > b ? a : b. So a NaN in either gives b.
  Sqrt, Floor, Ceil, Truncate, RoundToEven, CopySign,
  And, Or, Xor,
  ShiftLeft, ShiftRight,  // An amount that is not below the width gives any value.
  Popcount, CountLeadingZeros,
  Equal, NotEqual, Less, LessEqual,
  Select,
  Convert,  // As a C cast, but never to Bool. A float out of an integer's range gives any value.
  Bitcast,
  Shuffle,  // Lane i is lane list[i] of the operands laid end to end; -1 is any value.
  Any,      // Whether some lane is true.
  Read,     // A Load of memory that does not change while the function runs, so that it may be moved and shared.

  // Ordered: these stay where they are put.
  Load,   // (address, index[, mask]): from element index + immediate on. A vector index gathers. Masked lanes are 0.
  Store,  // (address, index, value[, mask]). A vector index scatters.
  Pin,    // Its operand. What is computed from it cannot be hoisted above it.
  Atomic,  // (address, index, value[, expected]): does the Atomic list[0] with the Ordering list[1]; gives the old value.
  Stack,  // The address of `immediate` bytes, aligned to 64, that last as long as the function runs.
  Local, Get, Set,
  If,       // (condition): runs its block if that holds, with Odds `immediate`.
  Loop,     // Its block, repeated until a Break.
  Break,    // (condition): leaves the innermost loop if it holds.
  Stopped,  // Whether the run has been told to stop.
  Clock,    // The processor's time stamp.
  Return,
  
  // On a GPU only. Every thread of a block must reach a Barrier, and every thread of a warp the two after it.
  Shared,    // The address of `immediate` bytes, aligned to 16, that the threads of a block share.
  Barrier,
  Exchange,  // (U32 value, S32 lane): the value in that lane of the warp.
  // (a, b, c): the warp's matrix instruction, a b + c, with 32 bytes of depth. a and b are vectors of U32 that hold
  // elements of types list[0] and list[1], and c is F32x4, all laid out as for NVIDIA's m16n8 or AMD's 16x16.
  Matrix,

  // On the host only.
  Function,  // The address of function `immediate`.
  Call,      // (function, arguments...)
  Routine,   // The address of the runtime's Routine `immediate`.
};
// clang-format on

// A GPU's kernel has just the last two, which are S32.
enum class Argument : uint8_t { Run, Buffers, Begin, End, Scratch, Thread, Block };
constexpr ElementType element_of(Argument which) {
  if (which >= Argument::Thread) return ElementType::S32;
  return which == Argument::Begin || which == Argument::End ? ElementType::S64 : kAddress;
}

enum class Atomic : uint8_t { Add, Min, Max, And, Or, Xor, Exchange, CompareExchange };
enum class Ordering : uint8_t { Relaxed, AcquireRelease };
enum class Odds : uint8_t { Unknown, Likely, Unlikely };
enum class Routine : uint8_t { ParallelFor, Contract, Call, Copy };

// An instruction's position in its function.
using Id = int32_t;
using Block = std::vector<Id>;

struct Instruction {
  Op op;
  Type type;
  std::vector<Id> operands;
  int64_t immediate = 0;
  std::vector<int64_t> list;
  Block block;

  bool operator==(const Instruction&) const = default;
};

// Has the signature abi::Function, or is a GPU's kernel. There, arrays behind different parameters do not overlap
// unless both are only read, and a load or store of a vector is aligned to the vector's size.
struct Function {
  std::string name;
  std::vector<Instruction> instructions;  // Operands come before their users.
  Block body;
  bool runs_once = false;  // So that its speed matters less than the time to compile it.
  int threads = 0;         // In each block of a GPU's kernel.
  int parameters = 0;      // Likewise; not all need be used.
};

// What the machine offers, as far as the choice of instructions and schedules depends on it.
struct Machine {
  int vector_bytes = 16;
  bool has_fma = false;
  bool has_half_conversion = false;  // Convert between F16 and F32.
  bool has_mask_registers = false;   // Masked loads and stores cost no more than plain ones.
  const Gpu* gpu = nullptr;
};

constexpr bool is_pure(Op op) { return op <= Op::Read; }
std::string_view name_of(Op op);
uint64_t hash_of(const Instruction& instruction);
std::string to_string(std::span<const Function> functions);

// Drops what no store, call or branch needs, and numbers the rest in program order.
Function sweep(Function function);

}  // namespace treadle::kernel
