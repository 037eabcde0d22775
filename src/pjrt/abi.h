// The PJRT C API, version 0.112, as far as we implement it. Only the layouts and numbers are PJRT's; the names are
// ours. Each function takes one struct of arguments and results, and returns an error or null.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "runtime/custom_call.h"
#include "runtime/event.h"

namespace treadle::pjrt {

inline constexpr int kMajorVersion = 0, kMinorVersion = 112;

// Ours (objects.h), and opaque to the caller.
struct Client;
struct Device;
struct Memory;
struct DeviceBuffer;
struct Program;
struct Failure;
struct Layout;

// Positions in the table of functions.
// clang-format off
enum class Slot : uint8_t {
  ErrorDestroy = 0, ErrorMessage, ErrorGetCode, ErrorForEachPayload = 132,
  PluginInitialize = 3, PluginAttributes,
  EventDestroy = 5, EventIsReady, EventError, EventAwait, EventOnReady,
  ClientCreate = 10, ClientDestroy, ClientPlatformName, ClientProcessIndex, ClientPlatformVersion, ClientDevices,
  ClientAddressableDevices, ClientLookupDevice, ClientLookupAddressableDevice, ClientAddressableMemories, ClientCompile,
  ClientBufferFromHostBuffer = 22, ClientCreateViewOfDeviceBuffer = 93, ClientCreateUninitializedBuffer = 112,
  ClientUpdateGlobalProcessInfo,
  DescriptionId = 23, DescriptionProcessIndex, DescriptionAttributes, DescriptionKind, DescriptionDebugString,
  DescriptionToString,
  DeviceGetDescription = 29, DeviceIsAddressable, DeviceLocalHardwareId, DeviceAddressableMemories, DeviceDefaultMemory,
  DeviceMemoryStats, DeviceGetAttributes = 128,
  MemoryId = 35, MemoryKind, MemoryDebugString, MemoryToString, MemoryAddressableByDevices, MemoryKindId = 97,
  ExecutableDestroy = 40, ExecutableName, ExecutableNumReplicas, ExecutableNumPartitions, ExecutableNumOutputs,
  ExecutableCodeSize, ExecutableCostAnalysis = 46, ExecutableOutputMemoryKinds, ExecutableOptimizedProgram, ExecutableSerialize,
  ExecutableDeserializeAndLoad = 56, ExecutableOutputElementTypes = 90, ExecutableOutputDimensions,
  ExecutableFingerprint = 94, ExecutableMemoryStats = 96, ExecutableParameterMemoryKinds = 134,
  LoadedDestroy = 50, LoadedGetExecutable, LoadedAddressableDevices, LoadedExecute = 55, LoadedDeviceAssignment = 117,
  LoadedLogicalIds = 130,
  BufferDestroy = 58, BufferElementType, BufferDimensions, BufferUnpaddedDimensions, BufferDynamicDimensions,
  BufferSize = 64, BufferDevice, BufferMemory, BufferDelete, BufferIsDeleted, BufferCopyToDevice, BufferToHostBuffer,
  BufferIsOnCpu, BufferReadyEvent, BufferUnsafePointer, BufferAddExternalReference, BufferDropExternalReference,
  BufferDataPointer, BufferCopyToMemory = 92,
  ContextCreate = 98, ContextDestroy,
};
// clang-format on
inline constexpr int kSlotCount = 138;

enum class StatusCode : int32_t {
  Cancelled = 1,
  InvalidArgument = 3,
  ResourceExhausted = 8,
  Unimplemented = 12,
  Internal = 13,
};

enum class ExtensionKind : int32_t { Layouts = 4, Ffi = 5, Shardings = 19 };

struct Extension {
  size_t struct_size;
  ExtensionKind kind;
  const Extension* next;
};

// How most structs begin.
struct Header {
  size_t struct_size;
  const Extension* extensions;
};

template <typename T>
struct List {
  const T* data = nullptr;
  size_t size = 0;

  List() = default;
  List(const T* data, size_t size) : data(data), size(size) {}
  List(const auto& range) : data(std::data(range)), size(std::size(range)) {}

  std::span<const T> span() const { return {data, size}; }
};
using Text = List<char>;

inline std::string_view view(Text text) { return {text.data, text.size}; }

// The arguments of most functions: an object, or an object and what is asked about it.
template <typename Object>
struct Command {
  Header header;
  Object* object;
};

template <typename Object, typename Answer>
struct Query {
  Header header;
  Object* object;
  Answer answer;
};

template <typename Object, typename Key, typename Answer>
struct KeyedQuery {
  Header header;
  Object* object;
  Key key;
  Answer answer;
};

// A list that gives its size first.
template <typename T>
struct Counted {
  size_t size;
  const T* data;
};

// A list of lists, or of strings.
template <typename Items>
struct Ragged {
  size_t size;
  const Items* items;
  const size_t* sizes;
};

// An answer that the caller releases.
template <typename T>
struct Owned {
  List<T> contents;
  void* owner;
  void (*release)(void* owner);
};

struct NamedValue {
  enum class Kind : int32_t { String, Integer, Integers };

  Header header;
  Text name;
  Kind kind;
  union {
    const char* string;
    int64_t integer;
    const int64_t* integers;
  };
  size_t size;
};

struct PluginAttributesArgs {
  Header header;
  List<NamedValue> attributes;
};

struct CreateClientArgs {
  Header header;
  List<NamedValue> options;
  void* key_value_store[4];
  Client* client;
};

struct DeviceMemoryStats {
  struct Optional {
    int64_t value;
    bool is_set;
  };

  int64_t bytes_in_use;
  Optional peak_bytes_in_use, allocations, largest_allocation, bytes_limit, bytes_reserved, peak_bytes_reserved,
      reservable_limit, largest_free_block, pool_bytes, peak_pool_bytes;
};

struct MemoryLayout {
  enum class Kind : int32_t { Tiled, Strides };

  Header header;
  // The fields of the tiled kind. Those of the other overlap them.
  Header tiled_header;
  List<int64_t> minor_to_major;
  const void* tiles[2];
  size_t tile_count;
  Kind kind;
};

enum class HostSemantics : int32_t { OnlyDuringCall, UntilTransferCompletes, ImmutableZeroCopy, MutableZeroCopy };

struct FromHostArgs {
  Header header;
  Client* client;
  const void* data;
  int32_t element;
  List<int64_t> dims, byte_strides;
  HostSemantics semantics;
  Device* device;
  Memory* memory;
  const MemoryLayout* device_layout;
  Event* done_with_host;
  DeviceBuffer* buffer;
};

struct ViewArgs {
  Header header;
  Client* client;
  void* data;
  List<int64_t> dims;
  int32_t element;
  const MemoryLayout* layout;
  Device* device;
  void (*release)(void* data, void* argument);
  void* release_argument;
  intptr_t stream;
  DeviceBuffer* buffer;
  Memory* memory;
};

struct UninitializedArgs {
  Header header;
  Client* client;
  List<int64_t> dims;
  int32_t element;
  const MemoryLayout* layout;
  Device* device;
  Memory* memory;
  DeviceBuffer* buffer;
};

struct ToHostArgs {
  Header header;
  DeviceBuffer* buffer;
  const MemoryLayout* host_layout;
  void* to;  // If null, only `size` is answered.
  size_t size;
  Event* done;
};

struct DefaultLayoutArgs {
  Header header;
  void* client_or_topology;
  int32_t element;
  List<int64_t> dims;
  Layout* layout;
};

struct Source {
  Header header;
  char* code;  // In a query, null if only the size is wanted.
  size_t size;
  Text format;
};

struct CompileArgs {
  Header header;
  Client* client;
  const Source* source;
  Text options;
  Program* program;
};

struct DeserializeArgs {
  Header header;
  Client* client;
  Text serialized;
  Program* program;
  Text options;  // If not empty, they replace the serialized ones.
};

struct LogicalId {
  int replica, partition;
};

struct ProgramMemoryStats {
  struct Sizes {
    int64_t code, arguments, results, aliased, temporaries;
  };

  Sizes device, host;
  int64_t peak, total;
};

struct ExecuteOptions {
  Header header;
  void* send_and_receive[4];
  int launch_id;
  List<int64_t> not_donatable;
  CallContext* context;
};

struct ExecuteArgs {
  Header header;
  Program* program;
  const ExecuteOptions* options;
  DeviceBuffer* const* const* arguments;  // Per device, like the results and the events.
  size_t device_count, argument_count;
  DeviceBuffer** const* results;
  Event** done;    // May be null.
  Device* device;  // If set, it replaces the one that the program was compiled for.
};

struct UserData {
  int64_t type_id;
  void* data;
};

static_assert(sizeof(NamedValue) == 56 && offsetof(CreateClientArgs, client) == 64);
static_assert(sizeof(Query<Device, DeviceMemoryStats>) == 192 && offsetof(MemoryLayout, kind) == 72);
static_assert(sizeof(FromHostArgs) == 120 && sizeof(ViewArgs) == 112 && sizeof(UninitializedArgs) == 80);
static_assert(sizeof(ToHostArgs) == 56 && sizeof(DefaultLayoutArgs) == 56 && sizeof(Source) == 48);
static_assert(sizeof(CompileArgs) == 56 && sizeof(DeserializeArgs) == 64 && sizeof(ExecuteArgs) == 80);
static_assert(offsetof(ExecuteOptions, context) == 72);

}  // namespace treadle::pjrt
