// Clients, their devices and the devices' memories.
#include "compiler/stored_program.h"
#include "pjrt/table.h"
#include "runtime/thread_pool.h"

namespace treadle::pjrt {
namespace {

// JAX picks its lowering rules by this name, and passes Python callbacks only to platforms that it knows.
constexpr std::string_view kPlatformName = "cpu";
constexpr int64_t kMaxDevices = 4096;

int64_t integer_option(std::span<const NamedValue> options, std::string_view name, int64_t otherwise) {
  for (const NamedValue& option : options) {
    if (view(option.name) != name) continue;
    if (option.kind != NamedValue::Kind::Integer) throw InvalidInput("the client option '{}' must be an integer", name);
    return option.integer;
  }
  return otherwise;
}

Client* create_client(std::span<const NamedValue> options) {
  // A bad variable is better reported now than by the first program that happens to depend on it.
  thread_count();
  const Settings settings = Settings::from_environment();

  if (const int64_t processes = integer_option(options, "num_nodes", 1); processes > 1) {
    throw Unsupported("Treadle runs in one process, but jax.distributed was set up for {}", processes);
  }
  const int64_t devices = integer_option(options, "num_devices", 1);
  if (devices < 1 || devices > kMaxDevices) throw InvalidInput("{} devices; choose from 1 to {}", devices, kMaxDevices);
  // The version is part of the keys of JAX's persistent cache.
  return new Client(static_cast<int>(devices),
                    fmt::format("treadle {} {:016x}", TREADLE_VERSION, code_fingerprint(settings)));
}

// The devices share one allocator, so each reports the whole process.
DeviceMemoryStats device_memory_stats() {
  const MemoryStatistics now = memory_statistics();
  return {.bytes_in_use = now.bytes_in_use,
          .peak_bytes_in_use = {now.peak_bytes_in_use, true},
          .allocations = {now.allocations, true},
          .largest_allocation = {now.largest_allocation, true},
          .bytes_limit = {now.bytes_limit, true},
          .pool_bytes = {now.bytes_in_use + now.bytes_cached, true}};
}

void define_client(Api& api) {
  using enum Slot;
  api.define(ClientCreate, [](CreateClientArgs& args) { args.client = create_client(args.options.span()); });
  api.define(ClientDestroy, [](Command<Client>& args) {
    delete args.object;
    release_cached_memory();
  });
  api.define(ClientPlatformName, [](Query<Client, Text>& args) { args.answer = kPlatformName; });
  api.define(ClientPlatformVersion, [](Query<Client, Text>& args) { args.answer = args.object->version; });
  api.define(ClientProcessIndex, [](Query<Client, int>& args) { args.answer = 0; });
  api.define(ClientUpdateGlobalProcessInfo, [](Command<Client>&) {});
  api.define({ClientDevices, ClientAddressableDevices},
             [](Query<Client, List<Device*>>& args) { args.answer = args.object->devices; });
  api.define({ClientLookupDevice, ClientLookupAddressableDevice},
             [](KeyedQuery<Client, int, Device*>& args) { args.answer = args.object->device(args.key); });
  api.define(ClientAddressableMemories,
             [](Query<Client, List<Memory*>>& args) { args.answer = args.object->memories; });
}

void define_device(Api& api) {
  using enum Slot;
  api.define(DeviceGetDescription, [](Query<Device, Device*>& args) { args.answer = args.object; });
  api.define({DescriptionId, DeviceLocalHardwareId}, [](Query<Device, int>& args) { args.answer = args.object->id; });
  api.define(DescriptionProcessIndex, [](Query<Device, int>& args) { args.answer = 0; });
  api.define(DescriptionKind, [](Query<Device, Text>& args) { args.answer = kPlatformName; });
  api.define(DescriptionToString, [](Query<Device, Text>& args) { args.answer = args.object->description; });
  api.define(DescriptionDebugString, [](Query<Device, Text>& args) { args.answer = args.object->debug_description; });
  api.define(DescriptionAttributes, [](Query<Device, Counted<NamedValue>>& args) { args.answer = {}; });
  api.define(DeviceGetAttributes,
             [](Query<Device, Owned<NamedValue>>& args) { args.answer = {.release = [](void*) {}}; });
  api.define(DeviceIsAddressable, [](Query<Device, bool>& args) { args.answer = true; });
  api.define(DeviceAddressableMemories,
             [](Query<Device, List<Memory*>>& args) { args.answer = args.object->memories; });
  api.define(DeviceDefaultMemory, [](Query<Device, Memory*>& args) { args.answer = args.object->memories[0]; });
  api.define(DeviceMemoryStats,
             [](Query<Device, pjrt::DeviceMemoryStats>& args) { args.answer = device_memory_stats(); });
}

void define_memory(Api& api) {
  using enum Slot;
  api.define(MemoryId, [](Query<Memory, int>& args) { args.answer = args.object->id; });
  api.define(MemoryKindId, [](Query<Memory, int>& args) { args.answer = args.object->kind; });
  api.define(MemoryKind, [](Query<Memory, Text>& args) { args.answer = kMemoryKinds[args.object->kind]; });
  api.define({MemoryToString, MemoryDebugString},
             [](Query<Memory, Text>& args) { args.answer = args.object->description; });
  api.define(MemoryAddressableByDevices,
             [](Query<Memory, List<Device*>>& args) { args.answer = {&args.object->device, 1}; });
}

}  // namespace

void define_clients(Tables& tables) {
  define_client(tables.api);
  define_device(tables.api);
  define_memory(tables.api);
}

}  // namespace treadle::pjrt
