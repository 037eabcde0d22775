#include "plan/inlining.h"

#include <utility>

#include "plan/costs.h"

namespace treadle {
namespace {

// Recomputation may add this much code. Keeping a large array out of memory is worth more.
constexpr double kMostRepeatedCode = 48, kMostRepeatedCodeIfLarge = 400;
constexpr double kCostOfMask = 8;
constexpr int64_t kLargeMask = 1 << 16, kLongestCachedRow = 64 << 10;
// What a gathered or scalar evaluation costs, relative to one lane of a vector.
constexpr double kScalarPenalty = 4;

// Whether the nest's innermost loop cannot take the point as one run of elements.
bool is_scattered(const Nest& nest, const Point& at) {
  if (nest.domain.empty()) return false;
  const VariableSet last = only(static_cast<int>(nest.domain.size()) - 1);
  bool is_looked_up = false;
  for (const Index& index : at)
    for_each_atom(
        index, [&](const Atom& atom) { is_looked_up |= atom.kind == Atom::Kind::Lookup && (atom.variables & last); });
  return is_looked_up || (nest.has(Output::Kind::Scatter) && (nest.sequential & last & variables_of(at)));
}

}  // namespace

int64_t code_copies(const Step& step, const Point& at) {
  int64_t count = 1;
  for (int d = 0; d < std::ssize(step.nest.domain); ++d) {
    const bool is_unrolled = step.kind == Step::Kind::Scalars || step.nest.domain[d] <= costs::kUnrolledExtent;
    if (is_unrolled && (variables_of(at) & only(d))) count *= step.nest.domain[d];
  }
  return count;
}

// How many elements a read computes. It is hoisted out of the inner loops that it does not depend on.
double Inlining::evaluations(const Read& read) const {
  const Step& step = steps_[read.step];
  if (step.kind == Step::Kind::Scalars) return static_cast<double>(code_copies(step, *read.at));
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
  // A gather takes its elements one by one wherever it is.
  return is_scattered(nest, *read.at) && !value_->is<op::Gather>() ? count * kScalarPenalty : count;
}

bool Inlining::has_room() const {
  return std::ranges::all_of(
      reads_, [&](const Read& read) { return steps_[read.step].nest.cost < costs::largest_kernel(machine_); });
}

// Whether a reduction along short rows reads it first, and the others read the same rows. Tiles then keep it in cache.
bool Inlining::is_read_by_rows() const {
  const Nest& first = steps_[reads_.back().step].nest;
  if (!first.has(Output::Kind::Reduce) || first.domain.size() < 2 ||
      first.sequential != only(static_cast<int>(first.domain.size()) - 1) ||
      first.domain.back() * byte_width(value_.element()) > kLongestCachedRow)
    return false;
  return std::ranges::all_of(reads_, [&, whole = every_point(value_.dims())](const Read& read) {
    return read.at == whole && steps_[read.step].nest.domain == first.domain;
  });
}

bool Inlining::is_free() const {
  double computed = 0;
  for (const Read& read : reads_) computed += evaluations(read);
  const bool is_scalar = steps_[reads_[0].step].kind == Step::Kind::Scalars;
  const bool is_read_once = reads_.size() == 1 || (is_scalar && reads_.front().step == reads_.back().step);
  const auto size = static_cast<double>(value_.type().size());
  return is_read_once && has_room() && computed <= size && (!is_scalar || costs::suits_scalars(*value_.node, computed));
}

std::optional<Reason> Inlining::objection(const Cones& cones, bool can_join) const {
  const Cone cone = cones.exclusive(value_, machine_);
  if (cone.cost > 2 && !has_room()) return Reason::KernelIsFull;

  const int64_t lanes = machine_.vector_bytes / costs::working_width(value_.element());
  const auto vectors = static_cast<double>(ceil_div(value_.type().size(), lanes));
  double computed = 0, reading_steps = 0, code = 0, before_step = 0;
  for (size_t i = 0; i < reads_.size(); ++i) {
    const Step& step = steps_[reads_[i].step];
    computed += std::ceil(evaluations(reads_[i]) / static_cast<double>(step.kind == Step::Kind::Scalars ? 2 : lanes));
    code += static_cast<double>(code_copies(step, *reads_[i].at));
    // A step that reads only an edge makes only part of a pass.
    if (i + 1 == reads_.size() || reads_[i].step != reads_[i + 1].step)
      reading_steps += std::min((computed - std::exchange(before_step, computed)) / vectors, 1.0);
  }
  reading_steps = std::max(reading_steps, 1.0);
  const bool is_large = machine_.gpu || value_.type().bytes() > costs::kCachedBytes;
  if ((cone.cost - 1) * (code - 1) > (is_large ? kMostRepeatedCodeIfLarge : kMostRepeatedCode))
    return Reason::TooMuchCode;

  // A mask that takes a few instructions to make from positions is never worth an array of its own.
  if (cone.traffic == 0 && cone.cost <= kCostOfMask && value_.type().size() >= kLargeMask) return std::nullopt;
  const double inlined = cone.cost * computed + cone.traffic * vectors * (reading_steps - 1);
  const double passes = can_join ? reading_steps : reading_steps + 1;
  const bool is_tiled = !machine_.gpu && cone.cost >= info(ScalarOp::Exp).cost && is_read_by_rows();
  const double launch = machine_.gpu ? costs::kGpuLaunch : costs::kLaunch;
  const double stored =
      (cone.cost + (is_tiled ? costs::kCachedTraffic : costs::traffic(value_, machine_)) * passes) * vectors +
      computed + (can_join ? 0 : launch);
  return inlined <= stored ? std::nullopt : std::optional(Reason::CostlyToRecompute);
}

}  // namespace treadle
