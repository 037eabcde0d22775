// The contract between generated code and the runtime.
#pragma once

#include <atomic>
#include <cstdint>

namespace treadle::gpu {
struct SweptKernel;
}

namespace treadle::abi {

// The state of one run. Generated code reads only this first member; the runtime derives from it.
struct Run {
  // Set on cancellation or when a routine fails. Loops poll it, and return early.
  std::atomic<int32_t> stop{0};
};

// Every generated function. It does the units of work [begin, end); `scratch` belongs to the calling thread.
using Function = void (*)(Run* run, void* const* buffers, int64_t begin, int64_t end, void* scratch);

// The routines that generated code imports. None throws: a failure is kept in the run, and sets `stop`.

// Calls `function` on disjoint ranges that cover [0, count), on the pool's threads and this one, and waits. Each range
// but the last starts and ends at a multiple of `grain`. Inside another parallel_for it runs on the calling thread.
void parallel_for(Run* run, Function function, void* const* buffers, int64_t count, int64_t grain);
// Runs NativeProgram::contractions[index] on `buffers`, which are laid out as ContractionBuffers.
void contract(Run* run, int64_t index, void* const* buffers);
// Runs NativeProgram::calls[index] on buffers {operands..., results...}.
void call(Run* run, int64_t index, void* const* buffers);
// Copies between buffers that do not overlap, with several threads if that pays.
void copy(Run* run, void* to, const void* from, int64_t bytes);
// Runs the blocks [begin, end) of a user's CUDA kernel (gpu/block.h).
void sweep(Run* run, const gpu::SweptKernel* kernel, void* const* buffers, int64_t begin, int64_t end);

// Their names in CodeImage::imports. LLVM may add those of a few libc functions, such as memcpy, fma and floorf.
inline constexpr const char* kParallelFor = "treadle_parallel_for";
inline constexpr const char* kContract = "treadle_contract";
inline constexpr const char* kCall = "treadle_call";
inline constexpr const char* kCopy = "treadle_copy";
inline constexpr const char* kSweep = "treadle_sweep";

}  // namespace treadle::abi
