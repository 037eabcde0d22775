// Clients, their devices and the devices' memories.
#include "compiler/stored_program.h"
#include "pjrt/table.h"
#include "runtime/devices/job.h"
#include "runtime/memory.h"
#include "runtime/thread_pool.h"

namespace treadle::pjrt {
namespace {

// JAX picks its lowering rules by this name, and passes Python callbacks only to platforms that it knows.
constexpr std::string_view kPlatformName = "cpu";

int64_t integer_option(std::span<const NamedValue> options, std::string_view name, int64_t otherwise) {
  for (const NamedValue& option : options) {
    if (view(option.name) != name) continue;
    if (option.kind != NamedValue::Kind::Integer) throw InvalidInput("the client option '{}' must be an integer", name);
    return option.integer;
  }
  return otherwise;
}

// Waits for all of the host's processes.
std::vector<Process> meet_processes(int64_t count, int64_t own, int devices) {
  if (count == 1) return {{0, devices}};
  if (count != launched_processes()) {
    throw InvalidInput(
        "jax.distributed was set up for {} processes, but an MPI launcher started {}. Treadle's processes talk through "
        "MPI, so start them with `mpirun -n {}`",
        count, launched_processes(), count);
  }
  const Job& job = Job::join();
  std::vector<Process> processes(count);
  int rank = 0;
  for (const auto [index, its_devices] : job.all_gather(std::array<int64_t, 2>{own, devices})) {
    if (index < 0 || index >= count || processes[index].devices > 0)
      throw InvalidInput("rank {} has the process id {}; each needs its own, from 0 to {}", rank, index, count - 1);
    processes[index] = {rank++, static_cast<int>(its_devices)};
  }
  return processes;
}

Client* create_client(std::span<const NamedValue> options) {
  // A bad variable is better reported now than by the first program that happens to depend on it.
  thread_count();
  const Settings settings = Settings::from_environment();

  const int64_t devices = integer_option(options, "num_devices", 1);
  if (devices < 1 || devices > kMostLocalDevices)
    throw InvalidInput("{} devices; choose from 1 to {}", devices, kMostLocalDevices);
  const int64_t count = integer_option(options, "num_nodes", 1),
                own = count == 1 ? 0 : integer_option(options, "node_id", 0);
  const std::vector<Process> processes = meet_processes(count, own, static_cast<int>(devices));
  // The version is part of the keys of JAX's persistent cache.
  return new Client(processes, static_cast<int>(own),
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
  api.define(ClientProcessIndex, [](Query<Client, int>& args) { args.answer = args.object->process; });
  api.define(ClientUpdateGlobalProcessInfo, [](Command<Client>&) {});
  api.define(ClientDevices, [](Query<Client, List<Device*>>& args) { args.answer = args.object->devices; });
  api.define(ClientAddressableDevices,
             [](Query<Client, List<Device*>>& args) { args.answer = args.object->local_devices; });
  api.define(ClientLookupDevice,
             [](KeyedQuery<Client, int, Device*>& args) { args.answer = args.object->device(args.key); });
  api.define(ClientLookupAddressableDevice,
             [](KeyedQuery<Client, int, Device*>& args) { args.answer = args.object->local_device(args.key); });
  api.define(ClientAddressableMemories,
             [](Query<Client, List<Memory*>>& args) { args.answer = args.object->memories; });
}

void define_device(Api& api) {
  using enum Slot;
  api.define(DeviceGetDescription, [](Query<Device, Device*>& args) { args.answer = args.object; });
  api.define(DescriptionId, [](Query<Device, int>& args) { args.answer = args.object->id; });
  api.define(DeviceLocalHardwareId, [](Query<Device, int>& args) { args.answer = args.object->address.index; });
  api.define(DescriptionProcessIndex, [](Query<Device, int>& args) { args.answer = args.object->process; });
  api.define(DescriptionKind, [](Query<Device, Text>& args) { args.answer = kPlatformName; });
  api.define(DescriptionToString, [](Query<Device, Text>& args) { args.answer = args.object->description; });
  api.define(DescriptionDebugString, [](Query<Device, Text>& args) { args.answer = args.object->debug_description; });
  api.define(DescriptionAttributes, [](Query<Device, Counted<NamedValue>>& args) { args.answer = {}; });
  api.define(DeviceGetAttributes,
             [](Query<Device, Owned<NamedValue>>& args) { args.answer = {.release = [](void*) {}}; });
  api.define(DeviceIsAddressable, [](Query<Device, bool>& args) { args.answer = !args.object->memories.empty(); });
  api.define(DeviceAddressableMemories,
             [](Query<Device, List<Memory*>>& args) { args.answer = args.object->memories; });
  api.define(DeviceDefaultMemory, [](Query<Device, Memory*>& args) { args.answer = args.object->default_memory(); });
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
