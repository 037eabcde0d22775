#include "plan/printer.h"

#include <set>

namespace treadle {
namespace {

std::string describe(Value value, const Schedule& schedule) {
  const Home home = schedule.home(value);
  return fmt::format("%{}:{}@{}", value.id(), value.type(),
                     home == Home::Memory ? std::to_string(schedule.buffers[value.id()]) : std::string(name_of(home)));
}

void print(const Schedule& schedule, int depth, std::string& text);

void print(const std::vector<Copy>& copies, const Schedule& schedule, int depth, std::string& text) {
  for (const auto& [from, to] : copies)
    text += fmt::format("{:{}}copy {} to @{}\n", "", 2 * depth, describe(from, schedule), to);
}

void print(const Step& step, const Schedule& schedule, int depth, std::string& text) {
  print(step.copies_before, schedule, depth, text);
  text += fmt::format("{:{}}{}", "", 2 * depth, name_of(step.kind));
  if (step.kind == Step::Kind::Tiles) {
    text += fmt::format(" of {} rows, with {} bytes of scratch\n", step.tile_rows, step.scratch_bytes);
  } else {
    if (step.kind == Step::Kind::Nest) text += fmt::format(" {} cost {}", step.nest.domain, step.nest.cost);
    if (step.window.halo != Range()) text += fmt::format(" halo {}..{}", step.window.halo.min, step.window.halo.max);
    for (Value value : step.writes())
      text += fmt::format(" {} {}", name_of(value->operation), describe(value, schedule));
    std::set<int> read;
    for (const Use& use : step.reads)
      if (!use.value->is<op::Constant>()) read.insert(use.value.id());
    text += fmt::format(" from %{}\n", fmt::join(read, " %"));
  }
  for (const Step& member : step.members) print(member, schedule, depth + 1, text);
  for (const Schedule& region : step.regions) {
    text += fmt::format("{:{}}region\n", "", 2 * depth + 2);
    print(region, depth + 2, text);
  }
}

void print(const Schedule& schedule, int depth, std::string& text) {
  for (const Step& step : schedule.steps) print(step, schedule, depth, text);
  print(schedule.copies_after, schedule, depth, text);
}

}  // namespace

std::string to_string(const Schedule& schedule) {
  std::string text;
  print(schedule, 0, text);
  return text;
}

std::string_view name_of(Home home) {
  constexpr std::string_view kNames[] = {"inline", "registers", "scratch", "memory"};
  return kNames[static_cast<int>(home)];
}

std::string_view name_of(Step::Kind kind) {
  constexpr std::string_view kNames[] = {"nest", "scalars", "tiles", "contraction", "sweep", "call", "while", "case"};
  return kNames[static_cast<int>(kind)];
}

}  // namespace treadle
