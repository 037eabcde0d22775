#include "runtime/storage.h"

#include <utility>

#include "runtime/memory.h"

namespace treadle {

struct Storage::Mirror {
  Device::Block block;
  Mirror* next;
};

Storage::~Storage() {
  data_to_overwrite();
  if (release_) release_();
}

void Storage::copy_to(Device& receiver, void* to, int64_t bytes) {
  using enum Device::Direction;
  bytes = std::min(bytes, bytes_);  // Hosts pass any array for a token.
  if (const std::byte* near = &receiver == &device_ ? data_ : find_mirror(receiver))
    return receiver.copy(to, near, bytes, Within);
  if (device_.is_cpu()) return receiver.copy(to, data_, bytes, FromHost);
  if (receiver.is_cpu()) return device_.copy(to, data_, bytes, ToHost);
  const Block between = allocate(bytes);
  device_.copy(between.get(), data_, bytes, ToHost);
  receiver.copy(to, between.get(), bytes, FromHost);
}

std::byte* Storage::data_to_overwrite() {
  if (!mirrors_.load(std::memory_order_relaxed)) return data_;
  for (const Mirror* mirror = mirrors_.exchange(nullptr); mirror;) delete std::exchange(mirror, mirror->next);
  return data_;
}

std::byte* Storage::find_mirror(const Device& reader) const {
  for (const Mirror* mirror = mirrors_; mirror; mirror = mirror->next)
    if (mirror->block.get_deleter().device == &reader) return mirror->block.get();
  return nullptr;
}

// Two first readers may each make one, which only wastes memory.
std::byte* Storage::mirror_on(Device& reader) {
  if (std::byte* found = find_mirror(reader)) return found;
  Device::Block block = reader.allocate(bytes_);
  copy_to(reader, block.get(), bytes_);
  auto* mirror = new Mirror{std::move(block), mirrors_};
  while (!mirrors_.compare_exchange_weak(mirror->next, mirror)) {
  }
  return mirror->block.get();
}

}  // namespace treadle
