#include "mock_gpus.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <sstream>
#include <utility>

namespace mock {
namespace {

// Beyond what a host can address.
constexpr uintptr_t kFirstAddress = uintptr_t{1} << 60;

struct Block {
  int gpu;
  std::vector<std::byte> bytes;
};

struct Stream {
  int gpu;
  std::deque<std::function<int()>> pending;
  size_t done = 0;
};

struct Event {
  int gpu;
  Handle stream = nullptr;
  size_t position = 0;
};

struct Module {
  int gpu;
  std::string image;
};

struct Function {
  int gpu;
  Handle module;
  std::string name;
  unsigned shared_bytes_allowed;
};

struct Failure {
  int spared, status;
};

struct State {
  std::mutex mutex;
  pid_t process = 0;
  std::string log;
  std::map<std::string, Failure> failures;
  uintptr_t next_address = kFirstAddress;
  size_t bytes_in_use = 0;
  std::map<uintptr_t, Block> blocks;
  std::map<Handle, Stream> streams;
  std::map<Handle, Event> events;
  std::map<Handle, Module> modules;
  std::map<Handle, Function> functions;
};

State& state = *new State;

int gpu() {
  require(state.process != 0, "the driver is not initialised");
  require(current_gpu() != kNoGpu, "no context is current");
  return current_gpu();
}

uintptr_t fresh_address(size_t bytes) {
  return std::exchange(state.next_address, state.next_address + (bytes / 256 + 2) * 256);
}

template <typename Object>
int add(std::map<Handle, Object>& objects, Handle* handle, Object object) {
  *handle = reinterpret_cast<Handle>(fresh_address(0));
  objects.emplace(*handle, std::move(object));
  return kSuccess;
}

template <typename Object>
Object& find(std::map<Handle, Object>& objects, Handle handle) {
  const auto found = objects.find(handle);
  require(found != objects.end(), "a handle is null, destroyed or of the wrong kind");
  require(found->second.gpu == gpu(), "a handle belongs to another GPU than the current one");
  return found->second;
}

template <typename Object>
int destroy(std::map<Handle, Object>& objects, Handle handle) {
  find(objects, handle);
  objects.erase(handle);
  return kSuccess;
}

template <typename T = std::byte>
T* resolve(uintptr_t address, size_t count) {
  auto after = state.blocks.upper_bound(address);
  require(after != state.blocks.begin(), "an address is not the GPU's");
  auto& [start, block] = *--after;
  require(address + count * sizeof(T) <= start + block.bytes.size(), "memory is used out of bounds or after its free");
  require(block.gpu == gpu(), "memory belongs to another GPU");
  return reinterpret_cast<T*>(block.bytes.data() + (address - start));
}

void* side_of_copy(const void* address, size_t bytes, bool is_host) {
  const auto number = reinterpret_cast<uintptr_t>(address);
  require(is_host == (number < kFirstAddress), "a copy has the wrong direction");
  return is_host ? const_cast<void*>(address) : resolve(number, bytes);
}

// Work after a failure is dropped.
int advance(Stream& stream, size_t position) {
  int status = kSuccess;
  for (; stream.done < position; ++stream.done, stream.pending.pop_front())
    if (status == kSuccess) status = stream.pending.front()();
  return status;
}

int run_kernel(const std::string& name, const std::vector<uint64_t>& words) {
  if (name == "add") {
    auto *to = resolve<int32_t>(words[0], words[2]), *from = resolve<int32_t>(words[1], words[2]);
    for (size_t i = 0; i < words[2]; ++i) to[i] = from[i] + static_cast<int32_t>(words[3]);
  } else if (name == "less") {
    *resolve<bool>(words[0], 1) = *resolve<int32_t>(words[1], 1) < static_cast<int32_t>(words[2]);
  }
  return name == "fault" ? kIllegalAddress : kSuccess;
}

}  // namespace

void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "mock driver: %s\n", rule);
  std::abort();
}

int call(const char* function, const std::function<int()>& body) {
  require(state.process == 0 || state.process == getpid(), "the driver is used after a fork");
  const std::scoped_lock lock(state.mutex);
  state.log.append(function).append(" ");
  const auto failure = state.failures.find(function);
  if (failure == state.failures.end() || failure->second.spared-- > 0) return body();
  return state.failures.extract(failure).mapped().status;
}

const std::vector<std::string>& gpus() {
  require(state.process != 0, "the driver is not initialised");
  static const auto* const list = [] {
    const char* given = std::getenv("MOCK_GPUS");
    auto* names = new std::vector<std::string>(given ? std::vector<std::string>() : kDefaultGpus);
    std::istringstream text(given ? given : "");
    for (std::string name; std::getline(text, name, ',');) names->push_back(name);
    return names;
  }();
  return *list;
}

int initialize(unsigned flags) {
  require(flags == 0, "the flags of initialisation must be 0");
  if (state.process == 0) state.process = getpid();
  return gpus().empty() ? kNoDevice : kSuccess;
}

int get_memory(size_t* free, size_t* total) {
  gpu();
  *free = kMemoryBytes - state.bytes_in_use;
  *total = kMemoryBytes;
  return kSuccess;
}

int allocate(void** address, size_t bytes) {
  if (bytes == 0) return kInvalidValue;
  if (bytes > kMemoryBytes - state.bytes_in_use) return kOutOfMemory;
  const uintptr_t start = fresh_address(bytes);
  state.blocks[start] = {gpu(), std::vector<std::byte>(bytes, std::byte{0x7f})};
  state.bytes_in_use += bytes;
  *address = reinterpret_cast<void*>(start);
  return kSuccess;
}

int free(void* address) {
  const auto block = state.blocks.extract(reinterpret_cast<uintptr_t>(address));
  require(block && block.mapped().gpu == gpu(), "what is freed is not a block of this GPU's");
  state.bytes_in_use -= block.mapped().bytes.size();
  return kSuccess;
}

int copy(void* to, const void* from, size_t bytes, Handle stream, Direction direction) {
  find(state.streams, stream).pending.emplace_back([=] {
    std::memcpy(side_of_copy(to, bytes, direction == Direction::ToHost),
                side_of_copy(from, bytes, direction == Direction::FromHost), bytes);
    return kSuccess;
  });
  return kSuccess;
}

int create_stream(Handle* stream, unsigned flags) {
  return flags > 1 ? kInvalidValue : add(state.streams, stream, {gpu()});
}

int wait_for_stream(Handle handle) {
  Stream& stream = find(state.streams, handle);
  return advance(stream, stream.done + stream.pending.size());
}

int create_event(Handle* event) { return add(state.events, event, {gpu()}); }

int record_event(Handle event, Handle handle) {
  const Stream& stream = find(state.streams, handle);
  find(state.events, event) = {gpu(), handle, stream.done + stream.pending.size()};
  return kSuccess;
}

int wait_for_event(Handle handle) {
  const Event& event = find(state.events, handle);
  return advance(find(state.streams, event.stream), event.position);
}

int destroy_event(Handle event) { return destroy(state.events, event); }

int load_module(Handle* module, std::string image) { return add(state.modules, module, {gpu(), std::move(image)}); }

int unload_module(Handle module) { return destroy(state.modules, module); }

int get_function(Handle* function, Handle module, const char* name, unsigned shared_bytes_allowed) {
  if (find(state.modules, module).image.find(name) == std::string::npos) return kNotFound;
  return add(state.functions, function, {gpu(), module, name, shared_bytes_allowed});
}

int allow_shared_bytes(Handle function, unsigned bytes) {
  find(state.functions, function).shared_bytes_allowed = bytes;
  return kSuccess;
}

int launch(Handle handle, Extents blocks, Extents threads, unsigned shared_bytes, Handle stream, void** parameters,
           void** extra) {
  const Function function = find(state.functions, handle);
  require(!extra, "parameters are passed in two ways");
  const unsigned block_size = threads[0] * threads[1] * threads[2];
  if (blocks[0] == 0 || blocks[1] == 0 || blocks[2] == 0 || block_size == 0 || block_size > 1024 ||
      shared_bytes > function.shared_bytes_allowed)
    return kInvalidValue;
  std::vector<uint64_t> words(function.name == "add" ? 4 : function.name == "less" ? 3 : 0);
  for (size_t i = 0; i < words.size(); ++i) words[i] = *static_cast<uint64_t*>(parameters[i]);
  find(state.streams, stream).pending.emplace_back([function, words] {
    find(state.modules, function.module);
    return run_kernel(function.name, words);
  });
  return kSuccess;
}

}  // namespace mock

using mock::state;

void mock_fail(const char* function, int spared, int status) {
  const std::scoped_lock lock(state.mutex);
  state.failures[function] = {spared, status};
}

const char* mock_take_log() {
  static std::string& taken = *new std::string;
  const std::scoped_lock lock(state.mutex);
  taken = std::exchange(state.log, {});
  return taken.c_str();
}

int mock_count(const char* kind) {
  const std::scoped_lock lock(state.mutex);
  const std::map<std::string, size_t> counts{{"blocks", state.blocks.size()},
                                             {"streams", state.streams.size()},
                                             {"events", state.events.size()},
                                             {"modules", state.modules.size()}};
  return static_cast<int>(counts.at(kind));
}

int mock_current_gpu() { return mock::current_gpu(); }
