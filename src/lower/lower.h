#pragma once

#include "plan/buffers.h"
#include "runtime/executable.h"

namespace treadle {

struct LoweredProgram {
  std::vector<kernel::Function> functions;  // The entry point is the last.
  std::vector<Contraction> contractions;
  std::vector<CallSite> calls;
  int64_t scratch_bytes = 0;
  double work = 0;  // In cycles; infinite if a loop's length is not known.
};

// Turns a plan into kernel IR: a function for each distinct nest and each outermost loop, and one that runs them.
LoweredProgram lower(const Schedule& schedule, const Memory& memory, const PlanOptions& options);

}  // namespace treadle
