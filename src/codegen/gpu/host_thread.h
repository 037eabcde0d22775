// A GPU's kernel as a function for the host, which runs one thread from stop to stop (runtime/gpu/block.h).
#pragma once

#include <llvm/IR/Module.h>

#include "kernel/gpu.h"
#include "runtime/gpu/program.h"

namespace treadle {

enum class HostMode : uint8_t {
  Strict,   // Accesses are checked. Every thread must reach each barrier, and every lane each warp instruction.
  Lenient,  // Accesses are checked. As in CUDA, a thread may finish early, and a warp instruction names its lanes.
  Sweep,    // As lenient, with no checks. The step is to be inlined into loops over the threads.
};

struct HostThread {
  llvm::Function* step;  // A gpu::Step.
  int64_t frame_bytes;
  std::vector<llvm::BasicBlock*> points;  // Where the step goes on from each, the start included.
  // Whether the points are barriers, and every thread is sure to pass each of them once, in order.
  bool is_straight;
};

// What the kernel's own arrays take of a block's shared memory. Dynamic shared memory starts there.
int64_t static_shared_bytes(const llvm::Module& module);

// Replaces a kernel for `gpu` by a step of the same name. Its module must already have the host's data layout, and
// the functions that it calls no effects.
HostThread make_host_thread(llvm::Function& function, const gpu::Kernel& kernel, const kernel::Gpu& gpu, HostMode mode);

}  // namespace treadle
