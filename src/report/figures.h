// What all forms of a report derive from an explanation.
#pragma once

#include "compiler/explanation.h"

namespace treadle::report {

inline constexpr const char* kCollectives[] = {"all_gather",           "all_reduce",         "all_to_all",
                                               "collective_broadcast", "collective_permute", "reduce_scatter"};

// Of all the collectives of one name.
struct Traffic {
  int64_t count = 0;
  double runs = 0, bytes = 0;
};

inline Traffic traffic_of(const Explanation& explanation, std::string_view name) {
  Traffic traffic;
  for (const Collective& collective : explanation.collectives) {
    if (collective.op != name) continue;
    ++traffic.count;
    traffic.runs += collective.runs;
    traffic.bytes += collective.runs * collective.bytes;
  }
  return traffic;
}

// Over all the times that a step runs in one run of the program. A rate that is not known is 0.
struct Speed {
  Speed(const StepExplanation& step, const Explanation& explanation)
      : seconds(step.share * explanation.median_seconds()) {
    if (seconds == 0 || !step.is_counted) return;
    gigabytes = step.bytes * step.runs / seconds / 1e9;
    gigaflops = step.flops * step.runs / seconds / 1e9;
  }

  double seconds, gigabytes = 0, gigaflops = 0;
};

inline std::string format_rate(double rate) { return rate > 0 ? fmt::format("{:.1f}", rate) : "-"; }

// As "nest tanh f32[8,3]".
inline std::string title_of(const StepExplanation& step) {
  return step.stores.empty() ? std::string(step.kind)
                             : fmt::format("{} {} {}", step.kind, step.stores[0].op, step.stores[0].type);
}

}  // namespace treadle::report
