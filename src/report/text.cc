#include "report/figures.h"
#include "report/report.h"

namespace treadle::report {
namespace {

std::string describe_communication(const Explanation& explanation) {
  std::string text = fmt::format("\nall that is for each of {} devices, which also exchange:\n", explanation.devices);
  const auto out = std::back_inserter(text);
  for (const auto& [op, operand, location, bytes, runs] : explanation.collectives)
    fmt::format_to(out, "  {} of {}: {:.0f} bytes{}  {}\n", op, operand, bytes,
                   runs == 1 ? "" : fmt::format(", {} times", runs), to_string(location));
  for (const auto& [reader, location, whole, bytes] : explanation.gatherings)
    fmt::format_to(out, "{} cannot take {} as it is split, so each device gathers {} bytes  {}\n", reader, whole, bytes,
                   to_string(location));
  for (const char* name : kCollectives)
    if (const Traffic traffic = traffic_of(explanation, name); traffic.count > 0)
      fmt::format_to(out, "{}: {}, which run {} times and bring each device {:.0f} bytes\n", name, traffic.count,
                     traffic.runs, traffic.bytes);
  return text;
}

}  // namespace

std::string plan_text(const Explanation& explanation) {
  std::string text;
  const auto out = std::back_inserter(text);
  for (const StepExplanation& step : explanation.steps) {
    const std::string indent(2 * static_cast<size_t>(step.depth), ' ');
    fmt::format_to(out, "{}{}{}{}", indent, step.kind, step.loops.empty() ? "" : ": ", step.loops);
    if (step.fused_ops > 1) fmt::format_to(out, "; {} ops fused", step.fused_ops);
    if (step.copies > 0) fmt::format_to(out, "; first copies {} of its operands", step.copies);
    fmt::format_to(out, "  {}\n", to_string(step.location));
    for (const auto& [op, type, home, reason] : step.stores)
      fmt::format_to(out, "{}  {} {} in {}: {}\n", indent, op, type, home, reason);
  }
  fmt::format_to(out, "\n{} kernels ({} in loops) in {} functions; {} copies ({} in loops)\n", explanation.kernels,
                 explanation.kernels_in_loops, explanation.functions, explanation.copies, explanation.copies_in_loops);
  fmt::format_to(out, "bytes: {} of arguments, {} of results, {} temporary, {} of scratch per thread\n",
                 explanation.argument_bytes, explanation.result_bytes, explanation.temp_bytes,
                 explanation.scratch_bytes);
  return explanation.devices > 1 ? text + describe_communication(explanation) : text;
}

std::string times_text(const Explanation& explanation) {
  std::string text = fmt::format("compile {:.1f} ms\n", explanation.compile_seconds() * 1e3);
  const auto out = std::back_inserter(text);
  if (explanation.run_seconds.empty()) return text;
  fmt::format_to(out, "run {:.4f} ms (median of {}; best {:.4f})\n", explanation.median_seconds() * 1e3,
                 explanation.run_seconds.size(), explanation.run_seconds[0] * 1e3);
  if (explanation.spans.empty()) return text;
  fmt::format_to(out, "\n{:>10} {:>6} {:>8} {:>8}  step\n", "ms", "share", "GB/s", "GFLOP/s");
  for (const StepExplanation& step : explanation.steps) {
    if (step.share == 0) continue;
    const auto [seconds, gigabytes, gigaflops] = Speed(step, explanation);
    const std::string loops = step.loops.empty() ? "" : fmt::format(" ({})", step.loops);
    fmt::format_to(out, "{:10.4f} {:5.1f}% {:>8} {:>8}  {:{}}{}{}  {}\n", seconds * 1e3, step.share * 100,
                   format_rate(gigabytes), format_rate(gigaflops), "", 2 * step.depth, title_of(step), loops,
                   to_string(step.location));
  }
  return text;
}

}  // namespace treadle::report
