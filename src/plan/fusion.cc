// One sweep from the results to the parameters. When it reaches a value, every reader has been placed, so the value
// knows each distinct point at which each step reads it. It is inlined if computing it that often is cheaper than
// storing it. If it is stored, it joins a step with the same loops where it can, or else starts one.
//
// Steps run in the reverse of the order in which they are started, and a value never joins a step that runs after one
// of its readers. So no cycle can form, and nothing needs to be searched.
#include "plan/fusion.h"

#include <utility>

#include "graph/analysis.h"
#include "plan/cone.h"
#include "plan/costs.h"
#include "plan/forms.h"

namespace treadle {
namespace {

// The reader that is the end of the graph.
constexpr int kEnd = -1;
// Recomputation may add this much code. Keeping a large array out of memory is worth more.
constexpr int kMostRepeatedCode = 48, kMostRepeatedCodeIfLarge = 400;
// More pieces than this are not chosen among element by element.
constexpr size_t kMostInlinePieces = 3;
// Scalar code for one value that costs more than this loses to a vector kernel, despite the trip through memory.
constexpr int64_t kMostScalarWork = 100;
// What a gathered or scalar evaluation costs, relative to one lane of a vector.
constexpr double kScalarPenalty = 4;

struct Read {
  int step;
  std::optional<Point> at;  // Nothing means that it must be stored.
};

// Where a graph stands in the program.
struct Context {
  double repeats = 1;
  int64_t register_limit = 0;
  size_t register_parameters = 0;  // How many of the first parameters may be in registers.
};

class Fuser {
 public:
  Fuser(const Graph& graph, const PlanOptions& options, const Context& context)
      : options_(options),
        context_(context),
        forms_(find_forms(graph, context.register_limit)),
        cones_(graph, forms_),
        reads_(graph.value_count()),
        is_overwritten_(graph.value_count()),
        schedule_{.graph = &graph, .repeats = context.repeats, .in_loop = context.register_limit > 0} {
    schedule_.homes.resize(graph.value_count(), Home::Inline);
    for (const Node* node : graph.nodes()) {
      std::ranges::copy(node->results(), std::back_inserter(schedule_.values));
      if (forms_[node->id] != Form::InPlace) continue;
      for (Value array : std::span(node->operands).first(node->types.size()))
        is_overwritten_[without_reshapes(array).id()] = true;
    }
  }

  Schedule run() {
    for (Value result : schedule_.graph->results()) require(result, kEnd);
    for (size_t id = schedule_.graph->nodes().size(); id-- > 0;) visit(*schedule_.graph->nodes()[id]);
    std::ranges::reverse(steps());
    return std::move(schedule_);
  }

 private:
  std::vector<Step>& steps() { return schedule_.steps; }
  bool is_small(Value value) const { return schedule_.in_loop && value.type().size() <= context_.register_limit; }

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
          const bool is_held = parameter && parameter->position < context_.register_parameters && is_small(result);
          settle(result, is_held ? Home::Registers : Home::Memory);
        }
        break;
      case Form::Renaming:
      case Form::Fusible:
        for (Value result : node.results())
          if (!reads_[result.id()].empty()) place_fusible(result);
        break;
      case Form::InPlace: place_update(node); break;
      case Form::Folding: {
        const Output output{node.is<op::Reduce>() ? Output::Kind::Reduce : Output::Kind::Cumulative, node.result()};
        add_output(output, step_to_join(output), Home::Memory);
        break;
      }
      case Form::Opaque: place_opaque(node); break;
    }
  }

  static void drop_repeats(std::vector<Read>& reads) {
    if (reads.size() < 2) return;
    std::ranges::stable_sort(reads, {},
                             [](const Read& read) { return std::pair(read.step, read.at ? hash_of(*read.at) : 0); });
    const auto same = [](const Read& a, const Read& b) { return a.step == b.step && a.at == b.at; };
    reads.erase(std::ranges::unique(reads, same).begin(), reads.end());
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

  void add_reads(int step, Sources sources) {
    for (std::vector<Source>* list : {&sources.data, &sources.indices}) {
      for (Source& source : *list) {
        std::ranges::move(source.when, std::back_inserter(steps()[step].nest.guards));
        reads_[source.value.id()].push_back({step, std::move(source.at)});
      }
    }
  }

  // Makes a step compute the value at a point.
  void compute_in(int step, Value value, const Point& at) {
    const int64_t repeats = value->is<op::Reduce>() ? product(reduced_extents(*value.node)) : 1;
    account(step, value, at, costs::of(*value.node) * static_cast<int>(repeats));
    if (const auto* iota = value->as<op::Iota>()) steps()[step].nest.counted.push_back(at[iota->dim]);
    add_reads(step, sources_of(*value.node, at));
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
      compute_in(step, output.value, at);
    } else {
      if (output.kind != Output::Kind::Piece) nest.cost += costs::of(output.node());
      add_reads(step, effect_of(output, at).sources);
    }
    return step;
  }

  void place_fusible(Value value) {
    const Output output{Output::Kind::Map, value};
    const std::vector<Read>& reads = reads_[value.id()];
    const bool precedes_update = must_precede_update(value);
    const bool may_inline = !precedes_update && !has_too_many_pieces(value) &&
                            std::ranges::all_of(reads, [](const Read& read) { return read.at.has_value(); });
    if (may_inline && is_free_to_inline(value)) return inline_into_readers(value);
    if (suits_registers(value)) {
      add_output(output, std::nullopt, Home::Registers, Step::Kind::Scalars);
      return;
    }
    const auto* concatenate = value->as<op::Concatenate>();
    const bool by_pieces = concatenate && value.dims()[concatenate->dim] > costs::kUnrolledExtent;
    const std::optional<int> joined = precedes_update || by_pieces ? std::nullopt : step_to_join(output);
    if (may_inline && inlining_pays(value, joined.has_value())) return inline_into_readers(value);
    if (by_pieces) return store_pieces(value, concatenate->dim);
    add_output(output, joined, Home::Memory);
  }

  void inline_into_readers(Value value) {
    for (const Read& read : std::exchange(reads_[value.id()], {})) compute_in(read.step, value, *read.at);
  }

  void store_pieces(Value value, int64_t dim) {
    int64_t start = value.dims()[dim];
    for (int piece = static_cast<int>(value->operands.size()); piece-- > 0;) {
      const Value operand = value->operands[piece];
      start -= operand.dims()[dim];
      if (operand.type().size() == 0) continue;
      add_output({Output::Kind::Piece, value, piece, start}, std::nullopt, Home::Memory,
                 is_small(operand) ? Step::Kind::Scalars : Step::Kind::Nest);
    }
  }

  void place_update(const Node& node) {
    const Output output{node.is<op::Scatter>() ? Output::Kind::Scatter : Output::Kind::Update, node.result()};
    const int step = add_output(output, std::nullopt, Home::Memory,
                                is_small(output.visited()) ? Step::Kind::Scalars : Step::Kind::Nest);
    for (Value array : std::span(node.operands).first(node.types.size())) require(array, step);
  }

  void place_opaque(const Node& node) {
    Step::Kind kind = node.is<op::Dot>() ? Step::Kind::Contraction : Step::Kind::Call;
    if (!node.regions.empty()) kind = node.is<op::While>() ? Step::Kind::While : Step::Kind::Case;
    const int step = start_step(kind, node);
    for (Value result : node.results())
      settle(result, !node.regions.empty() && is_small(result) ? Home::Registers : Home::Memory);

    for (Value operand : node.operands) {
      if (kind == Step::Kind::Contraction) {
        Sources sources;
        operand = steps()[step].views.emplace_back(view_of(operand, node.types[0].element, sources)).stored;
        add_reads(step, std::move(sources));
      }
      require(operand, step);
    }

    Context inner{context_.repeats, context_.register_limit, node.operands.size()};
    if (kind == Step::Kind::While) {
      const auto counter = find_counter(node);
      inner.repeats *= counter ? static_cast<double>(counter->trips) : costs::kUnknownTrips;
      inner.register_parameters = node.types.size();
      if (!schedule_.in_loop) inner.register_limit = choose_register_limit(node);
    }
    for (const Region& region : node.regions) steps()[step].regions.push_back(Fuser(*region, options_, inner).run());
  }

  // A few elements of an array that is updated in place are taken out beforehand, or the update would have to copy
  // the whole array. Reading just the element that is about to be replaced is safe.
  bool must_precede_update(Value value) {
    if (!value->is<op::Slice, op::DynamicSlice, op::Gather>()) return false;
    const Value array = without_reshapes(value->operands[0]);
    if (!is_overwritten_[array.id()]) return false;
    return std::ranges::any_of(reads_[value.id()], [&](const Read& read) {
      if (!read.at) return true;
      const Step& step = steps()[read.step];
      if (!step.nest.has(Output::Kind::Update) || step.node->operands[0] != value->operands[0]) return true;
      const Output& update = step.nest.outputs[0];
      return sources_of(*value.node, *read.at).data[0].at !=
             effect_of(update, every_point(update.visited().dims())).target.at;
    });
  }

  bool has_too_many_pieces(Value value) {
    const auto* concatenate = value->as<op::Concatenate>();
    if (!concatenate || value.dims()[concatenate->dim] <= costs::kUnrolledExtent) return false;
    return std::ranges::any_of(reads_[value.id()], [&](const Read& read) {
      return read.at && sources_of(*value.node, *read.at).data.size() > kMostInlinePieces;
    });
  }

  bool has_room(const Read& read) { return steps()[read.step].nest.cost < costs::kLargestKernel; }

  bool is_free_to_inline(Value value) {
    const std::vector<Read>& reads = reads_[value.id()];
    if (forms_[value->id] == Form::Renaming || value->is<op::Iota>()) return true;
    if (reads.size() > 1 || !has_room(reads[0])) return false;
    if (steps()[reads[0].step].kind == Step::Kind::Scalars && !is_small(value))
      return copies(reads[0]) * costs::of(*value.node) <= kMostScalarWork;
    if (steps()[reads[0].step].kind == Step::Kind::Scalars) return fits_scalar_code(value);
    return evaluations(reads[0]) <= static_cast<double>(value.type().size());
  }

  bool fits_scalar_code(Value value) const {
    return value.type().size() <= 2 || value->is<op::Concatenate>() ||
           value.type().size() * costs::of(*value.node) <= kMostScalarWork;
  }

  bool suits_registers(Value value) {
    if (!is_small(value) || !fits_scalar_code(value)) return false;
    const auto wants_scalars = [&](const Read& read) {
      return read.step == kEnd || steps()[read.step].kind != Step::Kind::Nest;
    };
    return value.type().size() <= costs::kUnrolledExtent || value->is<op::Concatenate>() ||
           std::ranges::any_of(reads_[value.id()], wants_scalars);
  }

  bool inlining_pays(Value value, bool can_join) {
    const std::vector<Read>& reads = reads_[value.id()];
    const Cone cone = cones_.exclusive(value);
    if (cone.cost > 2 && !std::ranges::all_of(reads, [&](const Read& read) { return has_room(read); })) return false;

    const auto lanes = static_cast<double>(options_.machine.vector_bytes / costs::working_width(value.element()));
    const double vectors = std::ceil(static_cast<double>(value.type().size()) / lanes);
    double computed = 0, reading_steps = 0;
    int64_t code = 0;
    for (const Read& read : reads) {
      computed += std::ceil(evaluations(read) / lanes);
      code += copies(read);
      reading_steps += &read == reads.data() || read.step != (&read - 1)->step ? 1 : 0;
    }
    const bool is_large = value.type().bytes() > costs::kCachedBytes;
    if ((cone.cost - 1) * (code - 1) > (is_large ? kMostRepeatedCodeIfLarge : kMostRepeatedCode)) return false;

    const double inlined = cone.cost * computed + cone.traffic * vectors * (reading_steps - 1);
    const double accesses = can_join ? reading_steps : reading_steps + 1;
    const double stored =
        (cone.cost + costs::traffic(value) * accesses) * vectors + computed + (can_join ? 0 : costs::kLaunch);
    return inlined <= stored;
  }

  // How often the code for a read stands in its step.
  int64_t copies(const Read& read) {
    const Step& step = steps()[read.step];
    int64_t count = 1;
    for (int d = 0; d < std::ssize(step.nest.domain); ++d) {
      const bool is_unrolled = step.kind == Step::Kind::Scalars || step.nest.domain[d] <= costs::kUnrolledExtent;
      if (is_unrolled && (variables_of(*read.at) & only(d))) count *= step.nest.domain[d];
    }
    return count;
  }

  // How many elements a read computes. It is hoisted out of the inner loops that it does not depend on.
  double evaluations(const Read& read) {
    const Step& step = steps()[read.step];
    if (step.kind != Step::Kind::Nest) return static_cast<double>(copies(read));
    const Nest& nest = step.nest;
    double count = 1, skipped = 1;
    for (bool sequential : {false, true}) {
      for (int d = 0; d < std::ssize(nest.domain); ++d) {
        if (((nest.sequential & only(d)) != 0) != sequential) continue;
        const auto extent = static_cast<double>(nest.domain[d]);
        const bool is_used = variables_of(*read.at) & only(d), is_loop = nest.domain[d] > costs::kUnrolledExtent;
        if (is_used) count *= extent * (is_loop ? std::exchange(skipped, 1) : 1);
        if (!is_used && is_loop) skipped *= extent;
      }
    }
    const int last = static_cast<int>(nest.domain.size()) - 1;
    bool is_scalar = last >= 0 && nest.has(Output::Kind::Scatter) && (nest.sequential & only(last)) &&
                     (variables_of(*read.at) & only(last));
    for (const Index& index : *read.at)
      for_each_atom(index, [&](const Atom& atom) {
        is_scalar |= last >= 0 && atom.kind == Atom::Kind::Lookup && (atom.variables & only(last));
      });
    return is_scalar ? count * kScalarPenalty : count;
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
    const auto accepts = [&](int step) { return step >= first_allowed && can_share_loops(steps()[step], output); };
    if (accepts(first_reader)) return first_reader;
    for (Value input : cones_.nearby(output.visited())) {
      const std::vector<Read>& reads = reads_[input.id()];
      for (size_t i = reads.size() - std::min<size_t>(reads.size(), 8); i < reads.size(); ++i)
        if (reads[i].at && accepts(reads[i].step)) return reads[i].step;
    }
    return std::nullopt;
  }

  static bool can_share_loops(const Step& step, const Output& output) {
    const Nest& nest = step.nest;
    if (step.kind != Step::Kind::Nest || nest.domain != without_unit_dims(output.visited().dims())) return false;
    if (nest.has(Output::Kind::Scatter) || nest.has(Output::Kind::Cumulative)) return false;
    if (std::ssize(nest.outputs) >= costs::kMostOutputs || nest.cost >= costs::kLargestKernel * 2 / 3) return false;
    const VariableSet wanted = sequential_variables(output), sequential = wanted | nest.sequential;
    if (wanted == nest.sequential) return true;
    if (wanted != 0 && (nest.sequential != 0 || nest.has(Output::Kind::Update) || nest.has(Output::Kind::Piece)))
      return false;
    // A reduction's loops go innermost, which must not turn a pass along the rows of a large array into one across
    // them.
    const bool is_trailing = sequential + (sequential & -sequential) == only(static_cast<int>(nest.domain.size()));
    return output.visited().type().bytes() <= costs::kCachedBytes || (is_trailing && (sequential & 1) == 0);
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
