#include "compiler/observed.h"

#include <mutex>

#include "compiler/compilation.h"
#include "support/stopwatch.h"

namespace treadle {
namespace {

class ObservedExecutable final : public Observed {
 public:
  ObservedExecutable(const Module& module, const Settings& settings, Trace& trace)
      : profile_(module.placement.devices == 1 && settings.target == "cpu" ? std::make_unique<Profile>() : nullptr),
        compilation_(module, settings, trace, profile_.get()),
        executable_(compilation_.finish(trace)),
        stages_(trace.stages()) {}

  const Signature& signature() const override { return executable_->signature(); }
  Device& device() const override { return executable_->device(); }

  void run(std::span<void* const> arguments, std::span<void* const> results,
           const CallContext& context) const override {
    std::unique_lock lock(mutex_, std::defer_lock);
    if (profile_) {
      lock.lock();
      profile_->span_count = 0;
    }
    const Stopwatch stopwatch;
    executable_->run(arguments, results, context);
    const double seconds = stopwatch.seconds();
    if (!lock) lock.lock();
    if (context.device == 0) run_seconds_.push_back(seconds);
  }

  Explanation explanation() const override {
    const std::scoped_lock lock(mutex_);
    Explanation explanation = explain(compilation_, stages_, profile_.get());
    explanation.run_seconds = run_seconds_;
    std::ranges::sort(explanation.run_seconds);
    return explanation;
  }

 private:
  std::unique_ptr<Profile> profile_;
  Compilation compilation_;
  std::unique_ptr<Executable> executable_;
  std::vector<StageTime> stages_;
  mutable std::mutex mutex_;
  mutable std::vector<double> run_seconds_;
};

}  // namespace

std::unique_ptr<Observed> observe(const Module& module, const Settings& settings, Trace& trace) {
  return std::make_unique<ObservedExecutable>(module, settings, trace);
}

}  // namespace treadle
