// The flags about running a program, which `treadle` and `treadle-run` share. They need no compiler.
#pragma once

#include <optional>

#include "cli/command.h"
#include "support/tensor.h"

namespace treadle::cli {

void declare_threads(Flags& flags);
void declare_inputs(Flags& flags, std::vector<std::string>& texts);
void declare_tolerance(Flags& flags, std::optional<double>& tolerance);

// Where results go.
class Outputs {
 public:
  void declare(Flags& flags);

  // Before the run, which a mistake in a flag would waste.
  void check(size_t results) const;
  void deliver(std::span<const Tensor> results) const;

 private:
  void deliver(size_t position, const Tensor& result) const;

  std::vector<std::string> outputs_;
};

}  // namespace treadle::cli
