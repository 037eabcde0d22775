// The contract between the runtime and a GPU's kernel that has been compiled for the host.
//
// No thread has a stack of its own. It runs from one point of the kernel to the next barrier or warp instruction, and
// returns; what it still needs is in the block's frames.
#pragma once

#include <cstddef>

#include "runtime/abi.h"
#include "runtime/gpu/simulator.h"

namespace treadle::gpu {

// What a thread waits for.
enum class Wait : uint8_t { Nothing, Finished, Barrier, Exchange, Ballot, Mma, Mfma };

// Where and why a thread has stopped. It starts from all zeros.
struct Stop {
  Wait wait : 7;
  uint8_t needs_all : 1;  // Otherwise, threads that have finished or gone another way are not waited for.
  uint32_t point : 24;

  bool operator==(const Stop&) const = default;
};
static_assert(sizeof(Stop) == 4);

// The frames start with these rows, which have a word for each thread. A warp instruction finds its operands there, and
// leaves its results from kOperands on.
enum Row : uint8_t {
  kStops,
  kMembers,   // The lanes that take part, as in PTX; 0 if they are not named. For matrices, a_type << 8 | b_type.
  kOperands,  // Exchange: value, lane. Ballot: predicate. Matrices: c, then a, then b.
  kRowCount = kOperands + 10,
};

struct Access {
  enum class Space : uint8_t { Any, Global, Shared };

  Space space;
  bool writes;
  uint16_t alignment;
};

struct Block {
  const Parameter* parameters;
  std::byte* shared;
  std::byte* frames;  // Both are aligned to 64.
  int32_t position[3];
  // Returns only if the access is sound. `array` is what the address was made from, or null if that is not known.
  void (*check)(Block* block, const std::byte* address, int64_t bytes, Access access, const std::byte* array,
                int64_t array_bytes);
  // Between F32 and a smaller float, as StableHLO converts.
  uint32_t (*convert)(uint32_t bits, ElementType from, ElementType to);
};

// Runs thread (x, y, z) on from `point`, and gives its next Stop.
using Step = uint32_t (*)(Block* block, uint32_t point, int32_t x, int32_t y, int32_t z);
// In place of a point: asks for the size of the frames.
inline constexpr uint32_t kFrameBytes = ~0U;

// If the kernel has a step: runs all threads on from `point`, and stores their stops. Otherwise it runs `count` blocks
// along x from start to end.
using Sweep = void (*)(const Block* block, uint32_t point, int32_t count);

// A user's kernel that has been compiled for the CPU.
struct SweptKernel {
  Sweep sweep;
  Step step;  // For threads that have gone different ways. Null if they cannot.
  const char* name;
  Extents threads, blocks;
  int64_t parameters, shared_bytes, frame_bytes;
};

// Runs the blocks [begin, end), unless told to stop. Throws RunFailed if threads wait for each other in vain.
void sweep_blocks(const SweptKernel& swept, void* const* buffers, int64_t begin, int64_t end,
                  const std::atomic<int32_t>& stop);

}  // namespace treadle::gpu
