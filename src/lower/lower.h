#pragma once

#include "plan/buffers.h"
#include "runtime/gpu/program.h"

namespace treadle {

struct LoweredProgram {
  std::vector<Launch> launches;
  std::vector<kernel::Function> functions;
  std::vector<Contraction> contractions;
  std::vector<CallSite> calls;
  int64_t scratch_bytes = 0;
  double work = 0;  // In cycles; infinite if a loop's length is not known.

  // For a GPU, in place of launches and contractions.
  std::vector<gpu::Slot> slots;
  std::vector<gpu::Command> commands;
  int64_t workspace_bytes = 0;  // At the end of the arena.
};

// Time stamps, which code that is lowered with a profile writes as it runs.
struct Profile {
  struct Span {
    const Step* step;
    int64_t start, end;
  };
  static constexpr int64_t kMostSpans = 100'000;

  std::unordered_map<const Step*, int64_t> totals;
  // In the order in which they end. The last entry takes all that do not fit.
  std::vector<Span> spans{kMostSpans + 1};
  int64_t span_count = 0;
};

// Turns a plan into kernel IR: a function for each distinct nest and each outermost loop, and a table that runs them.
LoweredProgram lower(const Schedule& schedule, const Memory& memory, const PlanOptions& options,
                     Profile* profile = nullptr);

}  // namespace treadle
