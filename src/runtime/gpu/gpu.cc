#include "runtime/gpu/gpu.h"

namespace treadle::gpu {

Gpu& Gpu::find(const std::string& target) {
  if (target.starts_with("sim-")) return simulated_gpu();
  throw ResourceExhausted("this build has no driver for the target {}", target);
}

void Gpu::copy(void* to, const void* from, int64_t bytes, Direction direction) {
  const std::unique_ptr<Stream> stream = open_stream();
  stream->copy(to, from, bytes, direction);
  stream->wait();
}

}  // namespace treadle::gpu
