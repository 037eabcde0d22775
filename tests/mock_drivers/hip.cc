// libamdhip64.so.7, after the reference manual of the HIP runtime API.
#include <elf.h>

#include <cstdio>
#include <cstring>

#include "mock_gpus.h"

using namespace mock;

namespace {

constexpr unsigned kMostSharedBytes = 64 << 10;
// Of hipDeviceProp_tR0600.
constexpr size_t kPropertiesBytes = 1472, kArchitectureOffset = 1160, kTextBytes = 256;

thread_local int current = 0;

// The driver is given no length, and takes it from the ELF header.
int load_code_object(Handle* module, const char* image) {
  if (std::strncmp(image, ELFMAG, SELFMAG) != 0) return kInvalidImage;
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof header);
  if (header.e_machine != EM_AMDGPU) return kInvalidImage;
  return load_module(module, {image, header.e_shoff + size_t{header.e_shnum} * header.e_shentsize});
}

}  // namespace

const std::vector<std::string> mock::kDefaultGpus{"gfx90a", "gfx942"};

int mock::current_gpu() { return current; }

// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

const char* hipGetErrorName(int status) {
  switch (status) {
    case kInvalidValue: return "hipErrorInvalidValue";
    case kOutOfMemory: return "hipErrorOutOfMemory";
    case kNoDevice: return "hipErrorNoDevice";
    case kInvalidImage: return "hipErrorInvalidImage";
    case kNotFound: return "hipErrorNotFound";
    case kIllegalAddress: return "hipErrorIllegalAddress";
    default: return "hipErrorUnknown";
  }
}

const char* hipGetErrorString(int status) { return hipGetErrorName(status); }

int hipInit(unsigned flags) {
  return call(__func__, [&] { return initialize(flags); });
}

int hipGetDeviceCount(int* count) {
  return call(__func__, [&] {
    *count = static_cast<int>(gpus().size());
    return *count > 0 ? kSuccess : kNoDevice;
  });
}

int hipGetDevicePropertiesR0600(char* properties, int ordinal) {
  return call(__func__, [&] {
    if (ordinal >= gpus().size()) return kInvalidDevice;
    std::memset(properties, 1, kPropertiesBytes);
    std::snprintf(properties, kTextBytes, "Mock %d", ordinal);
    std::snprintf(properties + kArchitectureOffset, kTextBytes, "%s:sramecc+:xnack-", gpus()[ordinal].c_str());
    return kSuccess;
  });
}

int hipGetDevice(int* ordinal) {
  return call(__func__, [&] {
    *ordinal = current;
    return kSuccess;
  });
}

int hipSetDevice(int ordinal) {
  return call(__func__, [&] {
    if (ordinal >= gpus().size()) return kInvalidDevice;
    current = ordinal;
    return kSuccess;
  });
}

int hipMemGetInfo(size_t* free, size_t* total) {
  return call(__func__, [&] { return get_memory(free, total); });
}

int hipMalloc(void** address, size_t bytes) {
  return call(__func__, [&] { return allocate(address, bytes); });
}

int hipFree(void* address) {
  return call(__func__, [&] { return mock::free(address); });
}

int hipMemcpyHtoDAsync(void* to, const void* from, size_t bytes, Handle stream) {
  return call(__func__, [&] { return copy(to, from, bytes, stream, Direction::FromHost); });
}

int hipMemcpyDtoHAsync(void* to, void* from, size_t bytes, Handle stream) {
  return call(__func__, [&] { return copy(to, from, bytes, stream, Direction::ToHost); });
}

int hipMemcpyDtoDAsync(void* to, void* from, size_t bytes, Handle stream) {
  return call(__func__, [&] { return copy(to, from, bytes, stream, Direction::Within); });
}

int hipStreamCreateWithFlags(Handle* stream, unsigned flags) {
  return call(__func__, [&] { return create_stream(stream, flags); });
}

int hipStreamSynchronize(Handle stream) {
  return call(__func__, [&] { return wait_for_stream(stream); });
}

int hipEventCreateWithFlags(Handle* event, unsigned) {
  return call(__func__, [&] { return create_event(event); });
}

int hipEventRecord(Handle event, Handle stream) {
  return call(__func__, [&] { return record_event(event, stream); });
}

int hipEventSynchronize(Handle event) {
  return call(__func__, [&] { return wait_for_event(event); });
}

int hipEventDestroy(Handle event) {
  return call(__func__, [&] { return destroy_event(event); });
}

int hipModuleLoadData(Handle* module, const void* image) {
  return call(__func__, [&] { return load_code_object(module, static_cast<const char*>(image)); });
}

int hipModuleUnload(Handle module) {
  return call(__func__, [&] { return unload_module(module); });
}

int hipModuleGetFunction(Handle* function, Handle module, const char* name) {
  return call(__func__, [&] { return get_function(function, module, name, kMostSharedBytes); });
}

int hipModuleLaunchKernel(Handle function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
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
