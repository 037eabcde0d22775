// The compiler's output for a GPU, as plain data. The host walks a tree of commands, and holds no generated code.
#pragma once

#include <array>

#include "runtime/executable.h"

namespace treadle::gpu {

using Extents = std::array<int64_t, 3>;

struct Kernel {
  std::string name;
  Extents threads{1, 1, 1};
  int64_t parameters = 0;  // Each is 8 bytes.
  int64_t shared_bytes = 0, dynamic_shared_bytes = 0;
};

struct Code {
  std::string target;  // Such as "sm_90" or "sim-gfx942".
  std::vector<Kernel> kernels;
  std::string image;    // PTX or HSACO.
  CodeImage simulated;  // For a simulator, in place of the image.
};

// An array in the GPU's memory. The buffers are the arena, the arguments, the results and the constants.
struct Slot {
  Launch::Address start;
  int64_t bytes;
};

struct Operand {
  static constexpr int64_t kNumber = -1;

  int64_t slot;
  int64_t number = 0;  // What is passed if there is no slot.
};

// Commands take effect in order.
struct Command {
  enum class Kind : uint8_t {
    Kernel,
    Copy,    // `count` bytes, to the first operand from the second.
    Call,    // Runs on the host, on copies of the operands and results. An aliased pair has one slot.
    While,   // Runs regions[0], reads the bool in its operand, and if that is true regions[1], again and again.
    Repeat,  // Runs regions[0] `count` times.
    Case,    // Runs the region that the int32 in its operand names, or else the last.
  };

  Kind kind;
  int64_t target = 0;  // The position of a kernel or a call.
  std::vector<Operand> operands;
  Extents blocks{1, 1, 1};
  int64_t count = 0;
  std::vector<std::vector<Command>> regions;
  // After each trip of a loop, each first slot takes the address that the second had, all at once.
  std::vector<std::pair<int, int>> rotation;
  // When the loop ends, the slots get back the addresses that they had before it. Then each second slot here is filled
  // from where the first had got to.
  std::vector<std::pair<int, int>> copies_after;
};

struct Program {
  Signature signature;  // Its temp_bytes is the size of the arena.
  Code code;
  std::vector<Slot> slots;  // Kernels count on each being aligned to 16 bytes.
  std::vector<Command> commands;
  std::vector<Tensor> constants;
  std::vector<CallSite> calls;
};

// Needs no driver: the GPU is first looked for when the program runs.
std::unique_ptr<Executable> load(Program program);

}  // namespace treadle::gpu
