// The GPUs behind both mock drivers. They are as unforgiving as the vendors' documentation allows: the host cannot read
// their memory, a stream does nothing until it is waited for, no address or handle is used twice, and any misuse aborts
// with a message.
//
// MOCK_GPUS lists the architectures, as in "sm_80,sm_90". Kernels do nothing, except for these, on int32:
//   add(to, from, count, amount)     less(flag, from, limit)     fault()
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <string>
#include <vector>

namespace mock {

// Both vendors use these numbers.
enum Status : uint16_t {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kNoDevice = 100,
  kInvalidDevice = 101,
  kInvalidImage = 200,
  kNotFound = 500,
  kIllegalAddress = 700,
};

constexpr size_t kMemoryBytes = 64 << 20;
constexpr int kNoGpu = -1;

using Handle = void*;
using Extents = std::array<unsigned, 3>;
enum class Direction : uint8_t { FromHost, ToHost, Within };

// Each driver defines these.
extern const std::vector<std::string> kDefaultGpus;
int current_gpu();

void require(bool holds, const char* rule);
// Logs a call, and runs its body under a lock unless the test has asked for it to fail.
int call(const char* function, const std::function<int()>& body);

// The rest is for those bodies.
const std::vector<std::string>& gpus();
int initialize(unsigned flags);
int get_memory(size_t* free, size_t* total);
int allocate(void** address, size_t bytes);
int free(void* address);
int copy(void* to, const void* from, size_t bytes, Handle stream, Direction direction);
int create_stream(Handle* stream, unsigned flags);
int wait_for_stream(Handle stream);
int create_event(Handle* event);
int record_event(Handle event, Handle stream);
int wait_for_event(Handle event);
int destroy_event(Handle event);
int load_module(Handle* module, std::string image);
int unload_module(Handle module);
int get_function(Handle* function, Handle module, const char* name, unsigned shared_bytes_allowed);
int allow_shared_bytes(Handle function, unsigned bytes);
int launch(Handle function, Extents blocks, Extents threads, unsigned shared_bytes, Handle stream, void** parameters,
           void** extra);

}  // namespace mock

// For tests.
#pragma GCC visibility push(default)
extern "C" {
// The call of `function` that comes after `spared` more returns `status`.
void mock_fail(const char* function, int spared, int status);
// The names of the functions called since this was last asked, each followed by a space.
const char* mock_take_log();
// How many "blocks", "streams", "events" or "modules" exist.
int mock_count(const char* kind);
// The GPU that is current on this thread.
int mock_current_gpu();
}
#pragma GCC visibility pop
