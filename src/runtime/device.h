// Something that runs programs on arrays in a memory of its own: the CPU, or a GPU (gpu/gpu.h).
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

namespace treadle {

// Thread-safe, and lasts as long as the process.
class Device {
 public:
  enum class Direction : uint8_t { FromHost, ToHost, Within };

  struct Deleter {
    Device* device;

    void operator()(std::byte* data) const { device->free(data); }
  };
  // Uninitialised, and aligned to at least 64 bytes. Only the device can read it.
  using Block = std::unique_ptr<std::byte[], Deleter>;

  static Device& cpu();
  bool is_cpu() const { return this == &cpu(); }

  virtual std::string name() const = 0;

  // Throws ResourceExhausted.
  Block allocate(int64_t bytes) { return {obtain(bytes), {this}}; }
  // How much could be allocated now.
  virtual int64_t obtainable_bytes() = 0;
  // Returns when the bytes have arrived.
  virtual void copy(void* to, const void* from, int64_t bytes, Direction direction) = 0;

 protected:
  ~Device() = default;

 private:
  virtual std::byte* obtain(int64_t bytes) = 0;
  virtual void free(std::byte* data) noexcept = 0;
};

}  // namespace treadle
