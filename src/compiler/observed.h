#pragma once

#include "compiler/explanation.h"
#include "runtime/executable.h"

namespace treadle {

// A program that times itself. On one CPU device it times each step too, and then its runs take turns.
class Observed : public Executable {
 public:
  virtual Explanation explanation() const = 0;
};
// `trace` has seen the import end.
std::unique_ptr<Observed> observe(const Module& module, const Settings& settings, Trace& trace);

}  // namespace treadle
