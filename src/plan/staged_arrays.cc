#include "plan/staged_arrays.h"

namespace treadle {
namespace {

constexpr int64_t kFurthestStep = 8;

// The position as it is away from the edges of the sides. Gives each side the edge that it meets there, unless it has
// one.
Index without_edges(const Index& position, std::array<StagedArray::Side, 2>& sides) {
  return substitute(position, [&](const Atom& atom) -> std::optional<Index> {
    for (StagedArray::Side& side : sides) {
      if (atom.variables != only(side.axis) || pieces_of(atom).empty()) continue;
      const bool wraps = atom.kind == Atom::Kind::Remainder;
      if (side.edge == StagedArray::Edge::None) side.edge = wraps ? StagedArray::Edge::Wrap : StagedArray::Edge::Clamp;
      return atom.operands[0] - (wraps && 2 * atom.operands[0].constant() > atom.number ? atom.number : 0);
    }
    return std::nullopt;
  });
}

}  // namespace

std::optional<StagedArray> StagedArray::around(const Touch& centre, const std::array<int, 2>& axes,
                                               const Footprint& footprint) {
  if (centre.is_store || (centre.position.nonlinear_variables() & (only(axes[0]) | only(axes[1])))) return std::nullopt;
  const Point variables = variables_along(footprint.axes);
  StagedArray array{centre.value, centre.position};
  for (int s : {0, 1}) {
    array.sides[s] = {axes[s], footprint.axes[axes[s]].extent, centre.position.stride(axes[s])};
    array.origin = array.origin - variables[axes[s]] * array.sides[s].stride;
  }
  const int dense = std::abs(array.sides[0].stride) == 1 ? 0 : 1;
  const int64_t step = array.sides[dense].stride, leap = array.sides[1 - dense].stride;
  if (std::abs(step) != 1 || std::abs(leap) <= kFurthestStep) return std::nullopt;

  // Each read's steps are guessed from its distance. They count if they lead to just its position.
  std::vector<std::pair<Index, Steps>> guesses;
  for (const Touch& touch : footprint.touches) {
    if (touch.is_store || touch.value != centre.value) continue;
    const Index distance = without_edges(touch.position, array.sides) - centre.position;
    if (!distance.is_constant()) continue;
    Steps steps{};
    steps[1 - dense] = floor_div(distance.constant() + std::abs(leap) / 2, std::abs(leap)) * (leap < 0 ? -1 : 1);
    steps[dense] = (distance.constant() - steps[1 - dense] * leap) * step;
    if (std::max(std::abs(steps[0]), std::abs(steps[1])) <= kFurthestStep) guesses.emplace_back(touch.position, steps);
  }
  for (const auto& [position, steps] : guesses) {
    if (array.position({variables[axes[0]] + steps[0], variables[axes[1]] + steps[1]}) != position) continue;
    array.reads.emplace_back(position, steps);
    for (int s : {0, 1}) {
      Range& halo = array.sides[s].halo;
      halo = {std::min(halo.min, steps[s]), std::max(halo.max, steps[s])};
    }
  }
  return array;
}

Index StagedArray::position(const std::array<Index, 2>& places) const {
  Index sum = origin;
  for (int s : {0, 1}) {
    const Side& side = sides[s];
    const Index place = side.edge == Edge::Wrap    ? places[s] % side.extent
                        : side.edge == Edge::Clamp ? clamp(places[s], {0, side.extent - 1})
                                                   : places[s];
    sum = sum + place * side.stride;
  }
  return sum;
}

std::optional<StagedArray::Steps> StagedArray::find(Value read, const Index& position) const {
  const auto found = std::ranges::find(reads, position, &std::pair<Index, Steps>::first);
  return read == value && found != reads.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace treadle
