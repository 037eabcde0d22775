#include "plan/footprint.h"

#include <set>

#include "plan/costs.h"

namespace treadle {
namespace {

constexpr int kMostSplits = 6;

// Adds the values of the variable at which `index >= threshold` starts or stops being certain.
void add_cuts(const Index& index, int64_t threshold, const Index& variable, int id, std::set<int64_t>& cuts) {
  const int64_t stride = index.stride(id);
  if (stride == 0 || (index.nonlinear_variables() & only(id))) return;
  const Range rest = (index - variable * stride).range();
  for (int64_t offset : {rest.min, rest.max})
    cuts.insert(stride > 0 ? ceil_div(threshold - offset, stride) : floor_div(offset - threshold, -stride) + 1);
}

}  // namespace

Footprint::Footprint(const Step& step, const Schedule& schedule)
    : domain_at(every_point(step.nest.domain)), guards(step.nest.guards), counted(step.nest.counted) {
  const Nest& nest = step.nest;
  for (int d = 0; d < std::ssize(nest.domain); ++d) {
    const bool is_sequential = nest.sequential & only(d);
    axes.push_back({nest.domain[d], is_sequential, is_sequential && nest.has(Output::Kind::Cumulative)});
  }
  for (const auto& [value, at] : step.reads)
    if (at && variables_of(*at) != 0)
      touches.push_back({schedule.position(value, *at), byte_width(value.element()), false, value});
  for (const Output& output : nest.outputs) {
    const Point target = effect_of(output, every_point(output.visited().dims())).target.at;
    for (Value value : output.written())
      touches.push_back({schedule.position(value, target), byte_width(value.element()), true, value});
  }
  if (step.window.leading_dims == 0) return;
  merge(0, step.window.leading_dims);
  axes[0].is_pinned = true;
}

Point variables_along(std::span<const Axis> axes) {
  Point point;
  for (const Axis& axis : axes) point.push_back(Index::variable(static_cast<int>(point.size()), {0, axis.extent - 1}));
  return point;
}

double Footprint::bytes_of(const Touch& touch) const {
  auto bytes = static_cast<double>(touch.width);
  for (int a = 0; a < std::ssize(axes); ++a)
    if (touch.position.variables() & only(a)) bytes *= static_cast<double>(axes[a].extent);
  return bytes;
}

void Footprint::substitute(const Point& values) {
  domain_at = treadle::substitute(domain_at, values);
  counted = treadle::substitute(counted, values);
  for (Touch& touch : touches) touch.position = treadle::substitute(touch.position, values);
  for (Bound& guard : guards) guard.index = treadle::substitute(guard.index, values);
  std::erase_if(guards, [](const Bound& guard) { return guard.always_holds() || guard.never_holds(); });
}

void Footprint::merge(int first, int count) {
  if (count == 1) return;
  Dims extents;
  for (int a = first; a < first + count; ++a) extents.push_back(axes[a].extent);
  axes.erase(axes.begin() + first + 1, axes.begin() + first + count);
  axes[first].extent = product(extents);
  Point values = variables_along(axes);
  const Point digits = unflatten(values[first], extents);
  values.insert(values.erase(values.begin() + first), digits.begin(), digits.end());
  substitute(values);
}

void Footprint::split(int axis, int64_t inner_extent) {
  axes.insert(axes.begin() + axis + 1, {inner_extent, axes[axis].is_sequential});
  axes[axis].extent /= inner_extent;
  Point values = variables_along(axes);
  values[axis] = values[axis] * inner_extent + values[axis + 1];
  values.erase(values.begin() + axis + 1);
  substitute(values);
}

bool Footprint::split_at_a_division() {
  std::optional<std::pair<int, int64_t>> found;
  const auto consider = [&](const Atom& atom) {
    if (found || (atom.kind != Atom::Kind::Quotient && atom.kind != Atom::Kind::Remainder)) return;
    const Index& dividend = atom.operands[0];
    for (int a = 0; a < std::ssize(axes) && !found; ++a) {
      const int64_t stride = std::abs(dividend.stride(a));
      if (stride == 0 || atom.number % stride != 0 || axes[a].is_pinned) continue;
      const int64_t inner = atom.number / stride;
      const bool is_aligned = dividend.range().min == 0 || inner <= costs::kUnrolledExtent;
      if (is_aligned && inner > 1 && inner < axes[a].extent && axes[a].extent % inner == 0) found.emplace(a, inner);
    }
  };
  for (const Touch& touch : touches) for_each_atom(touch.position, consider);
  if (found) split(found->first, found->second);
  return found.has_value();
}

bool Footprint::can_merge(int outer) const {
  const int inner = outer + 1;
  if (axes[outer].is_pinned || axes[inner].is_pinned || axes[outer].is_sequential != axes[inner].is_sequential)
    return false;
  const VariableSet both = only(outer) | only(inner);
  const auto walks_alike = [&](const Index& index) {
    return (index.nonlinear_variables() & both) == 0 && index.stride(outer) == index.stride(inner) * axes[inner].extent;
  };
  return std::ranges::all_of(touches, walks_alike, &Touch::position) && std::ranges::all_of(counted, walks_alike) &&
         std::ranges::none_of(guards, [&](const Bound& guard) { return (guard.index.variables() & both) != 0; });
}

void Footprint::simplify() {
  for (int splits = 0; splits < kMostSplits && split_at_a_division(); ++splits) {
  }
  for (int outer = static_cast<int>(axes.size()) - 2; outer >= 0; --outer)
    if (can_merge(outer)) merge(outer, 2);
}

Range Footprint::longest_uniform_stretch(int axis, bool counts_edges) const {
  Footprint narrowed = *this;
  Point values = variables_along(axes);
  // Narrowing can uncover more cuts, such as those of a padding behind a roll.
  while (!values[axis].is_constant()) {
    const Range range = values[axis].range();
    std::set<int64_t> cuts{range.min, range.max + 1};
    const auto cut_at = [&](const Bound& bound) {
      for (int64_t threshold : {bound.range.min, bound.range.max + 1})
        add_cuts(bound.index, threshold, values[axis], axis, cuts);
    };
    const auto cut_edges = [&](const Atom& atom) {
      for (const Piece& piece : pieces_of(atom)) cut_at(piece.when);
    };
    for (const Bound& guard : narrowed.guards) cut_at(guard);
    if (counts_edges) {
      for (const Touch& touch : narrowed.touches) for_each_atom(touch.position, cut_edges);
      for (const Bound& guard : narrowed.guards) for_each_atom(guard.index, cut_edges);
    }
    Range longest{0, -1};
    for (auto cut = cuts.find(range.min); *cut <= range.max; ++cut)
      if (*std::next(cut) - *cut > longest.count()) longest = {*cut, *std::next(cut) - 1};
    if (longest == range) break;
    values[axis] = Index::variable(axis, longest);
    narrowed.substitute(values);
  }
  return values[axis].range();
}

}  // namespace treadle
