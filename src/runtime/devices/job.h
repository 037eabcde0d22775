// The processes that an MPI launcher started together.
//
// MPI has no way to say that a peer has failed, so each process keeps a thread that answers for it. A device that has
// waited a while asks what became of its peer, and gives up if that has failed, has ended, or does not answer.
#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "runtime/devices/mpi_module.h"

namespace treadle {

// How many processes the launcher's variables say there are; 1 if there is no launcher.
int launched_processes();

class Job {
 public:
  // Every process counts the runs of each program, so all call a run by the same name.
  struct RunName {
    uint64_t program, count;
    auto operator<=>(const RunName&) const = default;
  };
  // One device's part in a run.
  struct Part {
    RunName run;
    int64_t device;
    auto operator<=>(const Part&) const = default;
  };
  struct Fate {
    bool is_silent;  // Its process will not even finish the messages that are under way.
    std::string reason;
  };
  static constexpr int kFirstFreeTag = 1;

  // The first call loads MPI and waits for all other processes. Throws Unsupported if MPI is not to be had.
  static Job& join();
  // Tells whoever waits for this process, now or later, that it will run nothing more. Exiting does so too.
  static void leave();

  const mpi::Module& mpi() const { return mpi_; }
  int rank() const { return world_.rank; }
  int size() const { return world_.size; }
  int largest_tag() const { return world_.largest_tag; }
  // Throws RunFailed unless `complaint` is null.
  static void check(mpi::Complaint complaint);

  // Every process's value, by rank. All must call it.
  template <typename Plain>
  std::vector<Plain> all_gather(const Plain& own) const {
    std::vector<Plain> all(size());
    check(mpi_.all_gather(&own, all.data(), sizeof own));
    return all;
  }

  // `devices` are those of this process.
  RunName begin_run(uint64_t program, std::span<const int64_t> devices);
  // The device must have no receive under way. Only the first call for a part counts.
  void end_part(const Part& part, const std::optional<std::string>& failure);
  void end_run(const RunName& run);
  // Why a part that belongs to `rank` will never send or receive again, once that is known. Does not wait.
  std::optional<Fate> ask_after(const Part& part, int rank);

 private:
  using Clock = std::chrono::steady_clock;

  struct Note {
    enum class Kind : int32_t { Question, Busy, Failed, Ended, Left };

    Kind kind;
    int rank;  // The sender's.
    Part part;
    char reason[960];
  };
  struct Inquiry {
    std::optional<Clock::time_point> asked_at;  // Set until the answer comes.
    Clock::time_point answered_at;
    Note::Kind answer = Note::Kind::Busy;
    std::string reason;
  };
  struct Outgoing {
    Note note;
    mpi::Request request;
  };

  Job();
  void divide_cores() const;
  void serve();
  void handle(const Note& note);
  void send(const Note& note, int rank);
  bool close();

  const mpi::Module& mpi_;
  mpi::World world_{};
  const Clock::duration patience_;
  const pid_t process_;
  std::atomic<bool> has_left_{false}, is_closed_{false};
  std::thread server_;
  Note incoming_{};

  std::mutex mutex_;
  std::map<uint64_t, uint64_t> runs_begun_;  // By program.
  std::set<Part> running_;
  std::deque<std::pair<Part, std::string>> failures_;  // The latest.
  std::map<Part, Inquiry> inquiries_;
  std::set<int> silent_ranks_;
  std::list<Outgoing> outgoing_;
};

}  // namespace treadle
