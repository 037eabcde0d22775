#include "lower/gpu/commands.h"

#include "lower/gpu/steps.h"
#include "lower/user_kernels.h"
#include "runtime/routines/routines.h"

namespace treadle {
namespace {

using Kind = gpu::Command::Kind;

std::vector<gpu::Command> commands_for(const Schedule& schedule, Lowering& program);

void add_copies(const std::vector<Copy>& copies, CommandList& list) {
  for (const auto& [from, to] : copies)
    if (const int64_t bytes = from.type().bytes(); bytes > 0)
      list.commands.push_back(
          {.kind = Kind::Copy, .operands = {{list.program.resolved(to)}, {list.slot(from)}}, .count = bytes});
}

void add_call(const Node& node, CommandList& list) {
  if (is_user_kernel(node)) return add_user_kernel(node, list);
  if (!runs_on_host(*node.as<op::CustomCall>())) return add_sort(node, list);
  const auto [position, arguments, work] = list.program.add_call(node);
  gpu::Command call{Kind::Call, position};
  for (Value argument : arguments) call.operands.push_back({list.slot(argument)});
  list.commands.push_back(std::move(call));
}

// The host counts the trips of a loop if it can, and then never waits for the GPU.
void add_loop(const Step& step, CommandList& list) {
  Lowering& program = list.program;
  const Schedule& condition = step.regions[0];
  gpu::Command loop{Kind::While};
  const auto counter = find_counter(*step.node);
  if (counter && std::ranges::none_of(condition.graph->nodes(), &Node::has_side_effect)) {
    loop = {.kind = Kind::Repeat, .count = counter->trips};
  } else {
    loop.regions.push_back(commands_for(condition, program));
    loop.operands = {{CommandList{program, condition}.slot(condition.graph->results()[0])}};
  }
  loop.regions.push_back(commands_for(step.regions[1], program));
  for (const auto& [buffer, next] : step.rotation)
    loop.rotation.emplace_back(program.resolved(buffer), program.resolved(next));
  for (const auto& [from, to] : step.copies_after)
    loop.copies_after.emplace_back(program.resolved(from), program.resolved(to));
  list.commands.push_back(std::move(loop));
  program.lowered.work = INFINITY;
}

void add_branch(const Step& step, CommandList& list) {
  gpu::Command branch{.kind = Kind::Case, .operands = {{list.slot(step.node->operands[0])}}};
  for (const Schedule& region : step.regions) branch.regions.push_back(commands_for(region, list.program));
  list.commands.push_back(std::move(branch));
}

std::vector<gpu::Command> commands_for(const Schedule& schedule, Lowering& program) {
  CommandList list{program, schedule};
  for (const Step& step : schedule.steps) {
    add_copies(step.copies_before, list);
    list.workspace_in_use = 0;
    switch (step.kind) {
      case Step::Kind::Nest: add_nest(step, list); break;
      case Step::Kind::Contraction:
      case Step::Kind::Sweep: add_sweep(step, list); break;
      case Step::Kind::Call: add_call(*step.node, list); break;
      case Step::Kind::While: add_loop(step, list); break;
      case Step::Kind::Case: add_branch(step, list); break;
      case Step::Kind::Scalars:
      case Step::Kind::Tiles: throw CompilerBug(step.node->location, "a step was planned for a CPU");
    }
  }
  add_copies(schedule.copies_after, list);
  return std::move(list.commands);
}

}  // namespace

bool runs_on_host(const op::CustomCall& call) {
  return call.target != kSortTarget && !UserKernel::kind_of(call.target);
}

void list_gpu_commands(const Schedule& schedule, Lowering& program) {
  for (int buffer = 0; buffer < std::ssize(program.memory.buffers); ++buffer)
    program.lowered.slots.push_back({program.address(buffer), program.memory.buffers[buffer].bytes});
  program.lowered.commands = commands_for(schedule, program);
}

}  // namespace treadle
