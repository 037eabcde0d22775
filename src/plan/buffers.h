#pragma once

#include "plan/schedule.h"

namespace treadle {

struct PlannedBuffer {
  enum class Kind : uint8_t { Temporary, Argument, Result, Constant, Alias };

  Kind kind;
  int64_t bytes;
  int64_t place = 0;  // The offset in the arena, the position among its kind, or the buffer that it stands for.
};

struct Memory {
  std::vector<PlannedBuffer> buffers;
  std::vector<Range> lifetimes;  // By buffer.
  std::vector<Tensor> constants;
  std::vector<std::optional<int>> result_in_argument;
  int64_t argument_count = 0, arena_bytes = 0;
};

// Gives each value with Home::Memory a buffer, and adds to the schedule the copies that cannot be avoided.
Memory place_buffers(Schedule& schedule, const std::vector<bool>& donated);

}  // namespace treadle
