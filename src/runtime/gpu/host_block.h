// A block of a GPU's threads on the host: its memory, and the rules by which threads that have stopped go on.
#pragma once

#include "runtime/gpu/block.h"

namespace treadle::gpu {

// Serves one block after another. Failures throw RunFailed.
class HostBlock : public Block {
 public:
  HostBlock(const Kernel& kernel, int warp, std::span<const Parameter> parameters, int64_t frame_bytes);

  int warp_count() const { return (thread_count_ + warp_ - 1) / warp_; }
  std::span<Stop> stops() const { return {reinterpret_cast<Stop*>(frames), static_cast<size_t>(thread_count_)}; }
  std::span<std::byte> shared_memory() const { return {shared, static_cast<size_t>(shared_bytes_)}; }
  std::span<std::byte> private_memory() const { return {frames, static_cast<size_t>(frame_bytes_)}; }

  void move_to(int64_t index, const Extents& blocks);
  // Once all lanes of the warp have stopped: executes a warp instruction that some wait at. False if there is none.
  bool pass_warp_instruction(int warp);
  // Once no warp instruction is left. False if all threads have finished.
  bool pass_barrier();
  // "kernel 'k', block 3, thread (5, 1)".
  std::string describe(int thread) const;

 private:
  struct alignas(64) Line {
    std::byte bytes[64];
  };

  const Kernel& kernel_;
  int warp_, thread_count_;
  int64_t shared_bytes_, frame_bytes_;
  std::unique_ptr<Line[]> memory_;
};

// The coordinates of the position `index` in a box, where x counts fastest.
inline Extents coordinates(int64_t index, const Extents& extents) {
  if (index < extents[0]) return {index, 0, 0};
  return {index % extents[0], index / extents[0] % extents[1], index / extents[0] / extents[1]};
}

}  // namespace treadle::gpu
