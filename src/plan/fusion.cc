// One sweep from the results to the parameters. When it reaches a value, every reader has been placed, so the value
// knows each distinct point at which each step reads it. It is inlined if computing it that often is cheaper than
// storing it. If it is stored, it joins a step with the same loops where it can, or else starts one.
//
// Steps run in the reverse of the order in which they are started, and a value never joins a step that runs after one
// of its readers. So no cycle can form, and nothing needs to be searched.
#include "plan/fusion.h"

#include <utility>

#include "graph/analysis.h"
#include "plan/costs.h"
#include "plan/filled_states.h"
#include "plan/inlining.h"
#include "plan/loops.h"
#include "plan/views.h"

namespace treadle {
namespace {

// More pieces than this are not chosen among element by element.
constexpr size_t kMostInlinePieces = 3;
constexpr int kFurthestSibling = 8;
// The sizes up to which a loop is tried with its values in registers.
constexpr int64_t kRegisterLimits[] = {4, 16, 64};

// Where a graph stands in the program.
struct Context {
  double repeats = 1;
  bool in_loop = false;
  int64_t register_limit = 0;  // Zero outside loops, and on a GPU.
  size_t states = SIZE_MAX;    // The parameters after these are a loop's invariants.
};

bool can_share_loops(const Step& step, const Output& output, const kernel::Machine& machine) {
  const Nest& nest = step.nest;
  if (step.kind != Step::Kind::Nest || nest.domain != without_unit_dims(output.visited().dims())) return false;
  if (nest.has(Output::Kind::Scatter) || nest.has(Output::Kind::Cumulative)) return false;
  if (std::ssize(nest.outputs) >= costs::kMostOutputs || nest.cost >= costs::largest_kernel(machine) * 2 / 3)
    return false;
  const VariableSet wanted = sequential_variables(output), sequential = wanted | nest.sequential;
  if (wanted == nest.sequential) return true;
  if (wanted != 0 && (nest.sequential != 0 || nest.has(Output::Kind::Update) || nest.has(Output::Kind::Piece)))
    return false;
  // A reduction's loops go innermost, which must not turn a pass along the rows of a large array into one across them.
  const bool is_trailing = sequential + (sequential & -sequential) == only(static_cast<int>(nest.domain.size()));
  return output.visited().type().bytes() <= costs::kCachedBytes || (is_trailing && (sequential & 1) == 0);
}

// Chains of movement cost nothing to run, but must not exhaust the stack or grow indices without end.
bool is_too_deep(const Read& read) {
  constexpr int kDeepest = 500, kHeaviestIndex = 48;
  return read.depth > kDeepest ||
         std::ranges::any_of(*read.at, [](const Index& index) { return index.weight() > kHeaviestIndex; });
}

// Pieces along such a dim are stored together, because each alone would touch every cache line.
bool is_short_last_dim(Value value, int64_t dim) {
  return dim == value.rank() - 1 && value.dims()[dim] <= kLargestShuffledStride &&
         value.type().size() > 64 * value.dims()[dim];
}

void drop_repeats(std::vector<Read>& reads) {
  if (reads.size() < 2) return;
  std::ranges::sort(reads, {}, [](const Read& read) { return std::pair(read.step, read.at ? hash_of(*read.at) : 0); });
  const auto same = [](const Read& a, const Read& b) { return a.step == b.step && a.at == b.at; };
  for (size_t i = reads.size() - 1; i > 0; --i)
    if (same(reads[i - 1], reads[i])) reads[i - 1].depth = std::max(reads[i - 1].depth, reads[i].depth);
  reads.erase(std::ranges::unique(reads, same).begin(), reads.end());
}

class Fuser {
 public:
  Fuser(const Graph& graph, const PlanOptions& options, const Context& context)
      : options_(options),
        context_(context),
        forms_(find_forms(graph, context.register_limit)),
        cones_(graph, forms_),
        reads_(graph.value_count()),
        is_overwritten_(graph.value_count()),
        schedule_{.graph = &graph, .repeats = context.repeats, .in_loop = context.in_loop} {
    schedule_.homes.resize(graph.value_count(), Home::Inline);
    for (const Node* node : graph.nodes()) {
      std::ranges::copy(node->results(), std::back_inserter(schedule_.values));
      if (forms_[node->id] != Form::InPlace) continue;
      for (Value array : std::span(node->operands).first(node->types.size()))
        is_overwritten_[without_reshapes(array).id()] = true;
    }
  }

  Schedule run() {
    const std::span<const Node* const> nodes = schedule_.graph->nodes();
    for (Value result : schedule_.graph->results()) require(result, kEnd);
    for (size_t id = nodes.size(); id-- > 0;) visit(*nodes[id]);
    std::ranges::reverse(steps());
    for (const Node* node : nodes) {
      if (!node->is(ScalarOp::Select)) continue;
      for (Value side : std::span(node->operands).last(2))
        if (auto inputs = cones_.inputs_of_costly_side(side, schedule_))
          schedule_.costly_sides[side.id()] = *std::move(inputs);
    }
    return std::move(schedule_);
  }

 private:
  std::vector<Step>& steps() { return schedule_.steps; }
  bool is_small(Value value) const {
    return context_.register_limit > 0 && value.type().size() <= context_.register_limit;
  }
  Step::Kind kind_for(Value visited) const { return is_small(visited) ? Step::Kind::Scalars : Step::Kind::Nest; }

  void require(Value value, int step) { reads_[without_reshapes(value).id()].push_back({step}); }

  void visit(const Node& node) {
    bool is_read = node.has_side_effect || node.is<op::Parameter>();
    for (Value result : node.results()) {
      drop_repeats(reads_[result.id()]);
      is_read |= !reads_[result.id()].empty();
    }
    if (!is_read) return;
    switch (forms_[node.id]) {
      case Form::Given:
        for (Value result : node.results()) {
          const auto* parameter = node.as<op::Parameter>();
          const bool is_held =
              parameter && is_small(result) && (parameter->position < context_.states || result.type().size() == 1);
          settle(result, is_held ? Home::Registers : Home::Memory);
        }
        break;
      case Form::Renaming:
      case Form::Fusible: place_results(node); break;
      case Form::InPlace: place_update(node); break;
      case Form::Folding: {
        const Output output{node.is<op::Reduce>() ? Output::Kind::Reduce : Output::Kind::Cumulative, Reason::Reduction,
                            node.result()};
        add_output(output, step_to_join(output), Home::Memory);
        break;
      }
      case Form::Opaque: place_opaque(node); break;
    }
  }

  // Fixes a value's home, and tells the steps that read it, other than the one that makes it.
  void settle(Value value, Home home, int maker = kEnd) {
    schedule_.homes[value.id()] = home;
    for (Read& read : std::exchange(reads_[value.id()], {})) {
      if (read.step == kEnd || read.step == maker) continue;
      if (read.at) account(read.step, value, *read.at, 1);
      steps()[read.step].reads.push_back({value, std::move(read.at)});
    }
  }

  void account(int step, Value value, const Point& at, int cost) {
    Nest& nest = steps()[step].nest;
    nest.cost += cost;
    if (variables_of(at) != 0)
      nest.widest_element = std::max(nest.widest_element, costs::working_width(value.element()));
  }

  void add_reads(int step, Sources sources, int depth = 0) {
    for (std::vector<Source>* list : {&sources.data, &sources.indices}) {
      for (Source& source : *list) {
        std::ranges::move(source.when, std::back_inserter(steps()[step].nest.guards));
        reads_[source.value.id()].push_back({step, std::move(source.at), depth});
      }
    }
  }

  // Makes a step compute the value at a point.
  void compute_in(int step, Value value, const Point& at, int depth = 0) {
    const int repeats = value->is<op::Reduce>() ? static_cast<int>(product(reduced_extents(*value.node))) : 1;
    account(step, value, at, costs::of(*value.node) * repeats);
    Nest& nest = steps()[step].nest;

    if (value->is<op::Elementwise, op::Reduce, op::While>()) nest.inlined.emplace_back(value.node, variables_of(at));
    if (const auto* iota = value->as<op::Iota>()) nest.counted.push_back(at[iota->dim]);
    add_reads(step, sources_of(*value.node, at), depth + 1);
  }

  int start_step(Step::Kind kind, const Node& node) {
    steps().push_back({kind, &node});
    return static_cast<int>(steps().size()) - 1;
  }

  int add_output(const Output& output, std::optional<int> joined, Home home, Step::Kind kind = Step::Kind::Nest) {
    const int step = joined ? *joined : start_step(kind, output.node());
    Nest& nest = steps()[step].nest;
    nest.domain = without_unit_dims(output.visited().dims());
    nest.sequential |= sequential_variables(output);
    nest.outputs.push_back(output);
    for (Value value : output.written()) settle(value, home, step);

    const Point at = every_point(output.visited().dims());
    account(step, output.value, at, 1);
    if (output.kind == Output::Kind::Map) {
      // A loop runs once for all its results.
      const auto is_sibling = [&](const Output& other) { return &other.node() == &output.node(); };
      if (!output.node().is<op::While>() || std::ranges::count_if(nest.outputs, is_sibling) == 1)
        compute_in(step, output.value, at);
    } else {
      if (output.kind != Output::Kind::Piece) nest.cost += costs::of(output.node());
      add_reads(step, effect_of(output, at).sources);
    }
    return step;
  }

  void place_results(const Node& node) {
    Values results = node.results();
    std::erase_if(results, [&](Value result) { return reads_[result.id()].empty(); });
    std::optional<int> shared;
    // A loop's results share a step. If its length depends on the data, it must not run on points outside them.
    const bool is_stored = node.is<op::While>() && (results.size() > 1 || is_any(*node.regions[0]->results()[0].node));
    for (Value result : results) {
      if (is_stored)
        shared = add_output({Output::Kind::Map, Reason::CostlyToRecompute, result}, shared, Home::Memory);
      else
        place_fusible(result);
    }
  }

  void place_fusible(Value value) {
    const Inlining inlining(value, reads_[value.id()], steps(), options_.machine);
    std::optional<Reason> reason = reason_to_store(value);
    if (!reason && (forms_[value->id] == Form::Renaming || value->is<op::Iota>() || inlining.is_free()))
      return inline_into_readers(value);
    if (suits_registers(value)) {
      add_output({Output::Kind::Map, Reason::Small, value}, std::nullopt, Home::Registers, Step::Kind::Scalars);
      return;
    }
    const auto* concatenate = value->as<op::Concatenate>();
    const bool by_pieces = concatenate && value.dims()[concatenate->dim] > costs::kUnrolledExtent &&
                           !is_short_last_dim(value, concatenate->dim);
    const bool stays_alone = by_pieces || reason == Reason::ReadBeforeUpdate;
    const std::optional<int> joined = stays_alone ? std::nullopt : step_to_join({Output::Kind::Map, {}, value});
    if (!reason) reason = inlining.objection(cones_, joined.has_value());
    if (!reason) return inline_into_readers(value);
    if (by_pieces) return store_pieces(value, concatenate->dim, *reason);
    add_output({Output::Kind::Map, *reason, value}, joined, Home::Memory);
  }

  // Whatever it would cost.
  std::optional<Reason> reason_to_store(Value value) {
    if (must_precede_update(value)) return Reason::ReadBeforeUpdate;
    const auto* concatenate = value->as<op::Concatenate>();
    for (const Read& read : reads_[value.id()]) {
      if (read.step == kEnd) return Reason::Result;
      const Step::Kind kind = steps()[read.step].kind;
      if (!read.at || (kind != Step::Kind::Nest && kind != Step::Kind::Scalars && forms_[value->id] != Form::Renaming))
        return Reason::NeededWhole;
      if (is_too_deep(read) && !value->is<op::Reshape>()) return Reason::KernelIsFull;
      if (concatenate && value.dims()[concatenate->dim] > costs::kUnrolledExtent &&
          sources_of(*value.node, *read.at).data.size() > kMostInlinePieces)
        return Reason::ManyPieces;
    }
    return std::nullopt;
  }

  // A few elements of an array that is updated in place are taken out beforehand, or the update would have to copy
  // the whole array. Reading just the element that is about to be replaced is safe.
  bool must_precede_update(Value value) {
    if (!value->is<op::Slice, op::DynamicSlice, op::Gather>() ||
        !is_overwritten_[without_reshapes(value->operands[0]).id()])
      return false;
    return std::ranges::any_of(reads_[value.id()], [&](const Read& read) {
      if (!read.at) return true;
      const Step& step = steps()[read.step];
      if (!step.nest.has(Output::Kind::Update) || step.node->operands[0] != value->operands[0]) return true;
      const Output& update = step.nest.outputs[0];
      return sources_of(*value.node, *read.at).data[0].at !=
             effect_of(update, every_point(update.visited().dims())).target.at;
    });
  }

  bool suits_registers(Value value) {
    if (!is_small(value) || !costs::suits_scalars(*value.node, static_cast<double>(value.type().size()))) return false;
    const auto wants_scalars = [&](const Read& read) {
      return read.step == kEnd || steps()[read.step].kind != Step::Kind::Nest;
    };
    return value.type().size() <= costs::kUnrolledExtent || value->is<op::Concatenate>() ||
           std::ranges::any_of(reads_[value.id()], wants_scalars);
  }

  void inline_into_readers(Value value) {
    for (const Read& read : std::exchange(reads_[value.id()], {})) compute_in(read.step, value, *read.at, read.depth);
  }

  void store_pieces(Value value, int64_t dim, Reason reason) {
    int64_t start = value.dims()[dim];
    for (int piece = static_cast<int>(value->operands.size()); piece-- > 0;) {
      const Value operand = value->operands[piece];
      start -= operand.dims()[dim];
      add_output({Output::Kind::Piece, reason, value, piece, start}, std::nullopt, Home::Memory, kind_for(operand));
    }
  }

  void place_update(const Node& node) {
    const Output output{node.is<op::Scatter>() ? Output::Kind::Scatter : Output::Kind::Update, Reason::Update,
                        node.result()};
    const int step = add_output(output, std::nullopt, Home::Memory, kind_for(output.visited()));
    for (Value array : std::span(node.operands).first(node.types.size())) require(array, step);
  }

  void place_opaque(const Node& node) {
    Step::Kind kind = node.is<op::Dot>() ? Step::Kind::Contraction : Step::Kind::Call;
    if (!node.regions.empty()) kind = node.is<op::While>() ? Step::Kind::While : Step::Kind::Case;
    const int step = start_step(kind, node);
    for (Value result : node.results())
      settle(result, !node.regions.empty() && is_small(result) ? Home::Registers : Home::Memory);
    if (kind == Step::Kind::While) return place_loop(step);
    if (kind == Step::Kind::Case)
      steps()[step].regions = fuse_regions(node, {context_.repeats, context_.in_loop, context_.register_limit});

    if (kind == Step::Kind::Contraction) return place_contraction(step);
    for (Value operand : node.operands) require(operand, step);
  }

  void place_contraction(int step) {
    Sources sources;
    find_views(steps()[step], sources);
    add_reads(step, std::move(sources));
    for (const View& view : steps()[step].views) require(view.stored, step);
  }

  std::vector<Schedule> fuse_regions(const Node& node, const Context& context) const {
    std::vector<Schedule> regions;
    regions.reserve(node.regions.size());
    for (const Region& region : node.regions) regions.push_back(Fuser(*region, options_, context).run());
    return regions;
  }

  void place_loop(int step) {
    Step& loop = steps()[step];
    const Node& node = *loop.node;
    Context inner{context_.repeats * costs::trips(node), true, context_.register_limit, node.types.size()};
    if (schedule_.in_loop || options_.machine.gpu) {
      loop.regions = fuse_regions(node, inner);
    } else {
      for (int64_t limit : kRegisterLimits) {
        inner.register_limit = limit;
        std::vector<Schedule> regions = fuse_regions(node, inner);
        if (loop.regions.empty() ||
            costs::of_loop(regions, options_.machine) < costs::of_loop(loop.regions, options_.machine))
          loop.regions = std::move(regions);
      }
    }
    loop.is_filled = find_filled_states(node);
    const Schedule& body = loop.regions[1];
    for (size_t k = 0; k < node.operands.size(); ++k) {
      const Value operand = without_reshapes(node.operands[k]);
      if (body.home(body.graph->parameters()[k]) != Home::Registers) {
        if (!loop.is_filled[k]) require(operand, step);
      } else if (operand.type().size() > 0) {
        reads_[operand.id()].push_back({step, every_point(operand.dims())});
      }
    }
  }

  // The step of the output's first reader, or else one that reads some of the same inputs.
  std::optional<int> step_to_join(const Output& output) {
    if (output.kind == Output::Kind::Cumulative) return std::nullopt;
    const Point identity = every_point(output.value.dims());
    int first_reader = kEnd, first_allowed = 0;
    for (Value value : output.written()) {
      for (const Read& read : reads_[value.id()]) {
        first_reader = std::max(first_reader, read.step);
        const bool can_share = output.kind == Output::Kind::Map && read.at == identity;
        first_allowed = std::max(first_allowed, can_share ? read.step : read.step + 1);
      }
    }
    const auto accepts = [&](int step) {
      return step >= first_allowed && can_share_loops(steps()[step], output, options_.machine);
    };
    if (accepts(first_reader)) return first_reader;
    for (Value input : cones_.nearby(output.visited())) {
      const std::vector<Read>& reads = reads_[input.id()];
      for (const Read& read : std::span(reads).last(std::min<size_t>(reads.size(), 8)))
        if (read.at && accepts(read.step)) return read.step;
    }
    // On a GPU a small step takes as long as its launch, so it may as well join one with which it shares nothing.
    if (options_.machine.gpu && output.visited().type().bytes() <= costs::kCachedBytes) {
      const int last = static_cast<int>(steps().size()) - 1;
      for (int step = last; step >= std::max(last - kFurthestSibling, 0); --step)
        if (accepts(step)) return step;
    }
    return std::nullopt;
  }

  const PlanOptions& options_;
  Context context_;
  std::vector<Form> forms_;
  Cones cones_;
  // By value id.
  std::vector<std::vector<Read>> reads_;
  std::vector<bool> is_overwritten_;
  Schedule schedule_;
};

}  // namespace

Schedule fuse(const Graph& graph, const PlanOptions& options) { return Fuser(graph, options, {}).run(); }

}  // namespace treadle
