// Runs a user's CUDA kernel on the CPU.
#include <bit>
#include <cstring>

#include "runtime/gpu/host_block.h"

namespace treadle::gpu {
namespace {

bool are_equal(std::span<const Stop> stops) {
  return std::memcmp(stops.data(), stops.data() + 1, stops.size_bytes() - sizeof(Stop)) == 0;
}

void step_ready_threads(HostBlock& block, const SweptKernel& swept) {
  for (int thread = 0; Stop& stop : block.stops()) {
    const auto [x, y, z] = coordinates(thread++, swept.threads);
    if (stop.wait == Wait::Nothing) stop = std::bit_cast<Stop>(swept.step(&block, stop.point, x, y, z));
  }
}

// Lets some threads go on. False if all have finished.
bool release(HostBlock& block) {
  bool has_released = false;
  for (int warp = 0; warp < block.warp_count(); ++warp) has_released |= block.pass_warp_instruction(warp);
  return has_released || block.pass_barrier();
}

void run_block(HostBlock& block, const SweptKernel& swept) {
  const std::span<const Stop> stops = block.stops();
  swept.sweep(&block, 0, 1);
  while (true) {
    if (stops[0].wait <= Wait::Barrier && are_equal(stops)) {
      if (stops[0].wait == Wait::Finished) return;
      swept.sweep(&block, stops[0].point, 1);
    } else if (!release(block)) {
      return;
    } else if (!are_equal(stops)) {
      step_ready_threads(block, swept);
    }
  }
}

}  // namespace

void sweep_blocks(const SweptKernel& swept, void* const* buffers, int64_t begin, int64_t end,
                  const std::atomic<int32_t>& stop) {
  constexpr int kWarp = 32;
  constexpr int64_t kMostJoined = 1024;  // Between looks at `stop`.
  const Kernel kernel{swept.name, swept.threads, swept.parameters, swept.shared_bytes};
  std::vector<Parameter> parameters(swept.parameters);
  for (int64_t i = 0; i < swept.parameters; ++i) parameters[i].word = reinterpret_cast<uint64_t>(buffers[i]);
  HostBlock block(kernel, kWarp, parameters, swept.frame_bytes);
  for (int64_t index = begin; index < end && stop.load(std::memory_order_relaxed) == 0;) {
    block.move_to(index, swept.blocks);
    const int64_t count = swept.step ? 1 : std::min({end - index, swept.blocks[0] - block.position[0], kMostJoined});
    if (swept.step)
      run_block(block, swept);
    else
      swept.sweep(&block, 0, static_cast<int32_t>(count));
    index += count;
  }
}

}  // namespace treadle::gpu
