#pragma once

#include "lower/kernels.h"
#include "lower/lower.h"

namespace treadle {

// The program so far, to which both the table of launches and generated control flow add.
struct Lowering {
  struct Call {
    int64_t position;
    Values arguments;  // The operands, and then the results.
    double work;
  };

  // The buffer that an alias stands for.
  int resolved(int buffer) const;
  Launch::Address address(int buffer) const;
  Kernel add_kernel(const Step& step, const Schedule& schedule);
  Call add_call(const Node& node);

  const Memory& memory;
  const PlanOptions& options;
  Profile* profile;
  CodeTable code;
  LoweredProgram lowered;
};

// In cycles.
double copy_work(Value value);

}  // namespace treadle
