// The code between kernels: launches, copies, loops and branches, and the scalar steps inside loops.
#include "lower/control_flow.h"

#include "graph/analysis.h"
#include "kernel/math/elementwise.h"
#include "lower/contractions.h"
#include "lower/outputs.h"
#include "lower/user_kernels.h"

namespace treadle {
namespace {

// A function being built, and the addresses that it knows.
class Frame {
 public:
  explicit Frame(Lowering& program) : program(program), builder(program.options.machine), caller(builder) {}

  kernel::Value number(int64_t value) { return builder.integer(ElementType::S64, value); }
  kernel::Value run() { return builder.argument(kernel::Argument::Run); }

  kernel::Value address(int buffer) {
    buffer = program.resolved(buffer);
    if (const auto found = rotating.find(buffer); found != rotating.end()) return found->second;
    const auto [entry, is_new] = positions_.try_emplace(buffer, parameters.size());
    if (is_new) parameters.push_back(buffer);
    return parameter(builder, entry->second);
  }

  void copy(kernel::Value to, kernel::Value from, int64_t bytes) {
    if (bytes > 0) builder.call(kernel::Routine::Copy, {run(), to, from, number(bytes)});
  }

  Lowering& program;
  kernel::Builder builder;
  Caller caller;
  std::map<int, kernel::Value> rotating;  // The buffers that have swapped addresses in the loops around here.
  std::vector<int> parameters;            // The buffers that it takes.

 private:
  std::unordered_map<int, int64_t> positions_;
};

// Values kept in registers from one iteration to the next, or out of a branch.
using Carried = std::vector<kernel::Local>;

// Emits the steps of one graph.
class GraphEmitter {
 public:
  GraphEmitter(Frame& frame, const Schedule& schedule)
      : frame_(frame),
        builder_(frame.builder),
        schedule_(schedule),
        evaluator_(builder_, schedule, frame.program.options.strict, Evaluator::Site::BetweenKernels,
                   [this](Value value, int64_t) { return Place{address(value)}; }) {}

  // Returns the work that it takes.
  double emit() {
    double work = 0;
    for (const Step& step : schedule_.steps)
      work += step.kind == Step::Kind::While && !schedule_.in_loop ? call_outlined(step) : emit(step);
    return work + copy(schedule_.copies_after);
  }

  double emit(const Step& step) {
    Profile* profile = frame_.program.profile;
    if (!profile || step.kind == Step::Kind::Scalars) return emit_untimed(step);
    const auto word = [&](const void* pointer) {
      return builder_.constant_bits(kernel::kAddress, reinterpret_cast<uintptr_t>(pointer));
    };
    const kernel::Access total{word(&profile->totals[&step]), frame_.number(0)},
        count{word(&profile->span_count), frame_.number(0)};
    const kernel::Value start = builder_.clock();
    const double work = emit_untimed(step);
    const kernel::Value end = builder_.clock(), span = builder_.load(ElementType::S64, count);
    builder_.store(total, builder_.load(ElementType::S64, total) + (end - start));
    write(word(profile->spans.data()) + bitcast(span, kernel::kAddress) * sizeof(Profile::Span),
          {word(&step), start, end});
    builder_.store(count, min(span + 1, Profile::kMostSpans));
    return work;
  }

 private:
  double emit_untimed(const Step& step) {
    const double copying = copy(step.copies_before);
    switch (step.kind) {
      case Step::Kind::Nest:
      case Step::Kind::Tiles: return copying + emit_kernel(step);
      case Step::Kind::Scalars: return copying + emit_scalars(step);
      case Step::Kind::Contraction: return emit_contraction(step);
      case Step::Kind::Call: return copying + (is_user_kernel(*step.node) ? emit_kernel(step) : emit_call(step));
      case Step::Kind::While: return copying + emit_while(step);
      case Step::Kind::Case: return emit_case(step);
      case Step::Kind::Sweep: break;
    }
    return 0;
  }

  // An outermost loop is a function of its own, so that equal loops share code and the code around runs only once.
  double call_outlined(const Step& loop) {
    const auto [function, buffers, work] = outline(loop, schedule_, frame_.program);
    kernel::Values addresses;
    for (int buffer : buffers) addresses.push_back(frame_.address(buffer));
    frame_.caller.call(function, frame_.caller.pack(addresses), frame_.number(0), frame_.number(0));
    builder_.return_if_stopped();
    return work;
  }

  // A value in registers is written to the stack the first time that its address is needed.
  kernel::Value address(Value value) {
    value = without_reshapes(value);
    if (const auto known = addresses_.find(value.id()); known != addresses_.end() && builder_.is_visible(known->second))
      return known->second;
    if (schedule_.home(value) != Home::Registers) return frame_.address(schedule_.buffers[value.id()]);
    const kernel::Value spilled = builder_.stack(std::max<int64_t>(value.type().bytes(), 1));
    write(spilled, elements(value));
    return addresses_[value.id()] = spilled;
  }

  kernel::Values addresses(const Values& values) {
    kernel::Values all;
    for (Value value : values) all.push_back(address(value));
    return all;
  }

  kernel::Values elements(Value value) { return evaluator_.elements(without_reshapes(value)); }

  void write(kernel::Value to, const kernel::Values& elements) {
    for (int64_t i = 0; i < std::ssize(elements); ++i) builder_.store({to, frame_.number(0), i}, elements[i]);
  }

  double copy(const std::vector<Copy>& copies) {
    double work = 0;
    for (const auto& [from, to] : copies) {
      if (schedule_.home(from) == Home::Registers || from.type().size() == 1)
        write(frame_.address(to), elements(from));
      else
        frame_.copy(frame_.address(to), address(from), from.type().bytes());
      work += copy_work(from);
    }
    return work;
  }

  double emit_kernel(const Step& step) {
    const Kernel kernel = frame_.program.add_kernel(step, schedule_);
    frame_.caller.launch(kernel, [&](Value value) { return address(value); });
    return kernel.work;
  }

  double emit_scalars(const Step& step) {
    const Output& output = step.nest.outputs[0];
    const int64_t count = product(step.nest.domain);
    if (output.kind == Output::Kind::Map) {
      evaluator_.hold(output.value, evaluator_.elements(output.value));
    } else {
      Outputs::Groups points(1);
      for (int64_t position = 0; position < count; ++position)
        points[0].push_back(unflatten(position, step.nest.domain));
      Outputs(step.nest, evaluator_).emit(points);
    }
    return static_cast<double>(count * step.nest.cost);
  }

  double emit_contraction(const Step& step) {
    treadle::emit_contraction(
        step, evaluator_.indices(), frame_.caller, [&](Value value) { return address(value); }, frame_.program.options,
        frame_.program.code);
    return contraction_work(step);
  }

  double emit_call(const Step& step) {
    const auto [position, arguments, work] = frame_.program.add_call(*step.node);
    frame_.caller.call(kernel::Routine::Call, position, addresses(arguments));
    builder_.return_if_stopped();
    return work;
  }

  Carried carry(const kernel::Values& initial) {
    Carried locals;
    for (kernel::Value element : initial) locals.push_back(builder_.local(element));
    return locals;
  }

  static void assign(const Carried& locals, const kernel::Values& elements) {
    for (size_t i = 0; i < locals.size(); ++i) locals[i].set(elements[i]);
  }

  void receive(Value value, const Carried& locals) {
    kernel::Values elements;
    for (const kernel::Local& local : locals) elements.push_back(local.get());
    if (schedule_.home(value) == Home::Registers)
      evaluator_.hold(value, std::move(elements));
    else
      write(address(value), elements);
  }

  double emit_while(const Step& step) {
    const Node& loop = *step.node;
    const size_t states = loop.types.size();
    std::vector<Carried> carried(states);
    for (size_t k = 0; k < states; ++k)
      if (step.state_buffers[k] < 0) carried[k] = carry(elements(loop.operands[k]));
    // The elements of each invariant that is held in registers, or else its address.
    std::vector<kernel::Values> invariants(loop.operands.size());
    const auto is_held = [&](size_t k) {
      return step.regions[1].home(loop.regions[1]->parameters()[k]) == Home::Registers;
    };
    for (size_t k = states; k < loop.operands.size(); ++k)
      invariants[k] = is_held(k) ? elements(loop.operands[k]) : addresses({loop.operands[k]});
    std::map<int, kernel::Local> rotating;
    for (const auto& [buffer, next] : step.rotation) rotating[buffer] = builder_.local(frame_.address(buffer));

    const auto enter = [&](GraphEmitter& region) {
      const Values& parameters = region.schedule_.graph->parameters();
      for (size_t k = 0; k < parameters.size(); ++k) {
        if (k < states && is_held(k)) region.receive(parameters[k], carried[k]);
        if (k >= states && is_held(k)) region.evaluator_.hold(parameters[k], invariants[k]);
        if (k >= states && !is_held(k)) region.addresses_[parameters[k].id()] = invariants[k][0];
      }
      return region.emit();
    };
    double work = 0;
    const auto outer_rotating = frame_.rotating;
    builder_.loop([&] {
      for (const auto& [buffer, local] : rotating) frame_.rotating[frame_.program.resolved(buffer)] = local.get();
      GraphEmitter condition(frame_, step.regions[0]), body(frame_, step.regions[1]);
      work = enter(condition);
      builder_.break_if(~condition.elements(loop.regions[0]->results()[0])[0]);
      work += enter(body);
      for (size_t k = 0; k < states; ++k)
        if (step.state_buffers[k] < 0) assign(carried[k], body.elements(loop.regions[1]->results()[k]));
      for (const auto& [buffer, next] : step.rotation) rotating[buffer].set(frame_.address(next));
      builder_.return_if_stopped();
    });
    frame_.rotating = outer_rotating;

    for (const auto& [from, to] : step.copies_after)
      frame_.copy(frame_.address(to), rotating[from].get(), frame_.program.memory.buffers[to].bytes);
    for (size_t k = 0; k < states; ++k)
      if (step.state_buffers[k] < 0) receive(loop.result(static_cast<int>(k)), carried[k]);
    const auto counter = find_counter(loop);
    return counter ? work * static_cast<double>(counter->trips) : INFINITY;
  }

  double emit_case(const Step& step) {
    const Node& node = *step.node;
    std::vector<Carried> results(node.types.size());
    for (Value result : node.results()) {
      const kernel::Value zero = builder_.constant_bits(kernel::register_type(result.element()), 0);
      if (schedule_.home(result) == Home::Registers)
        results[result.index] = carry(kernel::Values(result.type().size(), zero));
    }
    const kernel::Value choice = bitcast(elements(node.operands[0])[0], ElementType::U32);
    const int64_t last = std::ssize(step.regions) - 1;
    double work = 0;
    for (int64_t b = 0; b <= last; ++b) {
      builder_.if_then(b == last ? choice >= last : equal(choice, b), [&] {
        GraphEmitter branch(frame_, step.regions[b]);
        const Graph& graph = *node.regions[b];
        for (size_t k = 0; k < graph.parameters().size(); ++k) {
          const Value parameter = graph.parameters()[k];
          if (step.regions[b].home(parameter) == Home::Registers)
            branch.evaluator_.hold(parameter, elements(node.operands[k + 1]));
        }
        work = std::max(work, branch.emit());
        for (size_t k = 0; k < results.size(); ++k)
          if (!results[k].empty()) assign(results[k], branch.elements(graph.results()[k]));
      });
    }
    for (Value result : node.results())
      if (schedule_.home(result) == Home::Registers) receive(result, results[result.index]);
    return work;
  }

  Frame& frame_;
  kernel::Builder& builder_;
  const Schedule& schedule_;
  Evaluator evaluator_;
  std::unordered_map<int, kernel::Value> addresses_;  // Of spilled values and loop invariants, by value id.
};

}  // namespace

Outlined outline(const Step& step, const Schedule& schedule, Lowering& program) {
  Frame frame(program);
  const double work = GraphEmitter(frame, schedule).emit(step);
  kernel::Function function = frame.builder.finish(std::string(name_of(step.node->operation)));
  function.runs_once = step.kind != Step::Kind::While;
  return {program.code.add(std::move(function)), std::move(frame.parameters), work};
}

}  // namespace treadle
