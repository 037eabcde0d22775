#include "graph/analysis.h"
#include "rewrite/tuning.h"

namespace treadle {
namespace {

constexpr int64_t kShareLength = 512, kEnoughScans = 1 << 14;

}  // namespace

std::optional<Values> scan_in_shares(Builder& builder, const op::Cumulative& scan, const Values& operands,
                                     const Region& region) {
  const size_t count = operands.size() / 2;
  const Dims dims = operands[0].dims();
  const int64_t d = scan.dim, length = dims[d], shares = ceil_div(length, kShareLength), rank = std::ssize(dims);
  if (shares < 4 || product(dims) / length >= kEnoughScans || !is_elementwise(*region)) return std::nullopt;
  const Values initial(operands.begin() + static_cast<int64_t>(count), operands.end());
  Values neutral = initial;
  if (const auto element = neutral_element(*region)) neutral[0] = builder.constant(*element);

  // Pads `value` where the scan starts and where it ends.
  const auto padded = [&](Value value, Value fill, int64_t at_start, int64_t at_end) {
    Dims low(rank), high(rank);
    low[d] = scan.reverse ? at_end : at_start;
    high[d] = scan.reverse ? at_start : at_end;
    return builder.pad(value, fill, low, high);
  };
  Dims split = dims, whole = dims, ends = dims;
  split[d] = ends[d] = shares;
  split.insert(split.begin() + d + 1, kShareLength);
  whole[d] = shares * kShareLength;

  Values within, totals;
  for (size_t i = 0; i < count; ++i)
    within.push_back(builder.reshape(padded(operands[i], neutral[i], 0, whole[d] - length), split));
  within.insert(within.end(), neutral.begin(), neutral.end());
  within = builder.add(op::Cumulative{d + 1, scan.reverse}, within, {region});

  const int64_t last = scan.reverse ? 0 : kShareLength - 1;
  for (size_t i = 0; i < count; ++i)
    totals.push_back(
        padded(builder.reshape(builder.slice_along(within[i], d + 1, last, last + 1), ends), neutral[i], 1, -1));
  totals.insert(totals.end(), initial.begin(), initial.end());
  const std::optional<Values> again = scan_in_shares(builder, scan, totals, region);
  Values arguments = again ? *again : builder.add(scan, totals, {region});

  for (Value& before : arguments) before = builder.broadcast(before, split, other_dims(rank + 1, Dims{d + 1}));
  arguments.insert(arguments.end(), within.begin(), within.end());
  Values results = builder.map(*region, arguments);
  const int64_t first = scan.reverse ? whole[d] - length : 0;
  for (Value& result : results) result = builder.slice_along(builder.reshape(result, whole), d, first, first + length);
  return results;
}

}  // namespace treadle
