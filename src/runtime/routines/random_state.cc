#include <atomic>

#include "runtime/routines/routines.h"

namespace treadle {

BoundCall bind_random_state(const CallSite& site) {
  if (site.results != std::vector<TensorType>{{ElementType::U64, {2}}})
    throw InvalidInput(site.location, "custom call '{}' gives one u64[2]", site.target);
  return [](std::span<void* const> /*operands*/, std::span<void* const> results, const CallContext& /*context*/) {
    static std::atomic<uint64_t> next_key;
    auto* state = static_cast<uint64_t*>(results[0]);
    state[0] = next_key++;
    state[1] = 0;
  };
}

}  // namespace treadle
