#include "compiler/host_calls.h"

#include <set>

#include "lower/gpu/commands.h"
#include "support/fork.h"

namespace treadle {

void name_host_calls(const Graph& graph, std::string_view target) {
  static ForkSafeMutex mutex;
  static auto& named = *new std::set<std::string>;  // Never destroyed: another thread may be compiling at exit.
  for (const Node* node : graph.nodes()) {
    for (const Region& region : node->regions) name_host_calls(*region, target);
    const auto* call = node->as<op::CustomCall>();
    if (!call || call->has_side_effect || !runs_on_host(*call)) continue;
    const std::scoped_lock lock(mutex);
    if (named.insert(call->target).second)
      fmt::print(
          stderr, "treadle: warning: {}\n",
          Unsupported(node->location, "{} has no kernel for {}, so its arrays are copied and it runs on the host",
                      call->target, target)
              .what());
  }
}

}  // namespace treadle
