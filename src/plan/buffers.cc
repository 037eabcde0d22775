// A step takes over the buffer of an operand that dies there, so updates happen in place. A loop whose next state
// cannot overwrite the old one writes it to a spare buffer, and the two swap addresses.
#include "plan/buffers.h"

#include "graph/analysis.h"
#include "plan/arena.h"

namespace treadle {
namespace {

constexpr int kNone = -1;

// The buffer that a graph receives for a parameter.
struct Given {
  int buffer = kNone;
  bool is_owned = false;
};

// What is known while the steps of one graph are walked.
class Scope {
 public:
  explicit Scope(Schedule& schedule)
      : schedule(schedule), is_owned(schedule.values.size()), last_reader_(schedule.values.size()) {
    schedule.buffers.assign(schedule.values.size(), kNone);
    for (const Step& step : schedule.steps)
      for (const Use& use : step.reads) last_reader_[use.value.id()] = &step;
    for (Value result : schedule.graph->results()) last_reader_[without_reshapes(result).id()] = nullptr;
  }

  int& buffer(Value value) { return schedule.buffers[without_reshapes(value).id()]; }
  bool dies_in(Value value, const Step& step) const {
    return is_owned[value.id()] && last_reader_[value.id()] == &step;
  }

  void own(Value value, int owned) {
    buffer(value) = owned;
    is_owned[value.id()] = true;
  }

  int take(Value value) {
    is_owned[value.id()] = false;
    return buffer(value);
  }

  Schedule& schedule;
  std::vector<bool> is_owned;

 private:
  std::vector<const Step*> last_reader_;
};

bool is_sole_operand(Value value, const Node& node) {
  return std::ranges::count(node.operands, value, without_reshapes) == 1;
}

// Whether a nest reads `value` only at the position that `output` is about to write.
bool reads_only_target(const Step& step, Value value, const Output& output) {
  const Index target = flatten(effect_of(output, every_point(output.visited().dims())).target.at, output.value.dims());
  return std::ranges::all_of(step.reads, [&](const Use& use) {
    return use.value != value || !use.at ||
           (output.kind != Output::Kind::Scatter && flatten(*use.at, value.dims()) == target);
  });
}

bool may_overwrite(const Step& step, Value operand) {
  if (step.kind == Step::Kind::Call || step.kind == Step::Kind::While) return is_sole_operand(operand, *step.node);
  // Scalar code reads everything before it writes anything.
  return step.kind == Step::Kind::Scalars || reads_only_target(step, operand, step.nest.outputs[0]);
}

class Placer {
 public:
  Memory run(Schedule& schedule, const std::vector<bool>& donated) {
    std::vector<Given> arguments;
    for (Value parameter : schedule.graph->parameters()) {
      const int64_t position = std::ssize(arguments);
      arguments.push_back({add(PlannedBuffer::Kind::Argument, parameter, position), donated[position]});
    }
    memory_.argument_count = std::ssize(arguments);
    Scope scope = walk(schedule, arguments);
    for (Value result : schedule.graph->results()) bind_result(scope, without_reshapes(result));
    pack();
    return std::move(memory_);
  }

 private:
  int add(PlannedBuffer::Kind kind, Value value, int64_t place = 0) {
    memory_.buffers.push_back({kind, value.type().bytes(), place});
    memory_.lifetimes.push_back({clock_, clock_});
    return static_cast<int>(memory_.buffers.size()) - 1;
  }

  int fresh(Value value) { return add(PlannedBuffer::Kind::Temporary, value); }

  void touch(int buffer) {
    if (buffer != kNone) memory_.lifetimes[buffer].max = clock_;
  }

  Scope walk(Schedule& schedule, const std::vector<Given>& parameters) {
    Scope scope(schedule);
    for (Value value : schedule.values) {
      if (schedule.home(value) != Home::Memory) continue;
      if (const auto* parameter = value->as<op::Parameter>()) {
        scope.buffer(value) = parameters[parameter->position].buffer;
        scope.is_owned[value.id()] = parameters[parameter->position].is_owned;
      } else if (const auto* constant = value->as<op::Constant>()) {
        scope.buffer(value) = add(PlannedBuffer::Kind::Constant, value, std::ssize(memory_.constants));
        memory_.constants.push_back(constant->value);
      } else if (value.type().size() == 0 && !value->is<op::While, op::Case, op::CustomCall>()) {
        scope.own(value, fresh(value));
      }
    }
    for (Step& step : schedule.steps) {
      step.moment = ++clock_;
      if (step.kind == Step::Kind::While)
        place_loop(scope, step);
      else if (step.kind == Step::Kind::Case)
        place_case(scope, step);
      else
        place_step(scope, step);
      for (const Use& use : step.reads) touch(scope.buffer(use.value));
      for (Value value : step.writes()) touch(scope.buffer(value));
    }
    ++clock_;
    for (Value result : schedule.graph->results()) touch(scope.buffer(result));
    return scope;
  }

  // The operand's own buffer, or a copy of it.
  int writable(Scope& scope, Step& step, Value operand) {
    if (scope.dies_in(operand, step) && may_overwrite(step, operand)) return scope.take(operand);
    return step.copies_before.emplace_back(operand, fresh(operand)).to;
  }

  void place_step(Scope& scope, Step& step) {
    for (const auto& [operand, result] : step.overwrites()) scope.own(result, writable(scope, step, operand));
    for (const Output& output : step.nest.outputs) {
      if (output.kind != Output::Kind::Map || step.kind != Step::Kind::Nest) continue;
      const auto reusable = std::ranges::find_if(step.reads, [&](const Use& use) {
        return use.at && scope.dies_in(use.value, step) && use.value.type().size() == output.value.type().size() &&
               use.value.type().bytes() == output.value.type().bytes() && reads_only_target(step, use.value, output);
      });
      if (reusable != step.reads.end()) scope.own(output.value, scope.take(reusable->value));
    }
    for (Value value : step.writes())
      if (scope.schedule.home(value) == Home::Memory && scope.buffer(value) == kNone) scope.own(value, fresh(value));
  }

  void place_loop(Scope& scope, Step& step) {
    const Node& loop = *step.node;
    Schedule& body = step.regions[1];
    std::vector<Given> given;
    for (size_t k = 0; k < loop.operands.size(); ++k) {
      const Value operand = without_reshapes(loop.operands[k]);
      if (k >= loop.types.size()) {
        given.push_back({scope.buffer(operand)});
        continue;
      }
      int& buffer = step.state_buffers.emplace_back(kNone);
      if (body.home(body.graph->parameters()[k]) == Home::Memory)
        buffer = step.is_filled[k] ? fresh(operand) : writable(scope, step, operand);
      given.push_back({buffer});
    }
    const int64_t start = clock_;
    walk(step.regions[0], given);
    for (size_t k = 0; k < loop.types.size(); ++k) given[k].is_owned = true;
    Scope inner = walk(body, given);

    const std::map<int, int> next = find_rotation(inner, step.state_buffers);
    for (const auto [buffer, successor] : next) {
      memory_.lifetimes[buffer] = {std::min(memory_.lifetimes[buffer].min, start), clock_};
      if (buffer != successor) step.rotation.emplace_back(buffer, successor);
    }
    for (Value result : loop.results())
      if (scope.schedule.home(result) == Home::Memory) scope.own(result, final_buffer(step, result, next));
  }

  // For each buffer that holds state at either end of the body, the one whose address it takes for the next iteration.
  std::map<int, int> find_rotation(Scope& body, const std::vector<int>& states) {
    std::map<int, int> next;
    std::unordered_set<int> ends;
    for (size_t k = 0; k < states.size(); ++k) {
      if (states[k] == kNone) continue;
      const Value result = without_reshapes(body.schedule.graph->results()[k]);
      next[states[k]] = body.is_owned[result.id()] ? body.take(result)
                                                   : body.schedule.copies_after.emplace_back(result, fresh(result)).to;
      ends.insert(next[states[k]]);
    }
    std::multimap<int64_t, int> freed;
    for (int state : states)
      if (state != kNone && !ends.contains(state)) freed.emplace(memory_.buffers[state].bytes, state);
    for (int state : states) {
      if (state == kNone || next.contains(next[state])) continue;
      next[next[state]] = freed.extract(freed.lower_bound(memory_.buffers[next[state]].bytes)).mapped();
    }
    return next;
  }

  int final_buffer(Step& loop, Value result, const std::map<int, int>& next) {
    const int state = loop.state_buffers[result.index];
    if (state == kNone) return fresh(result);
    std::vector<int> cycle{state};
    while (next.at(cycle.back()) != state) cycle.push_back(next.at(cycle.back()));
    if (cycle.size() == 1) return state;
    if (const auto counter = find_counter(*loop.node)) return cycle[counter->trips % cycle.size()];
    return loop.copies_after.emplace_back(state, fresh(result)).second;
  }

  void place_case(Scope& scope, Step& step) {
    std::vector<Given> given;
    for (Value operand : std::span(step.node->operands).subspan(1)) {
      operand = without_reshapes(operand);
      const bool is_owned = scope.dies_in(operand, step) && is_sole_operand(operand, *step.node);
      given.push_back({is_owned ? scope.take(operand) : scope.buffer(operand), is_owned});
    }
    const int64_t start = clock_;
    const int first_inner = static_cast<int>(memory_.buffers.size());
    std::vector<Scope> branches;
    branches.reserve(step.regions.size());
    for (Schedule& branch : step.regions) branches.push_back(walk(branch, given));

    for (Value result : step.node->results()) {
      if (scope.schedule.home(result) != Home::Memory) continue;
      const int updated = updated_operand(branches, result.index, first_inner);
      const int destination = updated == kNone ? fresh(result) : updated;
      memory_.lifetimes[destination].min = std::min(memory_.lifetimes[destination].min, start);
      scope.own(result, destination);
      for (Scope& branch : branches) {
        const Value value = without_reshapes(branch.schedule.graph->results()[result.index]);
        if (branch.buffer(value) == destination) continue;
        if (updated == kNone && branch.is_owned[value.id()] && branch.buffer(value) >= first_inner)
          memory_.buffers[branch.take(value)] = {PlannedBuffer::Kind::Alias, value.type().bytes(), destination};
        else
          branch.schedule.copies_after.push_back({value, destination});
      }
    }
  }

  // A buffer from outside in which some branch leaves this result, and no branch leaves another.
  static int updated_operand(std::vector<Scope>& branches, int index, int first_inner) {
    for (Scope& branch : branches) {
      const Value value = without_reshapes(branch.schedule.graph->results()[index]);
      const int buffer = branch.buffer(value);
      if (!branch.is_owned[value.id()] || buffer >= first_inner) continue;
      const auto holds_another = [&](Scope& other) {
        const Values& results = other.schedule.graph->results();
        return std::ranges::any_of(
            results, [&](const Value& result) { return &result != &results[index] && other.buffer(result) == buffer; });
      };
      if (std::ranges::none_of(branches, holds_another)) return buffer;
    }
    return kNone;
  }

  void bind_result(Scope& scope, Value value) {
    const int64_t position = std::ssize(memory_.result_in_argument);
    std::optional<int>& argument = memory_.result_in_argument.emplace_back();
    if (!scope.is_owned[value.id()])
      return scope.schedule.copies_after.push_back({value, add(PlannedBuffer::Kind::Result, value, position)});
    PlannedBuffer& buffer = memory_.buffers[scope.take(value)];
    if (buffer.kind == PlannedBuffer::Kind::Argument)
      argument = buffer.place;
    else
      buffer = {PlannedBuffer::Kind::Result, buffer.bytes, position};
  }

  void pack() {
    std::vector<PlannedBuffer>& buffers = memory_.buffers;
    std::vector<Allocation> allocations;
    for (int b = 0; b < std::ssize(buffers); ++b)
      if (buffers[b].kind == PlannedBuffer::Kind::Temporary)
        allocations.push_back({buffers[b].bytes, memory_.lifetimes[b], &buffers[b].place});
    memory_.arena_bytes = pack_arena(allocations);
  }

  Memory memory_;

  int64_t clock_ = 0;
};

}  // namespace

Memory place_buffers(Schedule& schedule, const std::vector<bool>& donated) { return Placer().run(schedule, donated); }

}  // namespace treadle
