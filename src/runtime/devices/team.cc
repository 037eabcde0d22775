#include "runtime/devices/team.h"

#include "runtime/devices/job.h"
#include "runtime/event.h"
#include "runtime/task_queue.h"
#include "runtime/thread_pool.h"
#include "runtime/waiting.h"
#include "support/hash.h"

namespace treadle {
namespace {

// Waking a thread for each device takes about as long.
constexpr double kThreadsPayFromSeconds = 50e-6;
constexpr std::chrono::microseconds kSpinTime{200};

std::vector<DeviceAddress> spread(int64_t devices, int processes) {
  if (ceil_div(devices, processes) > kMostLocalDevices) {
    throw ResourceExhausted("the program needs {} devices, but a process has at most {}; start more with mpirun",
                            devices, kMostLocalDevices);
  }
  std::vector<DeviceAddress> addresses;
  for (int process = 0; process < processes; ++process)
    for (int index = 0; std::ssize(addresses) < ceil_div(devices * (process + 1), processes); ++index)
      addresses.push_back({process, index});
  return addresses;
}

Signature repeated(const Signature& one, int times) {
  Signature all{.name = one.name,
                .temp_bytes = product(std::array<int64_t, 2>{one.temp_bytes, times}),
                .code_bytes = one.code_bytes,
                .estimated_seconds = one.estimated_seconds * times,
                .has_custom_calls = one.has_custom_calls,
                .largest_buffers = one.largest_buffers};
  for (int i = 0; i < times; ++i) {
    const auto first_argument = static_cast<int>(all.arguments.size());
    for (size_t k = 0; k < one.arguments.size(); ++k) {
      all.arguments.push_back(one.arguments[k]);
      all.donated.push_back(one.is_donated(k));
    }
    for (size_t k = 0; k < one.results.size(); ++k) {
      const std::optional<int> home = one.home_of_result(k);
      all.results.push_back(one.results[k]);
      all.result_in_argument.push_back(home ? std::optional(first_argument + *home) : std::nullopt);
    }
  }
  return all;
}

class TeamExecutable final : public Executable {
 public:
  TeamExecutable(const Executable& program, const Team& team)
      : program_(program),
        team_(team),
        signature_(repeated(program.signature(), static_cast<int>(team.local().size()))) {}

  const Signature& signature() const override { return signature_; }
  Device& device() const override { return program_.device(); }

  void run(std::span<void* const> arguments, std::span<void* const> results,
           const CallContext& context) const override {
    const Signature& one = program_.signature();
    const std::unique_ptr<Transport> connected = context.transport ? nullptr : team_.connect(one);
    Transport& transport = context.transport ? *context.transport : *connected;
    const auto run_device = [&](size_t i, const CallContext& own) {
      program_.run(arguments.subspan(i * one.arguments.size(), one.arguments.size()),
                   results.subspan(i * one.results.size(), one.results.size()), own);
    };
    // Only a call can wait for another device.
    if (one.has_custom_calls || signature_.estimated_seconds >= kThreadsPayFromSeconds)
      return team_.run(transport, context, run_device);
    for (size_t i = 0; i < team_.local().size(); ++i) run_device(i, context);
  }

 private:
  const Executable& program_;
  const Team& team_;
  Signature signature_;
};

// What the threads of one run share. Those that end last may outlive the run.
struct SharedOutcome {
  explicit SharedOutcome(int64_t devices) : running(devices) {}

  std::atomic<int64_t> running;
  std::atomic<bool> has_failed{false};
  std::exception_ptr failure;
  Event done = Event::pending();
};

}  // namespace

Team Team::in_this_process(int64_t devices) { return {spread(devices, 1), 0}; }

Team Team::in_launched_processes(int64_t devices) {
  if (launched_processes() == 1) return in_this_process(devices);
  const Job& job = Job::join();
  return {spread(devices, job.size()), job.rank()};
}

Team::Team(std::vector<DeviceAddress> addresses, int own_process) : addresses_(std::move(addresses)) {
  for (int64_t device = 0; device < size(); ++device) {
    const auto [process, index] = addresses_[device];
    if (process == own_process) local_.push_back(device);
    widest_process_ = std::max(widest_process_, index + 1);
    hash_ = hash_combine(hash_combine(hash_, process), index);
  }
}

std::unique_ptr<Transport> Team::connect(const Signature& program) const {
  if (!spans_processes()) return thread_transport(size());
  // Not the code, in which processes may differ by a constant or a callback.
  uint64_t name = hash_combine(hash_, std::hash<std::string>()(program.name));
  for (const auto* types : {&program.arguments, &program.results})
    for (const TensorType& type : *types) name = hash_combine(name, type.bytes());
  return mpi_transport(*this, name);
}

void Team::run(Transport& transport, const CallContext& context, Work work) const {
  static TaskQueue threads("treadle-device", TaskQueue::kThreadForEachTask);
  const auto count = static_cast<int>(local_.size());
  const auto outcome = std::make_shared<SharedOutcome>(count);
  // Another device's failure may be just the echo of this one, so it is kept before they hear of it.
  const auto finish = [this, &transport, outcome](int i, const std::exception_ptr& failure) {
    if (failure && !outcome->has_failed.exchange(true)) outcome->failure = failure;
    transport.finish(local_[i], failure);
    if (--outcome->running == 0) outcome->done.finish();
  };
  const auto run_device = [this, &transport, &context, finish, work, count](int i) {
    std::exception_ptr failure;
    try {
      const ThreadShare share(i, count);
      CallContext own = context;
      own.device_number = local_[i];
      own.device = addresses_[local_[i]].index;
      own.transport = &transport;
      work(i, own);
    } catch (...) {
      failure = std::current_exception();
    }
    finish(i, failure);
  };
  for (int i = 1; i < count; ++i) {
    try {
      threads.push([run_device, i] { run_device(i); });
    } catch (...) {
      finish(i, std::current_exception());
    }
  }
  if (count == 0) return;
  run_device(0);
  if (!spin_until([&] { return outcome->done.is_ready(); }, kSpinTime, count > thread_count())) outcome->done.wait();
  if (outcome->failure) std::rethrow_exception(outcome->failure);
}

std::unique_ptr<Executable> on_team(const Executable& program, const Team& team) {
  return std::make_unique<TeamExecutable>(program, team);
}

}  // namespace treadle
