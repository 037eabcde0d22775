#pragma once

#include <map>
#include <unordered_map>

#include "runtime/gpu/driver.h"
#include "support/fork.h"

namespace treadle::gpu {

// Keeps a GPU's freed blocks for reuse, because the driver is slow to allocate, and stalls the whole GPU to free. No
// stream may still be using a block that is freed. Thread-safe, and must last as long as the process.
class MemoryPool {
 public:
  MemoryPool(const Driver& driver, Driver::Handle context, int64_t total_bytes);

  // Null if the GPU has no room.
  std::byte* allocate(int64_t bytes);
  void free(std::byte* block);
  int64_t obtainable_bytes();

 private:
  std::byte* reuse(int64_t bytes);
  std::byte* obtain(int64_t bytes);
  void release_cached();

  const Driver& driver_;
  Driver::Handle context_;
  int64_t total_bytes_;
  ForkSafeMutex mutex_;
  std::unordered_map<std::byte*, int64_t> sizes_in_use_;
  std::multimap<int64_t, std::byte*> cached_;
  int64_t cached_bytes_ = 0;
};

}  // namespace treadle::gpu
