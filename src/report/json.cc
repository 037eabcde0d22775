#include <nlohmann/json.hpp>

#include "report/figures.h"
#include "report/report.h"

namespace treadle::report {
namespace {

using Json = nlohmann::ordered_json;

std::string text_of(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace

std::string json(const Explanation& explanation) {
  Json steps = Json::array(), gathered = Json::array(), collectives, collective_runs, collective_bytes;
  for (const StepExplanation& step : explanation.steps) {
    Json stores = Json::array();
    for (const auto& [op, type, home, reason] : step.stores)
      stores.push_back({{"op", op}, {"type", to_string(type)}, {"home", home}, {"reason", reason}});
    steps.push_back({{"kind", step.kind},
                     {"depth", step.depth},
                     {"source", to_string(step.location)},
                     {"loops", step.loops},
                     {"fused_ops", step.fused_ops},
                     {"copies", step.copies},
                     {"bytes", step.bytes},
                     {"flops", step.flops},
                     {"live_bytes", step.live_bytes},
                     {"stores", stores}});
    if (step.share > 0) steps.back()["seconds"] = Speed(step, explanation).seconds;
  }
  for (const char* name : kCollectives) {
    const Traffic traffic = traffic_of(explanation, name);
    collectives[name] = traffic.count;
    collective_runs[name] = traffic.runs;
    collective_bytes[name] = traffic.bytes;
  }
  for (const auto& [reader, location, whole, bytes] : explanation.gatherings)
    gathered.push_back(
        {{"for", reader}, {"source", to_string(location)}, {"type", to_string(whole)}, {"bytes", bytes}});
  Json stages;
  for (const auto& [name, seconds] : explanation.stages) stages[name] = seconds;
  Json report = {{"name", explanation.name},
                 {"target", explanation.target},
                 {"kernels", explanation.kernels},
                 {"kernels_in_loops", explanation.kernels_in_loops},
                 {"functions", explanation.functions},
                 {"copies", explanation.copies},
                 {"copies_in_loops", explanation.copies_in_loops},
                 {"argument_bytes", explanation.argument_bytes},
                 {"result_bytes", explanation.result_bytes},
                 {"temp_bytes", explanation.temp_bytes},
                 {"scratch_bytes", explanation.scratch_bytes},
                 {"devices", explanation.devices},
                 {"collectives", collectives},
                 {"collective_runs", collective_runs},
                 {"collective_bytes", collective_bytes},
                 {"gathered", gathered},
                 {"compile_seconds", stages},
                 {"steps", steps}};
  if (!explanation.run_seconds.empty()) report["run_seconds"] = explanation.median_seconds();
  return text_of(report, 2);
}

std::string trace_events(const Explanation& explanation) {
  const double microseconds = explanation.median_seconds() * 1e6;
  Json events =
      Json::array({{{"name", "process_name"}, {"ph", "M"}, {"pid", 1}, {"args", {{"name", explanation.name}}}}});
  for (const auto [line, start, end] : explanation.spans) {
    const StepExplanation& step = explanation.steps[line];
    events.push_back({{"name", title_of(step)},
                      {"cat", step.kind},
                      {"ph", "X"},
                      {"pid", 1},
                      {"tid", 1},
                      {"ts", start * microseconds},
                      {"dur", (end - start) * microseconds},
                      {"args", {{"source", to_string(step.location)}, {"loops", step.loops}}}});
  }
  return text_of({{"displayTimeUnit", "ns"}, {"traceEvents", events}}, -1);
}

}  // namespace treadle::report
