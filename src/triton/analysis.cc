#include "triton/analysis.h"

#include <algorithm>

namespace treadle::triton {
namespace {

// A formula up to this cost is cheaper to compute at each read than to store.
constexpr int kCheap = 6;
// Bounds the recursion that computes a formula.
constexpr int kDeepestFormula = 200;
constexpr int kLoadCost = 2, kLibraryCost = 20;
constexpr double kGuessedTrips = 16;

class Analyser {
 public:
  Analyser(const Program& program, int64_t parameters, bool checks_bounds, bool is_for_gpu)
      : program_(program), checks_bounds_(checks_bounds), is_for_gpu_(is_for_gpu), facts_(program.types.size()) {
    result_.origins.resize(facts_.size());
    result_.writes.resize(parameters);
    result_.is_stored.resize(facts_.size());
    result_.is_used.resize(facts_.size());
  }

  Analysis run() {
    while (spread_origins(program_.body)) {
    }
    for (const Op& op : program_.ops)
      if (op.kind == Kind::Store || op.kind == Kind::Atomic)
        for (const int64_t parameter : result_.origins[op.operands[0]]) result_.writes[parameter] = true;
    find_uses(program_.body, 0);
    choose_homes(program_.body, 0, 1);
    return std::move(result_);
  }

 private:
  struct Facts {
    int reads = 0;         // More than one if an element may be read several times.
    int reader_depth = 0;  // The loops around the deepest reader.
    bool is_needed_whole = false;
    int cost = 0, depth = 0;  // Of its formula, down to what is stored.
  };

  bool add_origins(Id value, const Dims& more) {
    Dims& origins = result_.origins[value];
    if (program_.types[value].element == ElementType::Bool || std::ranges::includes(origins, more)) return false;
    Dims all;
    std::ranges::set_union(origins, more, std::back_inserter(all));
    origins = std::move(all);
    return true;
  }

  bool pass_origins(const Ids& from, const Ids& to) {
    bool changed = false;
    for (size_t i = 0; i < to.size(); ++i) changed |= add_origins(to[i], result_.origins[from[i]]);
    return changed;
  }

  // Returns whether anything changed.
  bool spread_origins(const Block& block) {
    bool changed = false;
    for (const Op* op : block.ops) {
      if (op->kind == Kind::Parameter) changed |= add_origins(op->results[0], {op->number});
      if (op->kind == Kind::FromInteger) changed |= add_origins(op->results[0], sequence(std::ssize(result_.writes)));
      if (op->is_pointwise() && op->kind != Kind::Load)
        for (const Id operand : op->operands) changed |= pass_origins({operand}, op->results);
      if (op->kind != Kind::If && op->kind != Kind::Loop) continue;
      for (const Block& inner : op->blocks) {
        changed |= pass_origins(op->operands, inner.arguments);
        changed |= spread_origins(inner);
        changed |= pass_origins(inner.results, inner.arguments);
        changed |= pass_origins(op->kind == Kind::Loop ? inner.arguments : inner.results, op->results);
      }
    }
    return changed;
  }

  void read(Id value, int loops, int times = 1) {
    result_.is_used[value] = true;
    facts_[value].reads += times;
    facts_[value].reader_depth = std::max(facts_[value].reader_depth, loops);
  }

  void find_uses(const Block& block, int loops) {
    for (const Id result : block.results) read(result, loops);
    for (const Op* op : std::views::reverse(block.ops)) {
      if (op->is_pointwise() && !result_.is_used[op->results[0]]) continue;
      for (const Block& inner : op->blocks) find_uses(inner, loops + (op->kind == Kind::Loop ? 1 : 0));
      for (const Id operand : op->operands) {
        const bool is_spread = op->kind == Kind::View && size(op->results[0]) > size(operand);
        read(operand, loops, is_spread || op->kind == Kind::Gather ? 2 : 1);
      }
      // A GPU's shared memory is small, so it holds the factors as narrow as they come.
      if (op->kind == Kind::Dot)
        for (const Id factor : std::span(op->operands).first(2))
          facts_[is_for_gpu_ ? before_widening(program_, factor) : factor].is_needed_whole = true;
    }
  }

  int64_t size(Id value) const { return program_.types[value].size(); }

  // Arithmetic on positions is free: for a vector of neighbours it is done once, on scalars.
  int own_cost(const Op& op) const {
    if (op.kind == Kind::Load || op.kind == Kind::Gather || op.kind == Kind::Reshape) return kLoadCost;
    if (op.kind == Kind::Library) return kLibraryCost;
    if (op.kind != Kind::Apply) return 0;
    const bool is_linear = op.function == ScalarOp::Add || op.function == ScalarOp::Subtract ||
                           op.function == ScalarOp::Multiply || op.function == ScalarOp::Convert;
    return is_linear && is(program_.types[op.results[0]].element, kInteger) ? 0 : info(op.function).cost;
  }

  // A load can wait until its elements are read only if nothing can change them.
  bool may_change(const Op& op) const {
    return op.kind == Kind::Load && std::ranges::any_of(result_.origins[op.operands[0]],
                                                        [&](int64_t parameter) { return result_.writes[parameter]; });
  }

  void choose_home(const Op& op, int loops) {
    const Id value = op.results[0];
    Facts formula{.cost = own_cost(op)};
    for (const Id operand : op.operands) {
      formula.cost = std::min(formula.cost + facts_[operand].cost, kCheap + 1);
      formula.depth = std::max(formula.depth, facts_[operand].depth + 1);
    }
    Facts& facts = facts_[value];
    const bool is_scalar = program_.types[value].rank() == 0, repeats = facts.reads > 1 || facts.reader_depth > loops;
    result_.is_stored[value] =
        may_change(op) || (!is_scalar && (facts.is_needed_whole || formula.depth > kDeepestFormula ||
                                          (repeats && formula.cost > kCheap)));
    if (is_scalar || result_.is_stored[value]) return;
    facts.cost = formula.cost;
    facts.depth = formula.depth;
  }

  void choose_homes(const Block& block, int loops, double trips) {
    for (const Op* op : block.ops) {
      if (op->is_pointwise() && !result_.is_used[op->results[0]]) continue;
      if (op->kind == Kind::Assert || (checks_bounds_ && op->accesses_memory())) result_.fallible.push_back(op);
      if (op->is_pointwise()) {
        choose_home(*op, loops);
        result_.work += trips * static_cast<double>(own_cost(*op) * size(op->results[0]));
        continue;
      }
      for (const Id result : op->results) result_.is_stored[result] = true;
      const int64_t repeats = op->kind == Kind::Dot ? program_.types[op->operands[1]].dims.back() : 1;
      result_.work += trips * static_cast<double>(size(op->operands[0]) * repeats);
      if (op->kind == Kind::If)
        for (const Block& side : op->blocks) choose_homes(side, loops, trips);
      if (op->kind == Kind::Loop) choose_homes(op->blocks[0], loops + 1, trips * kGuessedTrips);
    }
  }

  const Program& program_;
  bool checks_bounds_, is_for_gpu_;
  std::vector<Facts> facts_;
  Analysis result_;
};

}  // namespace

Analysis analyse(const Program& program, int64_t parameters, bool checks_bounds, bool is_for_gpu) {
  return Analyser(program, parameters, checks_bounds, is_for_gpu).run();
}

Id before_widening(const Program& program, Id operand) {
  const Op* op = program.definitions[operand];
  const bool widens = op && op->kind == Kind::Apply && op->function == ScalarOp::Convert &&
                      bit_width(program.types[op->operands[0]].element) < bit_width(program.types[operand].element);
  return widens ? op->operands[0] : operand;
}

}  // namespace treadle::triton
