// libcuda.so.1, after the reference manual of the CUDA driver API.
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "mock_gpus.h"

using namespace mock;

namespace {

constexpr int kInvalidPtx = 218;
// Neither is an ordinal, so that passing one for another shows.
constexpr int kFirstDevice = 70;
constexpr intptr_t kFirstContext = 900;
constexpr unsigned kDefaultSharedBytes = 48 << 10, kMostSharedBytes = 227 << 10;

thread_local std::vector<int> contexts;

int ordinal_of(int device) {
  require(device >= kFirstDevice && device - kFirstDevice < gpus().size(), "a device is not from cuDeviceGet");
  return device - kFirstDevice;
}

int capability(int ordinal) { return std::stoi(gpus()[ordinal].substr(3)); }

int compile(Handle* module, const std::string& ptx, unsigned count, const int* options, void** values) {
  constexpr int kErrorLog = 5, kErrorLogBytes = 6;
  constexpr std::string_view kTarget = ".target sm_";
  const size_t target = ptx.find(kTarget);
  if (target != std::string::npos && std::stoi(ptx.substr(target + kTarget.size())) <= capability(current_gpu()))
    return load_module(module, ptx);
  char* log = nullptr;
  size_t bytes = 0;
  for (unsigned i = 0; i < count; ++i) {
    if (options[i] == kErrorLog) log = static_cast<char*>(values[i]);
    if (options[i] == kErrorLogBytes) bytes = reinterpret_cast<uintptr_t>(values[i]);
  }
  std::snprintf(log, bytes, "ptxas fatal: no suitable .target");
  return kInvalidPtx;
}

}  // namespace

const std::vector<std::string> mock::kDefaultGpus{"sm_80", "sm_90"};

int mock::current_gpu() { return contexts.empty() ? kNoGpu : contexts.back(); }

// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

int cuGetErrorName(int status, const char** name) {
  switch (status) {
    case kInvalidValue: *name = "CUDA_ERROR_INVALID_VALUE"; break;
    case kOutOfMemory: *name = "CUDA_ERROR_OUT_OF_MEMORY"; break;
    case kNoDevice: *name = "CUDA_ERROR_NO_DEVICE"; break;
    case kInvalidPtx: *name = "CUDA_ERROR_INVALID_PTX"; break;
    case kNotFound: *name = "CUDA_ERROR_NOT_FOUND"; break;
    case kIllegalAddress: *name = "CUDA_ERROR_ILLEGAL_ADDRESS"; break;
    default: *name = nullptr;
  }
  return *name ? kSuccess : kInvalidValue;
}

int cuGetErrorString(int status, const char** text) { return cuGetErrorName(status, text); }

int cuInit(unsigned flags) {
  return call(__func__, [&] { return initialize(flags); });
}

int cuDeviceGetCount(int* count) {
  return call(__func__, [&] {
    *count = static_cast<int>(gpus().size());
    return kSuccess;
  });
}

int cuDeviceGet(int* device, int ordinal) {
  return call(__func__, [&] {
    *device = kFirstDevice + ordinal;
    return ordinal < gpus().size() ? kSuccess : kInvalidDevice;
  });
}

int cuDeviceGetName(char* name, int length, int device) {
  return call(__func__, [&] {
    std::snprintf(name, length, "Mock %d", ordinal_of(device));
    return kSuccess;
  });
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  constexpr int kMajor = 75, kMinor = 76;
  return call(__func__, [&] {
    *value = attribute == kMajor ? capability(ordinal_of(device)) / 10 : capability(ordinal_of(device)) % 10;
    return attribute == kMajor || attribute == kMinor ? kSuccess : kInvalidValue;
  });
}

int cuDevicePrimaryCtxRetain(Handle* context, int device) {
  return call(__func__, [&] {
    *context = reinterpret_cast<Handle>(kFirstContext + ordinal_of(device));
    return kSuccess;
  });
}

int cuCtxPushCurrent_v2(Handle context) {
  return call(__func__, [&] {
    const intptr_t ordinal = reinterpret_cast<intptr_t>(context) - kFirstContext;
    require(ordinal >= 0 && ordinal < gpus().size(), "a context is not from cuDevicePrimaryCtxRetain");
    contexts.push_back(static_cast<int>(ordinal));
    return kSuccess;
  });
}

int cuCtxPopCurrent_v2(Handle* context) {
  return call(__func__, [&] {
    require(!contexts.empty(), "there is no context to pop");
    if (context) *context = reinterpret_cast<Handle>(kFirstContext + contexts.back());
    contexts.pop_back();
    return kSuccess;
  });
}

int cuMemGetInfo_v2(size_t* free, size_t* total) {
  return call(__func__, [&] { return get_memory(free, total); });
}

int cuMemAlloc_v2(void** address, size_t bytes) {
  return call(__func__, [&] { return allocate(address, bytes); });
}

int cuMemFree_v2(void* address) {
  return call(__func__, [&] { return mock::free(address); });
}

int cuMemcpyHtoDAsync_v2(void* to, const void* from, size_t bytes, Handle stream) {
  return call(__func__, [&] { return copy(to, from, bytes, stream, Direction::FromHost); });
}

int cuMemcpyDtoHAsync_v2(void* to, void* from, size_t bytes, Handle stream) {
  return call(__func__, [&] { return copy(to, from, bytes, stream, Direction::ToHost); });
}

int cuMemcpyDtoDAsync_v2(void* to, void* from, size_t bytes, Handle stream) {
  return call(__func__, [&] { return copy(to, from, bytes, stream, Direction::Within); });
}

int cuStreamCreate(Handle* stream, unsigned flags) {
  return call(__func__, [&] { return create_stream(stream, flags); });
}

int cuStreamSynchronize(Handle stream) {
  return call(__func__, [&] { return wait_for_stream(stream); });
}

int cuEventCreate(Handle* event, unsigned) {
  return call(__func__, [&] { return create_event(event); });
}

int cuEventRecord(Handle event, Handle stream) {
  return call(__func__, [&] { return record_event(event, stream); });
}

int cuEventSynchronize(Handle event) {
  return call(__func__, [&] { return wait_for_event(event); });
}

int cuEventDestroy_v2(Handle event) {
  return call(__func__, [&] { return destroy_event(event); });
}

int cuModuleLoadDataEx(Handle* module, const void* image, unsigned count, int* options, void** values) {
  return call(__func__, [&] {
    require(current_gpu() != kNoGpu, "no context is current");
    return compile(module, static_cast<const char*>(image), count, options, values);
  });
}

int cuModuleUnload(Handle module) {
  return call(__func__, [&] { return unload_module(module); });
}

int cuModuleGetFunction(Handle* function, Handle module, const char* name) {
  return call(__func__, [&] { return get_function(function, module, name, kDefaultSharedBytes); });
}

int cuFuncSetAttribute(Handle function, int attribute, int value) {
  constexpr int kMaxDynamicSharedSizeBytes = 8;
  return call(__func__, [&] {
    const bool is_valid = attribute == kMaxDynamicSharedSizeBytes && value >= 0 && value <= kMostSharedBytes;
    return is_valid ? allow_shared_bytes(function, value) : kInvalidValue;
  });
}

int cuLaunchKernel(Handle function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, Handle stream, void** parameters,
                   void** extra) {
  return call(__func__, [&] {
    return launch(function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, stream, parameters,
                  extra);
  });
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
