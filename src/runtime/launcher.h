// Runs executables on buffers. A short run happens at once on the caller's thread, where it costs no hand-off. A long
// one, or one whose arguments are not ready, joins the process's one queue, and the caller carries on.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/buffer.h"
#include "runtime/executable.h"

namespace treadle {

struct LaunchOptions {
  CallContext context;
  // Never queue. A program that calls back into its host must not, since the callback may wait for the queue.
  bool on_this_thread = false;
  std::span<const int64_t> keep_arguments;  // Positions that must not be donated.
};

struct Launched {
  std::vector<Buffer> results;
  Event done;
};

class Launcher : public std::enable_shared_from_this<Launcher> {
 public:
  explicit Launcher(std::shared_ptr<const Executable> executable);

  const Executable& executable() const { return *executable_; }
  const Signature& signature() const { return executable_->signature(); }

  // Erases the arguments that the program takes as donations. A run on this thread fails by throwing, and a queued one
  // through its events; so does an interrupted run that could have been queued.
  Launched launch(std::span<Buffer* const> arguments, const LaunchOptions& options) const;

 private:
  struct Run;

  void check(std::span<Buffer* const> arguments) const;
  bool can_start_now(std::span<Buffer* const> arguments) const;
  void take(std::span<Buffer* const> arguments, const LaunchOptions& options, Run& run) const;
  void execute(const Run& run, const CallContext& context) const;
  void enqueue(Run run, const CallContext& context, const Event& done) const;

  std::shared_ptr<const Executable> executable_;
  std::vector<std::shared_ptr<const TensorType>> result_types_;
  Dims argument_bytes_, result_bytes_;
  int64_t fresh_result_bytes_ = 0;
  // The compiler's estimate at first, and then the time of the last run.
  mutable std::atomic<double> expected_seconds_;
};

// A buffer with the same contents in memory of its own.
Buffer duplicate(Buffer& source);

}  // namespace treadle
