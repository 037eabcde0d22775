#include "runtime/gpu/memory_pool.h"

#include <bit>
#include <utility>

namespace treadle::gpu {
namespace {

// Other libraries in the process cannot ask us to make room.
constexpr int64_t kCacheShareOfMemory = 4;

// Eight sizes to each power of two, in steps of at most the 2 MiB in which drivers map memory.
int64_t block_size(int64_t bytes) {
  const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)) / 8);
  return round_up(std::max<int64_t>(bytes, 1), std::clamp<int64_t>(step, 256, 2 << 20));
}

}  // namespace

MemoryPool::MemoryPool(const Driver& driver, Driver::Handle context, int64_t total_bytes)
    : driver_(driver), context_(context), total_bytes_(total_bytes) {}

std::byte* MemoryPool::allocate(int64_t bytes) {
  if (bytes > total_bytes_) return nullptr;
  bytes = block_size(bytes);
  std::byte* block = reuse(bytes);
  if (!block) block = obtain(bytes);
  if (!block) {
    release_cached();
    block = obtain(bytes);
  }
  const std::scoped_lock lock(mutex_);
  if (block) sizes_in_use_[block] = bytes;
  return block;
}

// When the cache is full, its sizes are likely to be out of date. So it starts again from this block.
void MemoryPool::free(std::byte* block) {
  std::unique_lock lock(mutex_);
  const int64_t bytes = sizes_in_use_.extract(block).mapped();
  if (cached_bytes_ + bytes > total_bytes_ / kCacheShareOfMemory) {
    lock.unlock();
    release_cached();
    lock.lock();
  }
  cached_.emplace(bytes, block);
  cached_bytes_ += bytes;
}

int64_t MemoryPool::obtainable_bytes() {
  const int64_t unused = driver_.memory_of(context_).free;
  const std::scoped_lock lock(mutex_);
  return unused + cached_bytes_;
}

std::byte* MemoryPool::reuse(int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  const auto found = cached_.find(bytes);
  if (found == cached_.end()) return nullptr;
  cached_bytes_ -= bytes;
  return cached_.extract(found).mapped();
}

std::byte* MemoryPool::obtain(int64_t bytes) {
  const Driver::Scope scope(driver_, context_);
  void* block = nullptr;
  const Driver::Outcome outcome = driver_.allocate(&block, bytes);
  if (outcome.status == Driver::Outcome::kOutOfMemory) return nullptr;
  driver_.check(outcome);
  return static_cast<std::byte*>(block);
}

void MemoryPool::release_cached() {
  std::unique_lock lock(mutex_);
  const auto blocks = std::exchange(cached_, {});
  cached_bytes_ = 0;
  lock.unlock();
  driver_.clean_up(context_, [&] {
    for (const auto& [bytes, block] : blocks) driver_.free(block);
  });
}

}  // namespace treadle::gpu
