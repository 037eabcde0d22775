#include "runtime/buffer.h"

#include <optional>

#include "runtime/strided_copy.h"
#include "runtime/thread_pool.h"
#include "support/error.h"
#include "support/fork.h"

namespace treadle {
namespace {

// Hosts leave the unused bits of such an element undefined; we need them zero.
bool is_narrower_than_a_byte(ElementType element) { return element != ElementType::Bool && bit_width(element) < 8; }

}  // namespace

std::mutex& Buffer::mutex() {
  static ForkSafeMutex mutex;
  return mutex;
}

Buffer Buffer::copy_from_host(TensorType type, const void* data, std::span<const int64_t> byte_strides) {
  const int64_t bytes = type.bytes();
  auto storage = std::make_shared<Storage>(Device::cpu(), bytes);
  if (byte_strides.empty()) {
    parallel_copy(storage->data(), data, bytes);
  } else {
    strided_copy(storage->data(), data, type.dims, byte_strides, byte_width(type.element));
  }
  if (is_narrower_than_a_byte(type.element)) {
    const auto mask = static_cast<std::byte>((1 << bit_width(type.element)) - 1);
    for (std::byte& element : std::span(storage->data(), bytes)) element &= mask;
  }
  return {std::make_shared<TensorType>(std::move(type)), std::move(storage)};
}

Buffer Buffer::share_with_host(TensorType type, const void* data, std::span<const int64_t> byte_strides,
                               size_t alignment, std::function<void()> release) {
  if (reinterpret_cast<uintptr_t>(data) % alignment == 0 && type.size() > 0 && !is_narrower_than_a_byte(type.element) &&
      (byte_strides.empty() || is_row_major(type.dims, byte_strides, byte_width(type.element)))) {
    auto storage = std::make_shared<Storage>(const_cast<void*>(data), type.bytes(), std::move(release));
    return {std::make_shared<TensorType>(std::move(type)), std::move(storage)};
  }
  Buffer copy = copy_from_host(std::move(type), data, byte_strides);
  release();
  return copy;
}

const std::shared_ptr<Storage>& Buffer::live_storage() const {
  if (!storage_) throw InvalidInput("Buffer has been deleted or donated; its type was {}", *type_);
  return storage_;
}

void Buffer::erase() {
  std::shared_ptr<Storage> dropped;
  const std::scoped_lock lock(mutex());
  dropped.swap(storage_);
}

bool Buffer::is_erased() const {
  const std::scoped_lock lock(mutex());
  return !storage_;
}

Pin Buffer::pin() const {
  const std::scoped_lock lock(mutex());
  return Pin(live_storage());
}

void Buffer::add_view() {
  const std::scoped_lock lock(mutex());
  views_.emplace_back(live_storage());
}

void Buffer::drop_view() {
  std::optional<Pin> dropped;
  const std::scoped_lock lock(mutex());
  if (views_.empty()) throw InvalidInput("a buffer of type {} has no external reference to drop", *type_);
  dropped.emplace(std::move(views_.back()));
  views_.pop_back();
}

std::byte* Buffer::data() const {
  std::unique_lock lock(mutex());
  const Pin storage = views_.empty() ? Pin(live_storage()) : views_.back();
  lock.unlock();
  if (!device_->is_cpu()) {
    if (const std::exception_ptr failure = ready_.wait()) std::rethrow_exception(failure);
  }
  return storage->data_on(Device::cpu());
}

Event Buffer::copy_to_host(void* to, Dims order) const {
  const Event done = Event::pending();
  ready_.on_ready([=, order = std::move(order), type = type_, source = pin()](std::exception_ptr failure) {
    try {
      if (failure) std::rethrow_exception(failure);
      const int64_t width = byte_width(type->element);
      Dims strides = pick(row_major_strides(type->dims), order);
      for (int64_t& stride : strides) stride *= width;
      if (std::ranges::is_sorted(order)) {
        source->copy_to(Device::cpu(), to, type->bytes());
      } else {
        strided_copy(to, source->data_on(Device::cpu()), pick(type->dims, order), strides, width);
      }
    } catch (...) {
      failure = std::current_exception();
    }
    done.finish(failure);
  });
  return done;
}

}  // namespace treadle
