#include "compiler/progress.h"

#include <fmt/format.h>
#include <unistd.h>

#include <condition_variable>
#include <cstdio>

namespace treadle {
namespace {

constexpr int kQuietSeconds = 2;
constexpr const char* kWipeLine = "\r\033[K";

}  // namespace

Progress::Progress() {
  if (isatty(STDERR_FILENO)) reporter_ = std::jthread([this](const std::stop_token& stop) { report(stop); });
}

void Progress::finish_stage(std::string_view name) {
  if (!reporter_.joinable()) return;
  const std::scoped_lock lock(mutex_);
  finished_ += fmt::format("{}{}", finished_.empty() ? "; done: " : ", ", name);
}

void Progress::report(const std::stop_token& stop) {
  const auto start = std::chrono::steady_clock::now();
  std::condition_variable_any stopped;
  std::unique_lock lock(mutex_);
  int seconds = kQuietSeconds;
  for (; !stopped.wait_until(lock, stop, start + std::chrono::seconds(seconds), [&] { return stop.stop_requested(); });
       ++seconds) {
    std::fprintf(stderr, "%streadle: compiling for %d s%s", kWipeLine, seconds, finished_.c_str());
  }
  if (seconds > kQuietSeconds) std::fputs(kWipeLine, stderr);
}

}  // namespace treadle
