#pragma once

#include "runtime/executable.h"

namespace treadle {

// A program with its arguments, and room for its results, in its device's memory.
class PreparedRun {
 public:
  // Leaves the tensors, which must outlive it, unchanged. Throws InvalidInput if their types are not the signature's.
  PreparedRun(const Executable& executable, std::span<const Tensor> arguments);

  void run(const CallContext& context = {});
  // Runs at least three times and for a few tenths of a second. Returns the seconds of each run, shortest first.
  std::vector<double> time();
  // On the CPU, these share the memory that the next run writes.
  std::vector<Tensor> results() const;

 private:
  void upload(size_t argument);
  void restore_donated();

  const Executable& executable_;
  std::span<const Tensor> originals_;
  Device& device_;
  std::vector<Tensor> inputs_, outputs_;  // Their data is the device's.
  std::vector<void*> arguments_, results_;
  bool has_run_ = false;
};

}  // namespace treadle
