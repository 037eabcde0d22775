#include "interp/interpreter.h"

#include <limits>

#include "graph/analysis.h"
#include "interp/evaluate.h"
#include "support/user_kernel.h"

namespace treadle {
namespace {

using interp::Inputs;
using interp::Tensors;

// Every custom call of a program, bound before it runs.
class BoundCalls {
 public:
  explicit BoundCalls(const Graph& graph) { bind(graph); }

  bool empty() const { return calls_.empty(); }
  const BoundCall& operator[](const Node& node) const { return calls_.at(&node).call; }

 private:
  struct Entry {
    CallSite site;
    BoundCall call;
  };

  void bind(const Graph& graph) {
    for (const Node* node : graph.nodes()) {
      for (const Region& region : node->regions) bind(*region);
      const auto* call = node->as<op::CustomCall>();
      if (!call || calls_.contains(node)) continue;
      Entry& entry = calls_[node];
      entry.site = {call->target, call->attributes, call->declared_operands, call->declared_results, node->location};
      if (UserKernel::kind_of(call->target)) {
        // Its aliases decide which arrays the kernel gets.
        Tensor aliases({ElementType::S64, {std::ssize(call->result_aliases)}});
        for (int64_t i = 0; i < aliases.type().size(); ++i) aliases.set_bits(i, call->result_aliases[i]);
        entry.site.attributes.insert(entry.site.attributes.begin(), {"aliases", aliases});
      }
      entry.call = bind_call(entry.site);
    }
  }

  std::unordered_map<const Node*, Entry> calls_;
};

class Interpreter {
 public:
  Interpreter(const BoundCalls& calls, const CallContext& context, Observer observer = {})
      : calls_(calls), context_(context), observer_(std::move(observer)) {}

  Tensors run(const Graph& graph, const Tensors& arguments) const {
    std::vector<int> uses_left = count_uses(graph);
    Tensors values(graph.value_count());
    const auto use = [&](const Values& used) {
      Tensors tensors;
      for (const Value value : used)
        tensors.push_back(--uses_left[value.id()] == 0 ? std::move(values[value.id()]) : values[value.id()]);
      return tensors;
    };
    for (size_t i = 0; i < arguments.size(); ++i) values[graph.parameters()[i].id()] = arguments[i];
    for (const Node* node : graph.nodes()) {
      throw_if_interrupted();
      const Tensors operands = use(node->operands);
      const Inputs inputs{*node, operands, run_region_, &context_};
      Tensors results = std::visit([&](const auto& op) { return execute(op, inputs); }, node->operation);
      if (observer_) observer_(*node, operands, results);
      std::ranges::move(results, values.begin() + node->first_value_id);
    }
    return use(graph.results());
  }

 private:
  static Tensors execute(const auto& op, const Inputs& inputs) { return {interp::evaluate(op, inputs)}; }
  static Tensors execute(const op::Parameter& /*parameter*/, const Inputs& /*inputs*/) { return {}; }
  static Tensors execute(const op::Constant& constant, const Inputs& /*inputs*/) { return {constant.value}; }
  static Tensors execute(const op::Barrier& /*barrier*/, const Inputs& inputs) { return inputs.operands; }
  static Tensors execute(const op::ShardingConstraint& /*hint*/, const Inputs& inputs) { return inputs.operands; }
  static Tensors execute(const op::ShardAlike& /*hint*/, const Inputs& inputs) { return inputs.operands; }
  static Tensors execute(const op::ToBlock& /*border*/, const Inputs& inputs) { return unpartitioned(inputs); }
  static Tensors execute(const op::ToWhole& /*border*/, const Inputs& inputs) { return unpartitioned(inputs); }

  static Tensors unpartitioned(const Inputs& inputs) {
    throw CompilerBug(inputs.node.location, "a manual computation has to be partitioned before it runs");
  }

  Tensors execute(const op::While& /*loop*/, const Inputs& inputs) const {
    Tensors state = inputs.operands;
    while (run(*inputs.node.regions[0], state)[0].bits(0) != 0)
      std::ranges::move(run(*inputs.node.regions[1], state), state.begin());
    state.resize(inputs.node.types.size());
    return state;
  }

  Tensors execute(const op::Case& /*branches*/, const Inputs& inputs) const {
    const std::vector<Region>& branches = inputs.node.regions;
    const uint64_t choice = std::min<uint64_t>(inputs[0].integer(0), branches.size() - 1);
    return run(*branches[choice], Tensors(inputs.operands.begin() + 1, inputs.operands.end()));
  }

  Tensors execute(const op::CustomCall& call, const Inputs& inputs) const {
    Tensors results(call.results.begin(), call.results.end());
    std::vector<void*> operand_memory, result_memory;
    for (const Tensor& operand : inputs.operands) operand_memory.push_back(operand.data());
    for (const Tensor& result : results) result_memory.push_back(result.data());
    for (size_t i = 0; i < call.result_aliases.size(); ++i) {
      const int64_t alias = call.result_aliases[i];
      if (alias < 0) continue;
      std::copy_n(inputs[alias].data(), results[i].type().bytes(), results[i].data());
      operand_memory[alias] = result_memory[i];
    }
    calls_[inputs.node](operand_memory, result_memory, context_);
    return results;
  }

  const BoundCalls& calls_;
  const CallContext& context_;
  Observer observer_;
  interp::RunRegion run_region_ = [this](const Graph& region, const Tensors& arguments) {
    return observer_ ? Interpreter(calls_, context_).run(region, arguments) : run(region, arguments);
  };
};

class InterpretedExecutable : public Executable {
 public:
  explicit InterpretedExecutable(Module module) : main_(std::move(module.main)), calls_(*main_) {
    signature_.name = std::move(module.name);
    signature_.arguments = types_of(main_->parameters());
    signature_.results = types_of(main_->results());
    signature_.donated = std::move(module.donated);
    signature_.donated.resize(signature_.arguments.size());
    signature_.result_in_argument.resize(signature_.results.size());
    signature_.estimated_seconds = std::numeric_limits<double>::infinity();
    signature_.has_custom_calls = !calls_.empty();
    signature_.placement = std::move(module.placement);
  }

  const Signature& signature() const override { return signature_; }

  void run(std::span<void* const> arguments, std::span<void* const> results,
           const CallContext& context) const override {
    const Interruptible work(context.asked_at);
    Tensors tensors;
    for (size_t i = 0; i < arguments.size(); ++i) {
      const std::shared_ptr<std::byte[]> borrowed(static_cast<std::byte*>(arguments[i]), [](std::byte*) {});
      tensors.emplace_back(signature_.arguments[i], borrowed);
    }
    tensors = Interpreter(calls_, context).run(*main_, tensors);
    for (size_t i = 0; i < results.size(); ++i)
      std::copy_n(tensors[i].data(), tensors[i].type().bytes(), static_cast<std::byte*>(results[i]));
  }

 private:
  Region main_;
  BoundCalls calls_;
  Signature signature_;
};

Tensors check_and_run(const Graph& graph, std::span<const Tensor> arguments, const CallContext& context,
                      const Observer& observer) {
  std::vector<TensorType> given;
  for (const Tensor& argument : arguments) given.push_back(argument.type());
  if (const std::vector<TensorType> expected = types_of(graph.parameters()); given != expected)
    throw InvalidInput("the program takes ({}) but was given ({})", fmt::join(expected, ", "), fmt::join(given, ", "));
  const BoundCalls calls(graph);
  return Interpreter(calls, context, observer).run(graph, {arguments.begin(), arguments.end()});
}

}  // namespace

Tensors interpret(const Graph& graph, std::span<const Tensor> arguments, const CallContext& context) {
  return check_and_run(graph, arguments, context, {});
}

Tensors interpret_observed(const Graph& graph, std::span<const Tensor> arguments, const Observer& observer) {
  return check_and_run(graph, arguments, {}, observer);
}

std::unique_ptr<Executable> interpreted_executable(Module module) {
  return std::make_unique<InterpretedExecutable>(std::move(module));
}

}  // namespace treadle
