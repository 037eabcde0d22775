// What the vendors' intrinsics mean, by the PTX and CDNA 3 manuals.
#pragma once

#include "codegen/gpu/primitives.h"

namespace treadle {

// Replaces the intrinsics in a kernel for the GPU `written_for` by another machine's primitives, which emit through
// `ir`. Throws Unsupported for one that has no meaning there.
void replace_intrinsics(llvm::Function& function, const kernel::Gpu& written_for, Primitives& primitives,
                        llvm::IRBuilder<>& ir);

}  // namespace treadle
