#pragma once

#include "runtime/gpu/program.h"

namespace treadle::gpu {

// Throws InvalidInput, naming the fault, unless every command refers only to what the program has, every slot lies
// inside its buffer, and every launch is of a size that GPUs take.
void validate(const Program& program);

}  // namespace treadle::gpu
