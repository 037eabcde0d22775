#include "runtime/gpu/gpu.h"

#include "runtime/gpu/driver.h"
#include "support/fork.h"

namespace treadle::gpu {
namespace {

// A vendor's driver and GPUs, each opened when first needed. A failure is not remembered.
class Vendor {
 public:
  explicit Vendor(std::unique_ptr<Driver> (*start)()) : start_(start) {}

  Gpu& find(const std::string& target) {
    const std::scoped_lock lock(mutex_);
    Gpu*& suited = by_target_[target];
    if (suited) return *suited;
    if (!driver_) driver_ = start_();
    const int ordinal = driver_->choose_gpu(target);
    Gpu*& opened = by_ordinal_[ordinal];
    if (!opened) opened = &open_gpu(*driver_, ordinal);
    suited = opened;
    return *suited;
  }

 private:
  std::unique_ptr<Driver> (*start_)();
  ForkSafeMutex mutex_;
  std::unique_ptr<Driver> driver_;
  std::map<std::string, Gpu*> by_target_;
  std::map<int, Gpu*> by_ordinal_;
};

}  // namespace

Gpu& Gpu::find(const std::string& target) {
  static auto *const nvidia = new Vendor(start_cuda), *const amd = new Vendor(start_hip);
  if (target.starts_with("sim-")) return simulated_gpu();
  try {
    return (target.starts_with("sm_") ? nvidia : amd)->find(target);
  } catch (const Error& error) {
    throw ResourceExhausted("no GPU can run code for {}: {}", target, error.what());
  }
}

void Gpu::copy(void* to, const void* from, int64_t bytes, Direction direction) {
  const std::unique_ptr<Stream> stream = open_stream();
  stream->copy(to, from, bytes, direction);
  stream->wait();
}

}  // namespace treadle::gpu
