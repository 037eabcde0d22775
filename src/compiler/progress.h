#pragma once

#include <mutex>
#include <string>
#include <string_view>
#include <thread>

namespace treadle {

// If standard error is a terminal and this object lives for over two seconds, keeps one line there up to date, and
// wipes it at the end.
class Progress {
 public:
  Progress();

  void finish_stage(std::string_view name);

 private:
  void report(const std::stop_token& stop);

  std::mutex mutex_;
  std::string finished_;
  std::jthread reporter_;  // Last, so that it stops first.
};

}  // namespace treadle
