#include "runtime/memory_check.h"

#include "runtime/device.h"

namespace treadle {
namespace {

// Less is not worth asking the system about.
constexpr double kLeastCheckedBytes = 64 << 20;

// In floating point, where no sum can overflow.
double bytes_per_run(const Signature& signature) {
  auto bytes = static_cast<double>(signature.temp_bytes);
  for (size_t i = 0; i < signature.results.size(); ++i)
    if (!signature.home_of_result(i)) bytes += static_cast<double>(signature.results[i].bytes());
  return bytes;
}

}  // namespace

void require_memory(const Signature& signature, Device& device, void (*make_room)()) {
  const double needed = bytes_per_run(signature);
  if (needed < kLeastCheckedBytes || needed <= static_cast<double>(device.obtainable_bytes())) return;
  if (make_room) make_room();
  if (const double free = static_cast<double>(device.obtainable_bytes()); needed > free) {
    throw ResourceExhausted("Out of memory: {} needs {} for its results and temporaries, but only {} are free on {}.{}",
                            signature.name, format_bytes(needed), format_bytes(free), device.name(),
                            signature.largest_buffers);
  }
}

void require_memory(std::string_view what, double bytes) {
  if (bytes < kLeastCheckedBytes) return;
  Device& cpu = Device::cpu();
  if (const double free = static_cast<double>(cpu.obtainable_bytes()); bytes > free) {
    throw ResourceExhausted("Out of memory: {} need {}, but only {} are free on {}", what, format_bytes(bytes),
                            format_bytes(free), cpu.name());
  }
}

std::string format_bytes(double bytes) {
  constexpr std::string_view kUnits[] = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB"};
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < std::size(kUnits); ++unit) bytes /= 1024;
  return fmt::format("{:.{}f} {}", bytes, unit == 0 ? 0 : 1, kUnits[unit]);
}

}  // namespace treadle
