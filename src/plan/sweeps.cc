// A product that is much larger than its operands starts a family, which takes in whatever is computed from it element
// by element. If only reductions along its rows and other products read the family, none of it is stored: that is
// attention, and its gradient. Any other product may still take the one nest that reads it as its epilogue.
#include "plan/sweeps.h"

#include <set>

#include "graph/analysis.h"

namespace treadle {
namespace {

// Beyond these, computing again costs more than memory would, or a thread runs out of registers.
constexpr int64_t kWidestReader = 256, kMostProducts = 2, kMostPasses = 8, kFurthestSource = 4;
constexpr int kCostliestFamily = 300, kCostliestEpilogue = 100;

Index position_in(const Dims& domain, const Dims& order) {
  const Point variables = every_point(domain);
  Point at;
  for (int64_t d : order) at.push_back(variables[d]);
  return flatten(at, pick(domain, order));
}

bool reads_in_order(const Step& nest, const Use& use) {
  const Dims& domain = nest.nest.domain;
  return use.at && use.value.type().size() == product(domain) &&
         flatten(*use.at, use.value.dims()) == flatten(every_point(domain), domain);
}

bool sums_rows_of_lhs(const Step& contraction) {
  const MatrixAxes axes(contraction);
  return contraction.views[0].position != position_in(axes.domain, joined(joined(axes.batch, axes.rows), axes.depth));
}

class SweepFinder {
 public:
  explicit SweepFinder(Schedule& schedule)
      : schedule_(schedule),
        steps_(schedule.steps),
        writer_(schedule.values.size(), -1),
        readers_(schedule.values.size()) {
    for (int s = 0; s < std::ssize(steps_); ++s) {
      for (Value value : steps_[s].writes()) writer_[value.id()] = s;
      for (const Use& use : steps_[s].reads) readers_[use.value.id()].insert(s);
    }
    for (Value result : schedule.graph->results()) readers_[without_reshapes(result).id()].insert(kEnd);
    is_taken_.resize(steps_.size());
    is_dropped_.resize(steps_.size());
  }

  void run(bool may_reorder_sums) {
    for (int s = 0; s < std::ssize(steps_); ++s)
      if (may_reorder_sums && expands(s))
        if (const std::optional<Family> family = family_of(s)) stream(*family);
    for (int s = 0; s < std::ssize(steps_); ++s) add_epilogue(s);
    std::vector<Step> kept;
    for (int s = 0; s < std::ssize(steps_); ++s)
      if (!is_dropped_[s]) kept.push_back(std::move(steps_[s]));
    steps_ = std::move(kept);
  }

 private:
  static constexpr int kEnd = INT32_MAX;

  struct Family {
    int64_t size, rows, columns;  // Of all its matrices, of one, and of one.
    std::set<int> values, products, readers;
  };

  bool expands(int s) const {
    const Step& step = steps_[s];
    if (is_taken_[s] || step.kind != Step::Kind::Contraction) return false;
    const MatrixAxes axes(step);
    const int64_t depth = axes.count(axes.depth);
    return depth <= kMostRecomputedDepth && 2 * depth <= std::min(axes.count(axes.rows), axes.count(axes.columns));
  }

  bool belongs(int s, const Family& family) const {
    if (!expands(s)) return false;
    const MatrixAxes axes(steps_[s]);
    return steps_[s].node->types[0].size() == family.size && axes.count(axes.rows) == family.rows &&
           axes.count(axes.columns) == family.columns;
  }

  // Adds the product of the family's shape from which a value is made, if there is one.
  void add_source(Value value, Family& family, std::vector<Value>& work, int depth = 0) const {
    const int s = writer_[value.id()];
    if (s < 0 || value.type().size() != family.size || family.values.contains(value.id()) || depth > kFurthestSource)
      return;
    if (steps_[s].kind == Step::Kind::Nest)
      for (const Use& use : steps_[s].reads) add_source(use.value, family, work, depth + 1);
    if (!belongs(s, family)) return;
    family.products.insert(s);
    family.values.insert(value.id());
    work.push_back(value);
  }

  std::optional<Family> family_of(int first) const {
    const MatrixAxes axes(steps_[first]);
    Family family{steps_[first].node->types[0].size(), axes.count(axes.rows), axes.count(axes.columns)};
    std::vector<Value> work;
    add_source(steps_[first].node->result(), family, work);
    int cost = 0;
    while (!work.empty()) {
      const Value value = work.back();
      work.pop_back();
      for (int s : readers_[value.id()]) {
        if (s == kEnd || is_taken_[s]) return std::nullopt;
        if (!family.readers.insert(s).second || steps_[s].kind != Step::Kind::Nest) continue;
        cost += steps_[s].nest.cost;
        if (cost > kCostliestFamily) return std::nullopt;
        for (const Use& use : steps_[s].reads) add_source(use.value, family, work);
        for (const Output& output : steps_[s].nest.outputs)
          if (output.kind == Output::Kind::Map && family.values.insert(output.value.id()).second)
            work.push_back(output.value);
      }
    }
    const auto passes = std::ranges::count_if(family.readers, [&](int s) { return makes_pass(steps_[s]); });
    const auto suits = [&](int s) { return !family.products.contains(s) && can_read(steps_[s], family); };
    if (std::ssize(family.products) > kMostProducts || passes > kMostPasses ||
        !std::ranges::all_of(family.readers, suits))
      return std::nullopt;
    return family;
  }

  static bool makes_pass(const Step& reader) {
    return reader.kind != Step::Kind::Nest || reader.nest.has(Output::Kind::Reduce);
  }

  static bool can_read(const Step& step, const Family& family) {
    const auto is_member = [&](Value value) { return family.values.contains(without_reshapes(value).id()); };
    if (step.kind == Step::Kind::Contraction) {
      const MatrixAxes axes(step);
      const int64_t rows = axes.count(axes.rows), depth = axes.count(axes.depth);
      const auto looks_up = [&](const Use& use) { return use.at && is_member(use.value); };
      if (step.views.size() > 2 || is_member(step.views[1].stored) || std::ranges::any_of(step.reads, looks_up) ||
          axes.count(axes.batch) * rows * depth != family.size || axes.count(axes.columns) > kWidestReader)
        return false;
      if (!sums_rows_of_lhs(step)) return depth == family.columns;
      return rows == family.columns && family.rows % depth == 0 &&
             step.views[0].position == position_in(axes.domain, joined(joined(axes.batch, axes.depth), axes.rows));
    }
    const Nest& nest = step.nest;
    const auto by_rows = [](const Output& output) {
      return output.kind == Output::Kind::Map || output.kind == Output::Kind::Reduce;
    };
    const std::optional<int> leading = count_leading_dims(nest.domain, family.size / family.columns);
    return step.kind == Step::Kind::Nest && std::ranges::all_of(nest.outputs, by_rows) &&
           (nest.sequential == 0 ||
            (leading && nest.sequential == only(static_cast<int>(nest.domain.size())) - only(*leading))) &&
           std::ranges::all_of(step.reads,
                               [&](const Use& use) { return !is_member(use.value) || reads_in_order(step, use); });
  }

  // The steps that a reader repeats, and itself.
  void add_with_sources(int s, const Family& family, std::set<int>& steps) const {
    if (!steps.insert(s).second) return;
    for (const Use& use : steps_[s].reads)
      if (family.values.contains(use.value.id())) add_with_sources(writer_[use.value.id()], family, steps);
  }

  void stream(const Family& family) {
    // The readers of each sweep, which runs where the first did. A nest's reductions share a pass with a product.
    std::vector<std::vector<int>> passes;
    for (int s : family.readers) {
      if (!makes_pass(steps_[s])) continue;
      if (passes.empty() || !can_join(passes.back(), s, family)) passes.emplace_back();
      passes.back().push_back(s);
    }
    std::vector<Step> sweeps;
    sweeps.reserve(passes.size());
    for (const std::vector<int>& readers : passes) sweeps.push_back(make_sweep(readers, family));

    for (int id : family.values)
      schedule_.homes[id] = family.products.contains(writer_[id]) ? Home::Tile : Home::Inline;
    for (const std::set<int>& members : {family.products, family.readers})
      for (int s : members) is_taken_[s] = is_dropped_[s] = true;
    for (size_t p = 0; p < passes.size(); ++p) install(passes[p][0], std::move(sweeps[p]));
  }

  bool can_join(const std::vector<int>& pass, int reader, const Family& family) const {
    const auto is_contraction = [&](int s) { return steps_[s].kind == Step::Kind::Contraction; };
    if (std::ranges::any_of(pass, is_contraction) || (is_contraction(reader) && sums_rows_of_lhs(steps_[reader])))
      return false;
    std::set<int> repeated;
    add_with_sources(reader, family, repeated);
    return std::ranges::all_of(repeated, [&](int s) {
      return std::ranges::all_of(steps_[s].reads, [&](const Use& use) {
        return family.values.contains(use.value.id()) || writer_[use.value.id()] < pass[0];
      });
    });
  }

  Step make_sweep(const std::vector<int>& readers, const Family& family) const {
    Step sweep{Step::Kind::Sweep, steps_[readers.back()].node};
    std::set<int> repeated;
    for (int s : readers) add_with_sources(s, family, repeated);
    for (int s : repeated) {
      if (family.products.contains(s)) sweep.members.push_back(steps_[s]);
      for (const Use& use : steps_[s].reads)
        if (!family.values.contains(use.value.id())) sweep.reads.push_back({use.value});
    }
    for (int s : readers)
      std::erase_if(sweep.members.emplace_back(steps_[s]).nest.outputs,
                    [&](const Output& output) { return family.values.contains(output.value.id()); });
    return sweep;
  }

  void install(int s, Step sweep) {
    for (Value value : sweep.writes()) writer_[value.id()] = s;
    for (const Use& use : sweep.reads) readers_[use.value.id()].insert(s);
    steps_[s] = std::move(sweep);
    is_taken_[s] = true;
    is_dropped_[s] = false;
  }

  void add_epilogue(int product) {
    if (is_taken_[product] || steps_[product].kind != Step::Kind::Contraction) return;
    const Value value = steps_[product].node->result();
    const std::set<int>& readers = readers_[value.id()];
    if (readers.size() != 1 || *readers.begin() == kEnd) return;
    const int s = *readers.begin();
    const Step& nest = steps_[s];
    const auto is_map = [](const Output& output) { return output.kind == Output::Kind::Map; };
    if (is_taken_[s] || nest.kind != Step::Kind::Nest || nest.nest.cost > kCostliestEpilogue ||
        !std::ranges::all_of(nest.nest.outputs, is_map) || !std::ranges::all_of(nest.reads, [&](const Use& use) {
          return use.value != value || reads_in_order(nest, use);
        }))
      return;
    schedule_.homes[value.id()] = Home::Tile;
    is_taken_[product] = is_dropped_[product] = true;
    install(s, make_sweep({s}, {.values = {value.id()}, .products = {product}}));
  }

  Schedule& schedule_;
  std::vector<Step>& steps_;
  // By value id.
  std::vector<int> writer_;
  std::vector<std::set<int>> readers_;
  std::vector<bool> is_taken_, is_dropped_;  // By step.
};

}  // namespace

MatrixAxes::MatrixAxes(const Step& contraction) : domain(contraction.nest.domain) {
  const VariableSet lhs = contraction.views[0].variables, rhs = contraction.views[1].variables;
  for (int d = 0; d < std::ssize(domain); ++d) {
    Dims* group = (contraction.nest.sequential & only(d)) ? &depth : &batch;
    if (!(lhs & rhs & only(d))) group = (lhs & only(d)) ? &rows : &columns;
    group->push_back(d);
  }
}

Sweep::Sweep(const Step& step, const Schedule& schedule) {
  if (step.kind == Step::Kind::Contraction) products.push_back(&step);
  for (const Step& member : step.members) {
    if (member.kind == Step::Kind::Nest)
      nests.push_back(&member);
    else if (schedule.home(member.node->result()) == Home::Tile)
      products.push_back(&member);
    else
      contraction = &member;
  }
  const MatrixAxes axes(*products[0]);
  rows = axes.count(axes.rows);
  columns = axes.count(axes.columns);
  const int64_t all_rows = axes.count(axes.batch) * rows;
  if (contraction) {
    const MatrixAxes reader(*contraction);
    sums_rows = sums_rows_of_lhs(*contraction);
    rows = std::gcd(rows, reader.count(sums_rows ? reader.depth : reader.rows));
  }
  groups = all_rows / rows;
}

void form_sweeps(Schedule& schedule, const PlanOptions& options) {
  for (Step& step : schedule.steps)
    for (Schedule& region : step.regions) form_sweeps(region, options);
  if (std::ranges::count(schedule.steps, Step::Kind::Contraction, &Step::kind) > 0)
    SweepFinder(schedule).run(!options.strict);
}

}  // namespace treadle
