#include "compiler/explanation.h"

#include "compiler/compilation.h"
#include "graph/analysis.h"
#include "lower/gpu/commands.h"
#include "plan/grids.h"
#include "plan/loops.h"
#include "plan/printer.h"
#include "rewrite/simplify.h"

namespace treadle {
namespace {

std::string_view describe(Reason reason) {
  switch (reason) {
    case Reason::Result: return "it is a result";
    case Reason::NeededWhole: return "an update, contraction, call, loop or branch needs it whole";
    case Reason::Reduction: return "a long reduction has loops of its own";
    case Reason::Update: return "it is updated in place";
    case Reason::ReadBeforeUpdate: return "it is read from an array that is then updated";
    case Reason::ManyPieces: return "its pieces are written one by one";
    case Reason::CostlyToRecompute: return "recomputing it would cost more";
    case Reason::TooMuchCode: return "recomputing it would repeat too much code";
    case Reason::KernelIsFull: return "its reader's kernel is full";
    case Reason::Small: return "it is small";
  }
  return {};
}

// As "32 threads, 96, 192 x8 +edges".
std::string describe(const Loops& loops) {
  std::vector<std::string> parts;
  for (int a : loops.order) {
    std::string& part = parts.emplace_back(std::to_string(loops.axes[a].extent));
    if (loops.axes[a].is_sequential) part += " in order";
    if (a == loops.range_axis && loops.is_parallel) part += " on threads";
    if (a == loops.blocked_axis) part += " in blocks";
    if (a == loops.vector_axis)
      part += fmt::format(" by {} lanes{}", loops.lanes, loops.interior.empty() ? "" : " with edges apart");
  }
  for (int a : loops.unrolled) parts.push_back(fmt::format("{} unrolled", loops.axes[a].extent));
  return fmt::format("{}", fmt::join(parts, ", "));
}

// As "96 x 48 on threads, 1024 by teams of 32, 4 unrolled".
std::string describe(const Grid& grid) {
  std::vector<std::string> parts;
  const auto add = [&](std::span<const int> axes, std::string_view how) {
    if (!axes.empty()) parts.push_back(fmt::format("{} {}", fmt::join(grid.extents(axes), " x "), how));
  };
  add(grid.across, grid.scatter == Grid::Scatter::Atomic ? "on threads with atomics" : "on threads");
  add(grid.along, grid.scatter == Grid::Scatter::Sorted ? "sorted by target"
                  : grid.team > 1                       ? fmt::format("by teams of {}", grid.team)
                                                        : "in order");
  add(grid.unrolled, "unrolled");
  if (!grid.staged.empty())
    parts.push_back(
        fmt::format("{} staged in shared memory by tiles of {}", grid.staged.size(), fmt::join(grid.tile, " x ")));
  return fmt::format("{}", fmt::join(parts, ", "));
}

double count_flops(const Step& step) {
  if (step.kind == Step::Kind::Contraction)
    return std::accumulate(step.nest.domain.begin(), step.nest.domain.end(), 2.0, std::multiplies());
  double flops = 0;
  for (const auto& [node, variables] : step.nest.inlined) {
    if (!is(node->operands.back().element(), kFloat)) continue;
    double count = node->is(ScalarOp::MultiplyAdd) ? 2 : 1;
    if (node->is<op::Reduce>()) count = static_cast<double>(product(reduced_extents(*node)));
    for (int d = 0; d < std::ssize(step.nest.domain); ++d)
      count *= (variables & only(d)) ? static_cast<double>(step.nest.domain[d]) : 1;
    flops += count;
  }
  for (const Output& output : step.nest.outputs)
    if (output.kind >= Output::Kind::Scatter && is(output.value.element(), kFloat))
      flops += static_cast<double>(product(step.nest.domain));
  for (const Step& member : step.members) flops += count_flops(member);
  return flops;
}

// Each array in memory counts once, and for no more elements than the nest visits.
double count_bytes(const Step& step, const Schedule& schedule) {
  std::map<int, Value> touched;
  for (const Use& use : step.reads)
    if (use.at || step.kind != Step::Kind::Nest) touched[use.value.id()] = use.value;
  for (Value value : step.writes()) touched[value.id()] = value;
  const int64_t visited = step.kind == Step::Kind::Nest ? product(step.nest.domain) : INT64_MAX;
  double bytes = 0;
  for (const auto& [id, value] : touched)
    if (schedule.home(value) == Home::Memory)
      bytes += static_cast<double>(std::min(value.type().size(), visited) * byte_width(value.element()));
  return bytes;
}

class Explainer {
 public:
  Explainer(const PlanOptions& options, const Memory& memory) : options_(options) {
    for (size_t b = 0; b < memory.buffers.size(); ++b) {
      const auto [kind, bytes, place] = memory.buffers[b];
      if (kind != PlannedBuffer::Kind::Temporary && kind != PlannedBuffer::Kind::Result) continue;
      const auto [first, last] = memory.lifetimes[b];
      live_bytes_.resize(std::max<size_t>(live_bytes_.size(), last + 2));
      live_bytes_[first] += bytes;
      live_bytes_[last + 1] -= bytes;
    }
    std::partial_sum(live_bytes_.begin(), live_bytes_.end(), live_bytes_.begin());
  }

  void add(const Schedule& schedule, const StepExplanation& around) {
    for (const Step& step : schedule.steps) {
      add(step, schedule, around);
      if (step.kind == Step::Kind::Scalars || !step.regions.empty()) continue;
      ++explanation.kernels;
      explanation.kernels_in_loops += schedule.in_loop ? 1 : 0;
    }
    count_copies(schedule.copies_after, schedule);
  }

  Explanation explanation;
  std::unordered_map<const Step*, size_t> lines;

 private:
  int64_t count_copies(const std::vector<Copy>& copies, const Schedule& schedule) {
    const int64_t count =
        std::ranges::count(copies, Home::Memory, [&](const Copy& copy) { return schedule.home(copy.from); });
    explanation.copies += count;
    explanation.copies_in_loops += schedule.in_loop ? count : 0;
    return count;
  }

  void add(const Step& step, const Schedule& schedule, StepExplanation around, bool is_member = false) {
    StepExplanation line = around;
    line.copies = count_copies(step.copies_before, schedule);
    if (step.kind == Step::Kind::Scalars && line.copies == 0) return;
    line.kind = name_of(step.kind);
    line.location = step.node->location;
    line.fused_ops = std::ssize(step.nest.inlined);
    line.flops = count_flops(step);
    line.bytes = step.regions.empty() ? count_bytes(step, schedule) : 0;
    if (!is_member && step.moment < std::ssize(live_bytes_)) line.live_bytes = live_bytes_[step.moment];
    lines[&step] = explanation.steps.size();
    const bool for_gpu = options_.machine.gpu != nullptr;
    if (step.kind == Step::Kind::Nest && !for_gpu) line.loops = describe(choose_loops(step, schedule, options_));
    if (step.kind == Step::Kind::Nest && for_gpu && !is_member)
      line.loops = describe(choose_grid(step, schedule, options_));
    if (step.kind == Step::Kind::Tiles)
      line.loops = fmt::format("{} rows, {} at a time", step.members.back().window.rows, step.tile_rows);
    if (const auto* call = step.node->as<op::CustomCall>())
      line.loops = call->target + (for_gpu && runs_on_host(*call) ? " on the host" : "");
    for (const Output& output : step.nest.outputs)
      for (Value value : output.written())
        line.stores.push_back({std::string(name_of(value->operation)), value.type(), name_of(schedule.home(value)),
                               describe(output.reason)});
    if (step.kind == Step::Kind::Contraction)
      line.stores.push_back(
          {"dot", step.node->types[0], name_of(schedule.home(step.node->result())), "a product has loops of its own"});

    const auto counter = step.kind == Step::Kind::While ? find_counter(*step.node) : std::nullopt;
    if (counter) line.loops = fmt::format("{} trips", counter->trips);
    around.live_bytes = line.live_bytes;
    explanation.steps.push_back(std::move(line));
    ++around.depth;
    for (const Step& member : step.members) add(member, schedule, around, true);
    around.runs *= counter ? static_cast<double>(counter->trips) : 1;
    around.is_counted &= counter.has_value();
    for (const Schedule& region : step.regions) add(region, around);
  }

  const PlanOptions& options_;
  Dims live_bytes_;  // By moment.
};

int64_t total_bytes(const Values& values) {
  int64_t bytes = 0;
  for (Value value : values) bytes += value.type().bytes();
  return bytes;
}

void add_times(const Profile& profile, Explainer& explainer) {
  Explanation& explanation = explainer.explanation;
  double all_ticks = 0;
  for (const auto& [step, ticks] : profile.totals)
    all_ticks += explanation.steps[explainer.lines.at(step)].depth == 0 ? static_cast<double>(ticks) : 0;
  if (all_ticks == 0) return;
  for (const auto& [step, ticks] : profile.totals)
    explanation.steps[explainer.lines.at(step)].share = static_cast<double>(ticks) / all_ticks;
  const auto spans = std::span(profile.spans).first(profile.span_count);
  const int64_t start = std::ranges::min(spans, {}, &Profile::Span::start).start;
  const int64_t end = profile.spans[profile.span_count - (profile.span_count < Profile::kMostSpans ? 1 : 0)].end;
  const auto share = [&](int64_t stamp) {
    return static_cast<double>(stamp - start) / static_cast<double>(std::max<int64_t>(end - start, 1));
  };
  for (const Profile::Span& span : spans)
    explanation.spans.push_back({explainer.lines.at(span.step), share(span.start), share(span.end)});
}

}  // namespace

double Explanation::compile_seconds() const {
  double seconds = 0;
  for (const StageTime& stage : stages) seconds += stage.seconds;
  return seconds;
}

Explanation explain(const Compilation& compilation, const std::vector<StageTime>& stages, const Profile* profile) {
  Explainer explainer(compilation.options, compilation.memory);
  explainer.add(compilation.schedule, {});
  if (profile) add_times(*profile, explainer);
  Explanation& explanation = explainer.explanation;
  explanation.name = compilation.module.name;
  explanation.target = compilation.target;
  explanation.stages = stages;
  explanation.functions = std::ssize(compilation.lowered.functions);
  explanation.argument_bytes = total_bytes(compilation.graph->parameters());
  explanation.result_bytes = total_bytes(compilation.graph->results());
  explanation.temp_bytes = compilation.memory.arena_bytes + compilation.lowered.workspace_bytes;
  explanation.scratch_bytes = compilation.lowered.scratch_bytes;
  explanation.devices = compilation.module.placement.devices;
  if (explanation.devices > 1)
    explanation.collectives =
        collectives_of(*simplify_without_expanding(compilation.module.main, {.strict = compilation.options.strict}));
  explanation.gatherings = compilation.partitioned.gatherings;
  return std::move(explanation);
}

Explanation explain(const Module& module, const Settings& settings) {
  Trace trace(settings.dump, module.name);
  const Compilation compilation(module, settings, trace);
  return explain(compilation, trace.stages());
}

}  // namespace treadle
