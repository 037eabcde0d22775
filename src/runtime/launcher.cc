#include "runtime/launcher.h"

#include <pthread.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <utility>

#include "runtime/memory_check.h"
#include "runtime/task_queue.h"
#include "support/fork.h"
#include "support/stopwatch.h"

namespace treadle {
namespace {

// Handing a run to the queue and back wakes two threads, which in a virtual machine can take a tenth of this.
constexpr double kQueueingPaysFromSeconds = 4e-3;

// The runs in the queue. Their results are allocated already, so a caller may get only so far ahead.
class Backlog {
 public:
  static Backlog& instance() {
    static Backlog* backlog = [] {
      auto* first = new Backlog;
      on_exit([](int, void*) { instance().stop(); }, nullptr);
      pthread_atfork([] { instance().drain_briefly(); }, nullptr, [] { instance().abandon(); });
      return first;
    }();
    return *backlog;
  }

  void add(const Event& done, int64_t bytes) {
    const std::scoped_lock lock(mutex_);
    forget_finished();
    runs_.push_back({done, bytes});
    bytes_ += bytes;
  }

  void wait_for_room() {
    wait_while([&] { return runs_.size() > kMaxRuns || (runs_.size() > kMinRuns && bytes_ > kMaxBytes); });
  }

  void drain() {
    wait_while([&] { return !runs_.empty(); });
  }

 private:
  static constexpr size_t kMinRuns = 2, kMaxRuns = 32;
  static constexpr int64_t kMaxBytes = 32 << 20;

  struct Entry {
    Event done;
    int64_t bytes;
  };

  void forget_finished() {
    for (; !runs_.empty() && runs_.front().done.is_ready(); runs_.pop_front()) bytes_ -= runs_.front().bytes;
  }

  void drain_briefly() {
    wait_briefly([&] {
      const std::scoped_lock lock(mutex_);
      forget_finished();
      return runs_.empty();
    });
  }

  // At exit, since runs may be inside libraries that are about to shut down.
  void stop() {
    interrupt();
    drain_briefly();
  }

  // In a forked child, where the parent's runs would never end.
  void abandon() {
    const auto failure = std::make_exception_ptr(
        Cancelled("this array was still being computed when the process forked; wait for it before forking"));
    bytes_ = 0;
    for (const Entry& run : std::exchange(runs_, {}))
      if (!run.done.is_ready()) run.done.finish(failure);
  }

  void wait_while(FunctionRef<bool()> too_full) {
    while (true) {
      std::unique_lock lock(mutex_);
      forget_finished();
      if (!too_full()) return;
      const Event oldest = runs_.front().done;
      lock.unlock();
      oldest.wait();
    }
  }

  ForkSafeMutex mutex_;
  std::deque<Entry> runs_;
  int64_t bytes_ = 0;
};

void wait_for_queued_runs() { Backlog::instance().drain(); }

class CopyExecutable final : public Executable {
 public:
  CopyExecutable(const TensorType& type, Device& device)
      : signature_{.name = "copy", .arguments = {type}, .results = {type}}, device_(device) {
    constexpr double kBytesPerSecond = 1e10;
    signature_.estimated_seconds = static_cast<double>(type.bytes()) / kBytesPerSecond;
  }

  const Signature& signature() const override { return signature_; }
  Device& device() const override { return device_; }

  void run(std::span<void* const> arguments, std::span<void* const> results, const CallContext&) const override {
    device_.copy(results[0], arguments[0], signature_.results[0].bytes(), Device::Direction::Within);
  }

 private:
  Signature signature_;
  Device& device_;
};

}  // namespace

// Everything that one run needs, held until it ends.
struct Launcher::Run {
  // A donated argument that cannot be overwritten where it is.
  struct Copy {
    size_t argument;
    std::shared_ptr<Storage> from;
  };

  Device& device;
  std::vector<std::shared_ptr<Storage>> arguments, results;
  std::vector<Copy> copies;
  std::vector<Event> inputs;   // Their failure is the run's.
  std::vector<Event> earlier;  // Queued uses of memory that the run overwrites.
  std::vector<Pin> pins;

  void for_each_input(FunctionRef<void(const std::shared_ptr<Storage>&)> visit) const {
    for (const auto& storage : arguments) visit(storage);
    for (const Copy& copy : copies) visit(copy.from);
  }
};

Launcher::Launcher(std::shared_ptr<const Executable> executable)
    : executable_(std::move(executable)), expected_seconds_(signature().estimated_seconds) {
  for (const TensorType& type : signature().arguments) argument_bytes_.push_back(type.bytes());
  for (const TensorType& type : signature().results) {
    if (!signature().home_of_result(result_types_.size())) fresh_result_bytes_ += type.bytes();
    result_types_.push_back(std::make_shared<TensorType>(type));
    result_bytes_.push_back(type.bytes());
  }
}

Launched Launcher::launch(std::span<Buffer* const> arguments, const LaunchOptions& options) const {
  // A handler that a running program has called cannot wait for the queue, which may be waiting for it.
  const bool may_queue = !options.on_this_thread && !Interruptible::current();
  Run run{executable_->device()};
  require_memory(signature(), run.device, may_queue ? wait_for_queued_runs : nullptr);
  run.results.reserve(result_bytes_.size());
  for (size_t i = 0; i < result_bytes_.size(); ++i) {
    const bool fresh = !signature().home_of_result(i);
    run.results.push_back(fresh ? std::make_shared<Storage>(run.device, result_bytes_[i]) : nullptr);
  }
  Launched launched;
  launched.results.reserve(run.results.size());

  std::unique_lock lock(Buffer::mutex());
  check(arguments);
  const bool queued = may_queue && (expected_seconds_ >= kQueueingPaysFromSeconds || !can_start_now(arguments));
  if (queued) launched.done = Event::pending();
  take(arguments, options, run);
  for (size_t i = 0; i < run.results.size(); ++i) {
    if (const std::optional<int> home = signature().home_of_result(i)) run.results[i] = run.arguments[*home];
    launched.results.emplace_back(result_types_[i], run.results[i], launched.done);
  }

  if (queued) {
    enqueue(std::move(run), options.context, launched.done);
    lock.unlock();
    Backlog::instance().wait_for_room();
  } else {
    run.pins.reserve(run.arguments.size() + run.copies.size());
    run.for_each_input([&](const std::shared_ptr<Storage>& storage) { run.pins.emplace_back(storage); });
    lock.unlock();
    try {
      execute(run, options.context);
    } catch (const Cancelled&) {
      if (!may_queue) throw;
      // As for a queued run. The host then meets its own signal first, and not an error in place of that.
      launched.done = Event::pending();
      launched.done.finish(std::current_exception());
      for (Buffer& result : launched.results) result.ready_ = launched.done;
    }
  }
  return launched;
}

void Launcher::check(std::span<Buffer* const> arguments) const {
  const Signature& program = signature();
  if (arguments.size() != program.arguments.size()) {
    throw InvalidInput("{} takes {} arguments, but got {}", program.name, program.arguments.size(), arguments.size());
  }
  static int64_t launch_number = 0;
  ++launch_number;
  const auto reject_second_use = [&](size_t i) {
    if (arguments[i]->last_donation_ != launch_number) return;
    throw InvalidInput("Attempt to use a buffer that is also donated in the same call: argument {} of {}. Pass a copy",
                       i, program.name);
  };
  for (size_t i = 0; i < arguments.size(); ++i) {
    const TensorType& expected = program.arguments[i];
    arguments[i]->live_storage();
    // Hosts have no token type, and pass any array for one.
    if (expected.element != ElementType::Token && arguments[i]->type() != expected &&
        arguments[i]->type().bytes() != argument_bytes_[i]) {
      throw InvalidInput("argument {} of {} must be {}, but is {}", i, program.name, expected, arguments[i]->type());
    }
    if (!program.is_donated(i)) continue;
    reject_second_use(i);
    arguments[i]->last_donation_ = launch_number;
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!program.is_donated(i)) reject_second_use(i);
  }
}

bool Launcher::can_start_now(std::span<Buffer* const> arguments) const {
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!arguments[i]->ready_.is_ready()) return false;
    if (signature().is_donated(i) && !arguments[i]->storage_->last_queued_use.is_ready()) return false;
  }
  return true;
}

void Launcher::take(std::span<Buffer* const> arguments, const LaunchOptions& options, Run& run) const {
  const auto is_given_up = [&](size_t i) {
    return signature().is_donated(i) && arguments[i]->views_.empty() &&
           std::ranges::find(options.keep_arguments, i) == options.keep_arguments.end();
  };
  run.arguments.reserve(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Buffer& buffer = *arguments[i];
    const std::shared_ptr<Storage>& storage = run.arguments.emplace_back(buffer.storage_);
    if (buffer.ready_ != Event() && (run.inputs.empty() || run.inputs.back() != buffer.ready_)) {
      run.inputs.push_back(buffer.ready_);
    }
    if (!signature().is_donated(i)) continue;
    if (is_given_up(i) && storage->is_writable_by(run.device) && storage->pins == 0) {
      run.earlier.push_back(storage->last_queued_use);
    } else {
      run.copies.push_back({i, storage});
      run.arguments.back() = std::make_shared<Storage>(run.device, argument_bytes_[i]);
    }
  }
  // Only now, so that running out of memory above costs the caller nothing.
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (is_given_up(i)) arguments[i]->storage_.reset();
  }
}

void Launcher::execute(const Run& run, const CallContext& context) const {
  for (const Event& use : run.earlier) use.wait();
  for (const Event& input : run.inputs) {
    if (const std::exception_ptr failure = input.wait()) std::rethrow_exception(failure);
  }
  const Stopwatch stopwatch;
  for (const auto& [argument, from] : run.copies) {
    from->copy_to(run.device, run.arguments[argument]->data(), argument_bytes_[argument]);
  }
  std::vector<void*> addresses;
  addresses.reserve(run.arguments.size() + run.results.size());
  for (const auto& storage : run.arguments) addresses.push_back(storage->data_on(run.device));
  for (const auto& storage : run.results) addresses.push_back(storage->data_to_overwrite());
  const std::span all(addresses);
  executable_->run(all.first(run.arguments.size()), all.last(run.results.size()), context);
  expected_seconds_.store(stopwatch.seconds(), std::memory_order_relaxed);
}

void Launcher::enqueue(Run run, const CallContext& context, const Event& done) const {
  static TaskQueue queue("treadle-queue", 1);
  const auto held = std::make_shared<Run>(std::move(run));
  queue.push([self = shared_from_this(), held, context, done] {
    std::exception_ptr failure;
    try {
      self->execute(*held, context);
    } catch (...) {
      failure = std::current_exception();
    }
    {
      std::unique_lock lock(Buffer::mutex());  // The launch may still be reading the run.
      const Run finished = std::move(*held);
      lock.unlock();
    }
    queue.stay_available([&] { done.finish(failure); });
  });
  held->for_each_input([&](const std::shared_ptr<Storage>& storage) { storage->last_queued_use = done; });
  Backlog::instance().add(done, fresh_result_bytes_);
}

Buffer duplicate(Buffer& source) {
  const auto launcher = std::make_shared<Launcher>(std::make_unique<CopyExecutable>(source.type(), source.device()));
  return std::move(launcher->launch(std::array{&source}, {}).results[0]);
}

}  // namespace treadle
