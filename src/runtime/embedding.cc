#include "runtime/embedding.h"

#include "runtime/device.h"
#include "runtime/devices/whole_arrays.h"
#include "runtime/memory.h"
#include "runtime/memory_check.h"
#include "runtime/thread_pool.h"

namespace treadle {
namespace {

thread_local std::string error_text;

void check_addresses(std::span<const TensorType> types, const void* const* addresses, std::string_view role) {
  for (size_t i = 0; i < types.size(); ++i) {
    if (!addresses || (!addresses[i] && types[i].bytes() > 0))
      throw InvalidInput("{} {}, of type {}, is null", role, i, types[i]);
    if (reinterpret_cast<uintptr_t>(addresses[i]) % byte_width(real_type(types[i].element)) != 0)
      throw InvalidInput("{} {}, of type {}, is not aligned like its elements", role, i, types[i]);
  }
}

void run_on_copies(const Executable& executable, const void* const* arguments, void* const* results) {
  std::vector<Tensor> inputs;
  for (const TensorType& type : on_whole_arrays(executable.signature()).arguments)
    inputs.emplace_back(
        type, std::shared_ptr<std::byte[]>(static_cast<std::byte*>(const_cast<void*>(*arguments++)), [](auto) {}));
  for (const Tensor& result : run_on_devices(executable, inputs))
    parallel_copy(*results++, result.data(), result.type().bytes());
}

void run_in_place(const Executable& executable, const void* const* arguments, void* const* results) {
  const Signature& signature = executable.signature();
  std::vector<void*> inputs(signature.arguments.size());
  for (size_t i = 0; i < signature.results.size(); ++i)
    if (const std::optional<int> home = signature.home_of_result(i)) inputs[*home] = results[i];
  std::vector<Block> copies;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!signature.is_donated(i)) {
      inputs[i] = const_cast<void*>(arguments[i]);
      continue;
    }
    if (!inputs[i]) inputs[i] = copies.emplace_back(allocate(signature.arguments[i].bytes())).get();
    parallel_copy(inputs[i], arguments[i], signature.arguments[i].bytes());
  }
  require_memory(signature, Device::cpu());
  executable.run(inputs, {results, signature.results.size()}, {});
}

int remember(ErrorKind kind, const char* message) {
  error_text = message;
  return static_cast<int>(kind) + 1;
}

}  // namespace

void run_in_callers_memory(const Executable& executable, const void* const* arguments, void* const* results) {
  const Signature& signature = executable.signature();
  check_addresses(signature.arguments, arguments, "argument");
  check_addresses(signature.results, results, "result");
  const bool is_direct = signature.placement.devices == 1 && executable.device().is_cpu();
  (is_direct ? run_in_place : run_on_copies)(executable, arguments, results);
}

int status_of(FunctionRef<void()> work) noexcept {
  try {
    work();
    return 0;
  } catch (const Error& error) {
    return remember(error.kind(), error.what());
  } catch (const std::bad_alloc&) {
    return remember(ErrorKind::ResourceExhausted, "out of memory");
  } catch (const std::exception& error) {
    return remember(ErrorKind::Bug, error.what());
  }
}

const char* last_error() { return error_text.c_str(); }

}  // namespace treadle
