#include "runtime/gpu/driver.h"

#include <dlfcn.h>
#include <unistd.h>

namespace treadle::gpu {

Driver::Driver(Vendor vendor, std::string_view title, std::span<const char* const> files)
    : title_(title), process_(getpid()) {
  std::string first_reason;
  for (const char* file : files) {
    library_ = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (library_) break;
    if (first_reason.empty()) first_reason = dlerror();
  }
  if (!library_) throw ResourceExhausted("{} is not installed ({})", title_, first_reason);

  const auto either = [&](auto& function, const char* cuda, const char* hip) {
    bind(function, vendor == Vendor::Nvidia ? cuda : hip);
  };
  either(initialize_, "cuInit", "hipInit");
  either(count_gpus_, "cuDeviceGetCount", "hipGetDeviceCount");
  either(allocate, "cuMemAlloc_v2", "hipMalloc");
  either(free, "cuMemFree_v2", "hipFree");
  either(get_memory_, "cuMemGetInfo_v2", "hipMemGetInfo");
  either(copy_from_host, "cuMemcpyHtoDAsync_v2", "hipMemcpyHtoDAsync");
  either(copy_to_host, "cuMemcpyDtoHAsync_v2", "hipMemcpyDtoHAsync");
  either(copy_within, "cuMemcpyDtoDAsync_v2", "hipMemcpyDtoDAsync");
  either(create_stream, "cuStreamCreate", "hipStreamCreateWithFlags");
  either(wait_for_stream, "cuStreamSynchronize", "hipStreamSynchronize");
  either(create_event, "cuEventCreate", "hipEventCreateWithFlags");
  either(record_event, "cuEventRecord", "hipEventRecord");
  either(wait_for_event, "cuEventSynchronize", "hipEventSynchronize");
  either(destroy_event, "cuEventDestroy_v2", "hipEventDestroy");
  either(unload_module, "cuModuleUnload", "hipModuleUnload");
  either(get_function, "cuModuleGetFunction", "hipModuleGetFunction");
  either(launch, "cuLaunchKernel", "hipModuleLaunchKernel");
}

void* Driver::find(const char* name) const {
  if (void* address = dlsym(library_, name)) return address;
  throw ResourceExhausted("{} is too old: it lacks {}", title_, name);
}

void Driver::start() const {
  if (const int status = initialize_(0).status; status != Outcome::kSuccess)
    throw ResourceExhausted("{} did not start: {}", title_, explain(status));
}

int Driver::choose_gpu(const std::string& target) const {
  require_same_process();
  int count = 0;
  check(count_gpus_(&count));
  std::vector<std::string> others;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    const auto [name, architecture] = describe(ordinal);
    if (can_run(architecture, target)) return ordinal;
    others.push_back(fmt::format("{} ({})", name, architecture));
  }
  if (others.empty()) throw ResourceExhausted("{} finds no GPU", title_);
  throw ResourceExhausted("this machine has only {}", fmt::join(others, ", "));
}

Driver::Memory Driver::memory_of(Handle context) const {
  const Scope scope(*this, context);
  size_t unused = 0, total = 0;
  check(get_memory_(&unused, &total));
  return {static_cast<int64_t>(unused), static_cast<int64_t>(total)};
}

void Driver::clean_up(Handle context, FunctionRef<void()> release) const noexcept {
  try {
    const Scope scope(*this, context);
    release();
  } catch (const Error&) {
    return;  // Nothing is left to release.
  }
}

void Driver::check(Outcome outcome, std::string_view detail) const {
  if (outcome.status == Outcome::kSuccess) return;
  const ErrorKind kind = outcome.status == Outcome::kOutOfMemory ? ErrorKind::ResourceExhausted : ErrorKind::RunFailed;
  throw Error(kind, {},
              fmt::format("{} failed in {} with {}{}{}", title_, outcome.function, explain(outcome.status),
                          detail.empty() ? "" : ": ", detail));
}

void Driver::require_same_process() const {
  if (getpid() == process_) return;
  throw ResourceExhausted(
      "{} does not work in a process that was forked after the GPU was first used; fork earlier, or start processes "
      "with multiprocessing's 'spawn'",
      title_);
}

Driver::Scope::Scope(const Driver& driver, Handle context) : driver_(driver) {
  driver.require_same_process();
  outer_ = driver.enter(context);
}

}  // namespace treadle::gpu
