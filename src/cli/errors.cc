#include "cli/errors.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <iostream>

#include "cli/checks.h"
#include "compiler/reproducer.h"

namespace treadle::cli {
namespace {

// Made beforehand, since a signal handler may not allocate.
class Reproducer {
 public:
  explicit Reproducer(std::string_view program) : program_(program), outer_(current_) {
    if (program.empty()) return;
    path_ = reproducer_path(program);
    current_ = this;
  }
  Reproducer(const Reproducer&) = delete;
  ~Reproducer() { current_ = outer_; }

  // The path, or null.
  static const char* save_current() {
    const Reproducer* const saved = current_;
    if (!saved) return nullptr;
    unlink(saved->path_.c_str());
    const int file = open(saved->path_.c_str(), O_WRONLY | O_CREAT | O_EXCL, 0600);
    const bool is_whole = write(file, saved->program_.data(), saved->program_.size()) == std::ssize(saved->program_);
    return is_whole ? saved->path_.c_str() : nullptr;
  }

 private:
  static inline std::atomic<const Reproducer*> current_;

  std::string_view program_;
  std::string path_;
  const Reproducer* outer_;
};

void on_crash(int number) {
  static std::atomic_flag is_reported;
  while (is_reported.test_and_set()) pause();
  const auto say = [](auto... texts) { ((std::ignore = write(STDERR_FILENO, texts, std::strlen(texts))), ...); };
  say("treadle: internal error: ", sigdescr_np(number), "\nThis is a bug in Treadle. Please report it");
  if (const char* path = Reproducer::save_current()) say(", with your settings and the reproducer ", path);
  say("\n");
  _exit(static_cast<int>(ExitStatus::Bug));
}

ExitStatus report(ExitStatus status, std::string_view message) {
  std::cerr << "treadle: " << message << '\n';
  return status;
}

}  // namespace

void report_crashes() {
  // Room for the handler when the main thread has run out of stack.
  static std::array<std::byte, 1 << 16> room;
  const stack_t stack{.ss_sp = room.data(), .ss_size = room.size()};
  sigaltstack(&stack, nullptr);
  struct sigaction action = {};
  action.sa_handler = on_crash;
  action.sa_flags = SA_ONSTACK;
  for (const int number : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT}) sigaction(number, &action, nullptr);
}

ExitStatus reporting_errors(FunctionRef<ExitStatus()> work, std::string_view program) {
  try {
    const Reproducer reproducer(program);
    return work();
  } catch (const CheckFailed& error) {
    return report(ExitStatus::CheckFailed, error.what());
  } catch (const std::bad_alloc&) {
    return report(ExitStatus::BadInput, "out of memory");
  } catch (const std::exception& error) {
    return is_bug(error) ? report(ExitStatus::Bug, report_bug(error.what(), program))
                         : report(ExitStatus::BadInput, error.what());
  }
}

}  // namespace treadle::cli
