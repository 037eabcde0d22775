#include "runtime/device.h"

#include "runtime/machine.h"
#include "runtime/memory.h"
#include "runtime/thread_pool.h"

namespace treadle {
namespace {

class CpuDevice final : public Device {
 public:
  std::string name() const override { return "this machine"; }

  int64_t obtainable_bytes() override {
    const MemoryStatistics ours = memory_statistics();
    return std::min(ours.bytes_limit - ours.bytes_in_use, free_memory() + ours.bytes_cached);
  }

  void copy(void* to, const void* from, int64_t bytes, Direction) override { parallel_copy(to, from, bytes); }

 private:
  std::byte* obtain(int64_t bytes) override { return treadle::allocate(bytes).release(); }
  void free(std::byte* data) noexcept override { BlockDeleter()(data); }
};

constinit CpuDevice the_cpu;

}  // namespace

Device& Device::cpu() { return the_cpu; }

}  // namespace treadle
