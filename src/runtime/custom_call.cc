#include "runtime/custom_call.h"

#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "runtime/devices/collectives.h"
#include "runtime/routines/routines.h"
#include "support/fork.h"
#include "support/user_kernel.h"

namespace treadle {
namespace {

struct Registry {
  Registry() {
    for (const auto family : {lapack_handlers, collective_handlers})
      for (auto& handler : family()) handlers.insert(std::move(handler));
    for (const auto& [target, handler] : handlers) built_in.insert(target);
  }

  std::unordered_set<std::string> built_in;
  ForkSafeMutex mutex;
  std::unordered_map<std::string, CallHandler> handlers = {{kFftTarget, bind_fft},
                                                           {kSortTarget, bind_sort},
                                                           {kCholeskyTarget, bind_matrix_batch},
                                                           {kLuTarget, bind_matrix_batch},
                                                           {kTriangularSolveTarget, bind_matrix_batch},
                                                           {kKernelFaultTarget, bind_kernel_fault},
                                                           {kRandomStateTarget, bind_random_state}};
};

// Never destroyed: a handler may hold objects of a Python interpreter that is gone by then.
Registry& registry() {
  static auto* registry = new Registry;
  return *registry;
}

CallHandler find_handler(const std::string& target) {
  const std::scoped_lock lock(registry().mutex);
  const auto found = registry().handlers.find(target);
  return found == registry().handlers.end() ? nullptr : found->second;
}

}  // namespace

int64_t CallSite::integer(std::string_view name) const {
  const auto* value = attribute<Tensor>(name);
  if (!value || value->type().size() != 1 || !is(value->type().element, kBool | kInteger)) {
    throw InvalidInput(location, "custom call '{}' needs an integer attribute '{}'", target, name);
  }
  return value->integer(0);
}

void register_call_handler(const std::string& target, CallHandler handler) {
  const std::scoped_lock lock(registry().mutex);
  registry().handlers[target] = std::move(handler);
}

bool is_built_in_call(const std::string& target) { return registry().built_in.contains(target); }

BoundCall bind_call(const CallSite& site) {
  const CallHandler handler = find_handler(site.target);
  if (!handler) throw Unsupported(site.location, "no handler is registered for the custom call '{}'", site.target);
  return handler(site);
}

}  // namespace treadle
