#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

namespace treadle {

// Something that ends once, with or without a failure. Copies share their state, and each keeps it alive, so an event
// may be dropped at any moment, even by one of its own callbacks. Callbacks run with no lock held.
class Event {
 public:
  using Callback = std::function<void(const std::exception_ptr& failure)>;

  // Has already succeeded; costs nothing.
  Event() = default;
  static Event pending();

  void finish(std::exception_ptr failure = nullptr) const;

  bool is_ready() const { return !state_ || state_->ready.load(std::memory_order_acquire); }
  // Returns the failure, if any.
  std::exception_ptr wait() const;
  // Calls back at once if ready, and otherwise on the thread that finishes the event.
  void on_ready(Callback callback) const;

  bool operator==(const Event&) const = default;

 private:
  struct State {
    std::mutex mutex;
    std::condition_variable finished;
    std::atomic<bool> ready{false};
    std::exception_ptr failure;
    std::vector<Callback> callbacks;
  };

  std::shared_ptr<State> state_;
};

}  // namespace treadle
