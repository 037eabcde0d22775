// Serving a caller in C: what the C API and exported libraries share.
#pragma once

#include "runtime/executable.h"
#include "support/function_ref.h"

namespace treadle {

// Runs on whole arrays in the caller's memory, and leaves the arguments unchanged. A program for one CPU device works
// there directly, and copies only what it takes as a donation.
void run_in_callers_memory(const Executable& executable, const void* const* arguments, void* const* results);

// 0 if `work` succeeds, and otherwise one more than the ErrorKind.
int status_of(FunctionRef<void()> work) noexcept;
// The message of this thread's last failure.
const char* last_error();

}  // namespace treadle
