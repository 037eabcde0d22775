#include "runtime/devices/job.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <charconv>
#include <filesystem>

#include "runtime/machine.h"
#include "runtime/thread_pool.h"
#include "support/error.h"
#include "support/hash.h"

namespace treadle {
namespace {

using namespace std::chrono_literals;

constexpr int kNoteTag = 0;
constexpr auto kServingInterval = 10ms, kAskingInterval = 100ms;
// The last message of a peer that has ended may still be on its way.
constexpr auto kTimeInFlight = 1s;
constexpr int kDefaultPatienceSeconds = 30;
// Whoever asks after an older one hears that it has ended, but not why.
constexpr size_t kRememberedFailures = 4096;

std::atomic<Job*> joined{nullptr};

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

std::optional<int> positive_number(std::string_view text) {
  int number = 0;
  const bool is_valid = std::from_chars(text.begin(), text.end(), number).ptr == text.end() && number > 0;
  return is_valid ? std::optional(number) : std::nullopt;
}

std::chrono::seconds configured_patience() {
  const std::string_view text = variable("TREADLE_MPI_TIMEOUT");
  const std::optional<int> seconds = text.empty() ? kDefaultPatienceSeconds : positive_number(text);
  if (!seconds) throw InvalidInput("TREADLE_MPI_TIMEOUT is '{}'; set it to a positive number of seconds", text);
  return std::chrono::seconds(*seconds);
}

const mpi::Module& load_module() {
  std::filesystem::path path = variable("TREADLE_MPI_MODULE");
  if (Dl_info own; path.empty() && dladdr(&joined, &own) != 0)
    path = std::filesystem::path(own.dli_fname).replace_filename("libtreadle_mpi.so");
  // Global, because MPI's own plugins expect to find its symbols.
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
  if (const void* module = library ? dlsym(library, mpi::kModuleSymbol) : nullptr)
    return *static_cast<const mpi::Module*>(module);
  throw Unsupported(
      "several processes need Treadle's MPI module, which did not load: {}. Install MPI (on Debian, libopenmpi-dev and "
      "openmpi-bin) and build Treadle again, or name a module in TREADLE_MPI_MODULE",
      dlerror());
}

}  // namespace

int launched_processes() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"})
    if (const std::optional<int> count = positive_number(variable(name))) return *count;
  return 1;
}

Job& Job::join() {
  static Job* const job = joined = new Job;  // Never destroyed: a run may go on during exit.
  if (job->process_ != getpid()) throw Unsupported("a forked child cannot take part in its parent's MPI job");
  return *job;
}

void Job::leave() {
  if (Job* job = joined) job->has_left_ = true;
}

void Job::check(mpi::Complaint complaint) {
  if (complaint) throw RunFailed("MPI failed: {}", complaint);
}

Job::Job() : mpi_(load_module()), patience_(configured_patience()), process_(getpid()) {
  check(mpi_.open(&world_, [] {
    if (Job* job = joined) job->close();
  }));
  if (size() != launched_processes()) {
    throw InvalidInput(
        "the launcher started {} processes, but MPI sees {}; use the launcher of the MPI that Treadle's "
        "module was built with",
        launched_processes(), size());
  }
  divide_cores();
  server_ = std::thread([this] { serve(); });
  const auto finalize = [](int /*status*/, void* job) {
    if (auto& self = *static_cast<Job*>(job); self.close()) self.mpi_.close();
  };
  on_exit(finalize, this);
}

// Ranks that the launcher has not bound to cores of their own would each start a thread for every core.
void Job::divide_cores() const {
  char host[256] = {};
  cpu_set_t cores{};
  gethostname(host, sizeof host - 1);
  sched_getaffinity(0, sizeof cores, &cores);
  const std::hash<std::string_view> hash;
  const uint64_t place = hash_combine(hash(host), hash({reinterpret_cast<const char*>(&cores), sizeof cores}));
  const auto sharers = static_cast<int>(std::ranges::count(all_gather(place), place));
  if (sharers > 1 && variable("TREADLE_THREADS").empty() && thread_count() == available_cores())
    set_thread_count(std::max(available_cores() / sharers, 1));
}

Job::RunName Job::begin_run(uint64_t program, std::span<const int64_t> devices) {
  const std::scoped_lock lock(mutex_);
  if (is_closed_) throw RunFailed("MPI has been finalized, so this process can no longer reach the others");
  const RunName run{program, runs_begun_[program]++};
  for (const int64_t device : devices) running_.insert({run, device});
  return run;
}

void Job::end_part(const Part& part, const std::optional<std::string>& failure) {
  const std::scoped_lock lock(mutex_);
  if (running_.erase(part) > 0 && failure) failures_.emplace_back(part, *failure);
  if (failures_.size() > kRememberedFailures) failures_.pop_front();
}

void Job::end_run(const RunName& run) {
  const std::scoped_lock lock(mutex_);
  running_.erase(running_.lower_bound({run, 0}), running_.upper_bound({run, INT64_MAX}));
  inquiries_.erase(inquiries_.lower_bound({run, 0}), inquiries_.upper_bound({run, INT64_MAX}));
}

std::optional<Job::Fate> Job::ask_after(const Part& part, int rank) {
  const std::scoped_lock lock(mutex_);
  const Clock::time_point now = Clock::now();
  Inquiry& inquiry = inquiries_[part];
  if (inquiry.asked_at && now - *inquiry.asked_at > patience_) silent_ranks_.insert(rank);
  if (silent_ranks_.contains(rank)) {
    return Fate{true, fmt::format("rank {} has not answered for {} s, and is taken to be dead", rank, patience_ / 1s)};
  }
  if (inquiry.answer == Note::Kind::Busy) {
    if (!inquiry.asked_at && now - inquiry.answered_at > kAskingInterval) {
      inquiry.asked_at = now;
      send({Note::Kind::Question, this->rank(), part}, rank);
    }
    return std::nullopt;
  }
  if (inquiry.answer == Note::Kind::Failed) return Fate{false, inquiry.reason};
  if (now - inquiry.answered_at < kTimeInFlight) return std::nullopt;
  if (inquiry.answer == Note::Kind::Left)
    return Fate{false, fmt::format("rank {} has exited without taking part", rank)};
  return Fate{false,
              fmt::format("device {} on rank {} ended its run without reaching this collective", part.device, rank)};
}

// If MPI fails here this process falls silent, which is how the others learn of it.
void Job::serve() {
  pthread_setname_np(pthread_self(), "treadle-mpi");
  const auto is_done = [&](mpi::Request& request) {
    mpi::Progress progress{};
    mpi_.test(&request, &progress);
    return progress.is_done;
  };
  for (mpi::Request request = 0;
       !mpi_.start_receive(&incoming_, sizeof incoming_, mpi::kAnyRank, kNoteTag, &request);) {
    for (bool is_cancelled = false; !is_done(request);) {
      if (is_closed_ && !std::exchange(is_cancelled, true)) mpi_.cancel(&request);
      if (!is_closed_) std::this_thread::sleep_for(kServingInterval);
    }
    if (is_closed_) return;
    const std::scoped_lock lock(mutex_);
    handle(incoming_);
    outgoing_.remove_if([&](Outgoing& sent) { return is_done(sent.request); });
  }
}

void Job::handle(const Note& note) {
  using enum Note::Kind;
  if (note.kind != Question) {
    if (const auto inquiry = inquiries_.find(note.part); inquiry != inquiries_.end())
      inquiry->second = {std::nullopt, Clock::now(), note.kind, note.reason};
    return;
  }
  Note answer{Busy, rank(), note.part};
  const RunName& run = note.part.run;
  if (const auto failure = std::ranges::find(failures_, note.part, &std::pair<Part, std::string>::first);
      failure != failures_.end()) {
    answer.kind = Failed;
    failure->second.copy(answer.reason, sizeof answer.reason - 1);
  } else if (!running_.contains(note.part) && run.count != UINT64_MAX) {
    answer.kind = run.count < runs_begun_[run.program] ? Ended : has_left_ ? Left : Busy;
  }
  send(answer, note.rank);
}

// A note that cannot be sent is never answered.
void Job::send(const Note& note, int rank) {
  Outgoing& sent = outgoing_.emplace_back(Outgoing{note});
  if (mpi_.start_send(&sent.note, sizeof sent.note, rank, kNoteTag, &sent.request)) outgoing_.pop_back();
}

// Goes on answering until every process has come this far. Returns whether they all have, so that MPI may be finalized.
bool Job::close() {
  if (process_ != getpid() || is_closed_) return false;
  has_left_ = true;
  // No run has this name, so any process that lives is busy with it. Each watches the next.
  constexpr Part kLife{{0, UINT64_MAX}, 0};
  const Clock::time_point start = Clock::now();
  const auto someone_is_dead = [&] {
    if (Clock::now() - start > kTimeInFlight) ask_after(kLife, (rank() + 1) % size());
    const std::scoped_lock lock(mutex_);
    return !silent_ranks_.empty();
  };
  mpi::Request barrier = 0;
  mpi::Progress progress{};
  mpi::Complaint complaint = mpi_.start_barrier(&barrier);
  while (!complaint && !progress.is_done && !someone_is_dead()) {
    std::this_thread::sleep_for(1ms);
    complaint = mpi_.test(&barrier, &progress);
  }
  is_closed_ = true;
  server_.join();
  return !complaint && progress.is_done;
}

}  // namespace treadle
