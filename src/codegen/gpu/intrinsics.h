// What the vendors' intrinsics mean, by the PTX and CDNA 3 manuals.
#pragma once

#include "codegen/gpu/primitives.h"

namespace treadle {

// Replaces a kernel's foreign intrinsics by a machine's own means, which emit through `ir`. That machine has the warps
// and the fp8 types of `gpu`. Throws Unsupported for inline assembly, and for an intrinsic with no meaning there.
void replace_intrinsics(llvm::Function& function, const kernel::Gpu& gpu, const gpu::Extents& threads,
                        Substitutes& machine, llvm::IRBuilder<>& ir);

}  // namespace treadle
