#pragma once

#include "runtime/executable.h"

namespace treadle {

// The system grants more memory than it has, and kills the process that then uses it; so a run asks first. Throws
// ResourceExhausted, with the program's largest buffers, unless a run can have its results and temporaries. Before
// giving up it calls `make_room`.
void require_memory(const Signature& signature, Device& device, void (*make_room)() = nullptr);
// Likewise for arrays in the CPU's memory, which `what` names in the plural.
void require_memory(std::string_view what, double bytes);

// "3.7 GiB"
std::string format_bytes(double bytes);

}  // namespace treadle
