// Runs a GPU's kernels on the host.
#pragma once

#include "runtime/gpu/program.h"

namespace treadle::gpu {

// A kernel's parameter. If it is an address, the kernel may touch `bytes` from there.
struct Parameter {
  uint64_t word;
  int64_t bytes = 0;
};

class Simulator {
 public:
  virtual ~Simulator() = default;

  // Runs to the end. Throws RunFailed, naming the kernel, block and thread, for an access out of bounds or a barrier
  // that only some threads reach. Thread-safe.
  virtual void launch(int64_t kernel, const Extents& blocks, std::span<const Parameter> parameters) const = 0;
};

// `code` must outlive it.
std::unique_ptr<Simulator> make_simulator(const Code& code);

}  // namespace treadle::gpu
