// A GPU's kernel as a function for the host, which runs one thread from stop to stop (runtime/gpu/block.h).
#pragma once

#include <llvm/IR/Module.h>

#include "kernel/gpu.h"
#include "runtime/gpu/program.h"

namespace treadle {

struct HostThreadOptions {
  const kernel::Gpu& written_for;
  bool checks_accesses;
  bool needs_all;  // Every thread must reach each barrier, and every lane each warp instruction.
};

// What the kernel's own arrays take of a block's shared memory. Dynamic shared memory starts there.
int64_t static_shared_bytes(const llvm::Module& module);

// Replaces a kernel that calls nothing but intrinsics by a gpu::Step of the same name. Its module must already have the
// host's data layout.
llvm::Function& make_host_thread(llvm::Function& function, const gpu::Kernel& kernel, const HostThreadOptions& options);

}  // namespace treadle
