#include "graph/analysis.h"
#include "rewrite/tuning.h"

namespace treadle {
namespace {

// A reduction with fewer results than this has too few to share among threads, if its input is long.
constexpr int64_t kFewResults = 16, kFewColumns = 128, kLongInput = 1 << 16;
constexpr int64_t kLeastShares = 16, kShareLength = 4096;
// A GPU gives a result at most one block, and wants this many; or where neighbouring threads take columns, more.
constexpr int64_t kGpuResults = 1024, kGpuColumns = 1 << 15, kGpuShareLength = 2048;
constexpr int64_t kBandRows = 32, kLeastBandedBytes = 1 << 20;

// The inputs with dim `d` cut into shares of `most` or somewhat fewer, and what is left over if no length divides it.
std::pair<Values, Values> cut_into_shares(Builder& builder, std::span<const Value> inputs, int64_t d, int64_t most) {
  const int64_t extent = inputs[0].dims()[d];
  int64_t length = most;
  while (length > most / 4 && extent % length != 0) --length;
  if (extent % length != 0) length = most;

  Values shares, rest;
  for (Value input : inputs) {
    shares.push_back(builder.split_dim(builder.slice_along(input, d, 0, extent - extent % length), d, extent / length));
    if (extent % length != 0) rest.push_back(builder.slice_along(input, d, extent - extent % length, extent));
  }
  return {shares, rest};
}

// How long the shares of a reduction along dim `d` should be, if it is better done in shares.
std::optional<int64_t> share_length(const Node& node, int64_t d, bool keeps_last, bool for_gpu) {
  const TensorType& input = node.operands[0].type();
  const int64_t extent = input.dims[d], row = row_major_strides(input.dims)[d], results = node.types[0].size();
  if (input.size() < kLongInput) return std::nullopt;
  if (for_gpu) {
    const int64_t shares =
        std::min(ceil_div(keeps_last ? kGpuColumns : kGpuResults, results), input.size() / results / kGpuShareLength);
    return shares > 1 ? std::optional(ceil_div(extent, std::min(shares, extent))) : std::nullopt;
  }
  if (results < (keeps_last ? kFewColumns : kFewResults))
    return std::clamp<int64_t>(kShareLength / row, 1, extent / kLeastShares);
  // Sums down long columns go a band at a time, in few enough rows for the prefetcher to follow.
  const bool is_down_columns = results == row && extent >= 4 * kBandRows && input.bytes() > kLeastBandedBytes;
  return is_down_columns ? std::optional(kBandRows) : std::nullopt;
}

}  // namespace

std::optional<Values> reduce_in_shares(Builder& builder, const Node& node, const Values& operands, const Region& region,
                                       bool for_gpu) {
  Dims dims = node.as<op::Reduce>()->dims;
  std::ranges::sort(dims);
  const Value input = operands[0];
  const auto cut = std::ranges::find_if(dims, [&](int64_t d) { return input.dims()[d] >= kLeastShares; });
  const auto length =
      cut == dims.end() ? std::nullopt : share_length(node, *cut, dims.back() != input.rank() - 1, for_gpu);
  if (!length) return std::nullopt;

  const size_t count = node.types.size();
  Values initial(operands.end() - static_cast<int64_t>(count), operands.end()), neutral = initial;
  if (const auto element = neutral_element(*region)) neutral[0] = builder.constant(*element);
  const auto reduce = [&](Values arrays, const Values& from, const Dims& along) {
    arrays.insert(arrays.end(), from.begin(), from.end());
    return builder.add(op::Reduce{along}, arrays, {region});
  };
  const auto [shares, rest] = cut_into_shares(builder, std::span(operands).first(count), *cut, *length);
  Dims within = dims;
  for (int64_t& d : within) d += d >= *cut ? 1 : 0;
  Values totals = reduce(reduce(shares, neutral, within), initial, {*cut - (cut - dims.begin())});
  if (rest.empty()) return totals;
  std::ranges::copy(reduce(rest, neutral, dims), std::back_inserter(totals));
  return builder.map(*region, totals);
}

}  // namespace treadle
