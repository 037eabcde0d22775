#pragma once

#include <atomic>
#include <functional>

#include "runtime/device.h"
#include "runtime/event.h"

namespace treadle {

// The memory of a buffer. It outlives the buffer while runs or views need it. It lies on the device that made it, and
// any other device that reads it keeps a mirror, so an array crosses between two devices only once.
class Storage {
 public:
  Storage(Device& device, int64_t bytes)
      : device_(device), bytes_(bytes), block_(device.allocate(bytes)), data_(block_.get()) {}
  // Someone else's memory on the CPU, which is never written.
  Storage(void* borrowed, int64_t bytes, std::function<void()> release)
      : device_(Device::cpu()), bytes_(bytes), data_(static_cast<std::byte*>(borrowed)), release_(std::move(release)) {}
  ~Storage();

  Device& device() const { return device_; }
  std::byte* data() const { return data_; }
  bool is_writable_by(const Device& writer) const { return block_ && &writer == &device_; }

  // For these two, the contents must be ready.
  std::byte* data_on(Device& reader) { return &reader == &device_ ? data_ : mirror_on(reader); }
  void copy_to(Device& receiver, void* to, int64_t bytes);

  // Drops the mirrors, which nobody may be reading.
  std::byte* data_to_overwrite();

  // Readers that the queue does not order: views, and runs on their callers' threads.
  std::atomic<int> pins{0};
  // Guarded by Buffer::mutex().
  Event last_queued_use;

 private:
  struct Mirror;

  std::byte* find_mirror(const Device& reader) const;
  std::byte* mirror_on(Device& reader);

  Device& device_;
  int64_t bytes_;
  Device::Block block_;
  std::byte* data_;
  std::function<void()> release_;
  std::atomic<Mirror*> mirrors_{nullptr};  // A list that readers add to without a lock.
};

}  // namespace treadle
