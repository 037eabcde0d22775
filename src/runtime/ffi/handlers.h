// Custom calls that are served through XLA's FFI ABI.
#pragma once

#include "runtime/custom_call.h"
#include "runtime/ffi/abi.h"

namespace treadle::ffi {

CallHandler call_handler(Bundle bundle);

// Says how to destroy the state that handlers keep under `type_id`.
void register_type(int64_t type_id, void (*deleter)(void*));

}  // namespace treadle::ffi
