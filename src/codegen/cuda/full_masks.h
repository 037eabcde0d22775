#pragma once

#include <llvm/IR/Function.h>

namespace treadle::cuda {

// Gives each block that has masked loads or stores a copy without the masks, for when all their lanes are set. A
// kernel's guards hold for all but a few threads at the edges, and plain accesses are up to three times as fast.
void bypass_full_masks(llvm::Function& function);

}  // namespace treadle::cuda
