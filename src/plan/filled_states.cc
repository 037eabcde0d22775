#include "plan/filled_states.h"

#include "graph/analysis.h"

namespace treadle {
namespace {

// value = slope * trip + offset, in a loop's body.
struct Progression {
  int64_t slope, offset;
};

std::optional<Progression> progression_of(Value value, Value counted, const Counter& counter, int depth = 0) {
  if (value == counted) return Progression{counter.step, counter.first};
  if (const auto constant = integer_splat(value); constant && std::abs(*constant / 2) < INT32_MAX)
    return Progression{0, *constant};
  if (depth > 3 || !(value->is(ScalarOp::Add) || value->is(ScalarOp::Subtract))) return std::nullopt;
  const auto a = progression_of(value->operands[0], counted, counter, depth + 1),
             b = progression_of(value->operands[1], counted, counter, depth + 1);
  const int64_t sign = value->is(ScalarOp::Add) ? 1 : -1;
  return a && b ? std::optional(Progression{a->slope + sign * b->slope, a->offset + sign * b->offset}) : std::nullopt;
}

// Whether the trips between them replace every row, one each.
bool replaces_every_row(const Node& update, Value counted, const Counter& counter) {
  const Dims &dims = update.types[0].dims, &part = update.operands[1].dims();
  const size_t d = std::ranges::mismatch(dims, part).in1 - dims.begin();
  if (d == dims.size() || part[d] != 1 || dims[d] != counter.trips || product(part) * dims[d] != product(dims))
    return false;
  const auto row = progression_of(update.operands[2 + d], counted, counter);
  return row && ((row->slope == 1 && row->offset == 0) || (row->slope == -1 && row->offset == dims[d] - 1));
}

}  // namespace

std::vector<bool> find_filled_states(const Node& loop) {
  std::vector<bool> is_filled(loop.operands.size());
  const auto counter = find_counter(loop);
  if (!counter) return is_filled;
  const Graph &condition = *loop.regions[0], &body = *loop.regions[1];
  const std::vector<int> tested = count_uses(condition), uses = count_uses(body);
  for (size_t k = 0; k < loop.types.size(); ++k) {
    const Value before = body.parameters()[k], after = body.results()[k];
    is_filled[k] = after->is<op::DynamicUpdateSlice>() && after->operands[0] == before && uses[before.id()] == 1 &&
                   uses[after.id()] == 1 && tested[condition.parameters()[k].id()] == 0 &&
                   replaces_every_row(*after.node, body.parameters()[counter->position], *counter);
  }
  return is_filled;
}

}  // namespace treadle
