#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include "runtime/event.h"
#include "runtime/storage.h"
#include "support/tensor_type.h"

namespace treadle {

// Keeps a storage alive and unchanged.
class Pin {
 public:
  explicit Pin(std::shared_ptr<Storage> storage) : storage_(std::move(storage)) { ++storage_->pins; }
  Pin(const Pin& other) : Pin(other.storage_) {}
  Pin(Pin&&) noexcept = default;
  ~Pin() {
    if (storage_) --storage_->pins;
  }

  Storage* operator->() const { return storage_.get(); }

 private:
  std::shared_ptr<Storage> storage_;
};

// An immutable row-major array, whose contents may still be on their way. Thread-safe.
class Buffer {
 public:
  Buffer(std::shared_ptr<const TensorType> type, std::shared_ptr<Storage> storage, Event ready = {})
      : type_(std::move(type)), device_(&storage->device()), storage_(std::move(storage)), ready_(std::move(ready)) {}
  Buffer(Buffer&&) = default;

  // Empty strides mean row-major.
  static Buffer copy_from_host(TensorType type, const void* data, std::span<const int64_t> byte_strides);
  // Uses the host's memory until it calls `release`, provided that the array is laid out as we would lay it out and is
  // aligned to `alignment`. Otherwise copies, and calls `release` at once.
  static Buffer share_with_host(TensorType type, const void* data, std::span<const int64_t> byte_strides,
                                size_t alignment, std::function<void()> release);

  const TensorType& type() const { return *type_; }
  Device& device() const { return *device_; }
  // Fails if the run that makes the contents does.
  const Event& ready() const { return ready_; }

  // Lets go of the memory. Donation does this too.
  void erase();
  bool is_erased() const;

  // Throws InvalidInput if the buffer is erased.
  Pin pin() const;
  // While it has a view, the buffer's memory stays where and as it is, and donating the buffer leaves it intact.
  void add_view();
  void drop_view();
  // In the CPU's memory. If the buffer is on another device, this waits for its contents and fetches them.
  std::byte* data() const;

  // Writes the contents once they are ready, with the dims ordered as given, outermost first.
  Event copy_to_host(void* to, Dims order) const;

 private:
  friend class Launcher;

  // One lock for all buffers lets a launch take hundreds of them at once. Nothing slow happens under it, and no storage
  // is destroyed, because releasing borrowed memory may need Python's lock.
  static std::mutex& mutex();
  const std::shared_ptr<Storage>& live_storage() const;

  std::shared_ptr<const TensorType> type_;
  Device* device_;
  std::shared_ptr<Storage> storage_;
  Event ready_;
  std::vector<Pin> views_;
  int64_t last_donation_ = -1;  // The number of a launch.
};

}  // namespace treadle
