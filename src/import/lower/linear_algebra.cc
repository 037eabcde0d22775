#include <algorithm>

#include "import/lower/rules.h"

namespace treadle::lower {
namespace {

op::Dot dot_of(const Site& site) {
  return {site.integers("lhs_batching_dimensions"), site.integers("rhs_batching_dimensions"),
          site.integers("lhs_contracting_dimensions"), site.integers("rhs_contracting_dimensions"),
          site.declared().element};
}

Values dot(const Site& site) {
  return {
      site.builder().add(op::Dot{{}, {}, {site.operand(0).rank() - 1}, {0}, site.declared().element}, site.operands())};
}

// An operand of an einsum, with a letter for each dim.
struct Labelled {
  Value value;
  std::string labels;

  bool has(char label) const { return labels.find(label) != std::string::npos; }
  int64_t dim(char label) const { return static_cast<int64_t>(labels.find(label)); }
};

Labelled summed_except(const Site& site, const Labelled& array, const std::string& kept) {
  site.require(std::ssize(array.labels) == array.value.rank(), "labels {} as '{}'", array.value.type(), array.labels);
  Labelled result{array.value};
  Dims summed;
  for (const char label : array.labels) {
    if (std::ranges::count(array.labels, label) > 1) site.unsupported("with a label twice on one operand");
    if (kept.find(label) == std::string::npos)
      summed.push_back(array.dim(label));
    else
      result.labels += label;
  }
  Builder& builder = site.builder();
  if (!summed.empty())
    result.value = builder.reduce(array.value, builder.scalar(array.value.element(), 0), ScalarOp::Add, summed);
  return result;
}

Labelled contracted(const Site& site, const Labelled& lhs, const Labelled& rhs, const std::string& kept) {
  op::Dot dot{.result = site.declared().element};
  std::string batch;
  std::string free;
  for (const char label : lhs.labels) {
    const bool is_kept = kept.find(label) != std::string::npos;
    if (is_kept) (rhs.has(label) ? batch : free) += label;
    if (!rhs.has(label)) continue;
    (is_kept ? dot.lhs_batch : dot.lhs_contracting).push_back(lhs.dim(label));
    (is_kept ? dot.rhs_batch : dot.rhs_contracting).push_back(rhs.dim(label));
  }
  std::ranges::copy_if(rhs.labels, std::back_inserter(free), [&](char label) { return !lhs.has(label); });
  return {site.builder().add(std::move(dot), {lhs.value, rhs.value}), batch + free};
}

// "ab,bc->ac", or "ab->b".
Values einsum(const Site& site) {
  const std::string config(site.text("einsum_config"));
  const size_t arrow = config.find("->");
  const size_t comma = std::min(config.find(','), arrow);
  site.require(arrow != std::string::npos && (comma < arrow) == (site.operands().size() == 2), "has the config '{}'",
               config);
  const std::string kept = config.substr(arrow + 2);
  const std::string left = config.substr(0, comma);
  const std::string right = comma < arrow ? config.substr(comma + 1, arrow - comma - 1) : "";
  Labelled result = summed_except(site, {site.operand(0), left}, kept + right);
  if (comma < arrow)
    result = contracted(site, result, summed_except(site, {site.operand(1), right}, kept + left), kept);
  Dims permutation;
  for (const char label : kept) permutation.push_back(result.dim(label));
  return {site.builder().transpose(result.value, permutation)};
}

// The left operand once per group, along a new last dim, and zero outside that group's part of the ragged dim.
Value split_into_groups(const Site& site, const Dims& leading_dims, int64_t ragged_dim) {
  Builder& builder = site.builder();
  const Value lhs = site.operand(0);
  const Value sizes = builder.convert(site.operand(2), ElementType::S64);
  site.require(sizes.rank() > 0, "needs an array of group sizes");
  const Dims dims = joined(lhs.dims(), std::array{sizes.dims().back()});
  const Dims mapping = joined(sizes.rank() == 1 ? Dims() : leading_dims, std::array{int64_t{lhs.rank()}});
  const Value ends = builder.add(op::Cumulative{sizes.rank() - 1, false}, {sizes, builder.integer(sizes.element(), 0)},
                                 {binary_region(ScalarOp::Add, sizes.element())})[0];
  const Array end(builder, builder.broadcast(ends, dims, mapping));
  const Array start = end - Array(builder, builder.broadcast(sizes, dims, mapping));
  const Array position(builder, builder.iota({sizes.element(), dims}, ragged_dim));
  const Array copies(builder, builder.broadcast(lhs, dims, sequence(lhs.rank())));
  return select((start <= position) & (position < end), copies, 0);
}

Values ragged_dot(const Site& site) {
  Builder& builder = site.builder();
  op::Dot dot = dot_of(site);
  const Value rhs = site.operand(1);
  const int64_t group_dim = site.operand(0).rank();
  const int64_t ragged_dim = site.dim("lhs_ragged_dimensions", site.operand(0));
  if (std::ranges::count(dot.lhs_batch, ragged_dim) > 0) return {builder.add(std::move(dot), {site.operand(0), rhs})};

  const Dims free_dims = other_dims(group_dim, dot.lhs_batch, dot.lhs_contracting);
  const bool is_free = std::ranges::count(free_dims, ragged_dim) > 0;
  const Dims& peers = is_free ? free_dims : dot.lhs_contracting;
  const Dims leading_dims = joined(dot.lhs_batch, Dims(peers.begin(), std::ranges::find(peers, ragged_dim)));
  const Value lhs = split_into_groups(site, leading_dims, ragged_dim);
  if (is_free) {
    dot.lhs_contracting.push_back(group_dim);
    dot.rhs_contracting.push_back(site.dim("rhs_group_dimensions", rhs));
    return {builder.add(std::move(dot), {lhs, rhs})};
  }
  const std::array groups{std::ssize(dot.lhs_batch) + std::ssize(free_dims)};
  const Value result = builder.add(std::move(dot), {lhs, rhs});
  return {builder.transpose(result, joined(groups, other_dims(result.rank(), groups)))};
}

Values convolution(const Site& site, const Dims& padding) {
  const auto order = [&](std::string_view first, std::string_view second, std::string_view spatial) {
    return joined(std::array{site.integer(first), site.integer(second)}, site.integers(spatial));
  };
  Value kernel = site.operand(1);
  const Dims spatial = site.integers("kernel_spatial_dimensions");
  const Dims reversal = site.integers("window_reversal", spatial.size(), 0);
  Dims reversed;
  for (size_t d = 0; d < spatial.size(); ++d) {
    site.require_dim(spatial[d], kernel);
    if (reversal[d] != 0) reversed.push_back(spatial[d]);
  }
  if (!reversed.empty()) kernel = site.builder().add(op::Reverse{reversed}, {kernel});

  op::Convolution convolution{
      .input_order = order("input_batch_dimension", "input_feature_dimension", "input_spatial_dimensions"),
      .kernel_order =
          order("kernel_output_feature_dimension", "kernel_input_feature_dimension", "kernel_spatial_dimensions"),
      .result_order = order("output_batch_dimension", "output_feature_dimension", "output_spatial_dimensions"),
      .window = {.size = pick(kernel.dims(), spatial),
                 .stride = site.integers("window_strides", spatial.size(), 1),
                 .base_dilation = site.integers("lhs_dilation", spatial.size(), 1),
                 .dilation = site.integers("rhs_dilation", spatial.size(), 1)},
      .feature_groups = site.integer("feature_group_count", 1),
      .batch_groups = site.integer("batch_group_count", 1),
      .result = site.declared().element};
  set_padding(site, padding, convolution.window);
  return {site.builder().add(std::move(convolution), {site.operand(0), kernel})};
}

Values fft(const Site& site) {
  const size_t kind = site.choice("fft_type", {"FFT", "IFFT", "RFFT", "IRFFT"});
  return {site.builder().add(op::Fft{site.integers("fft_length"), kind % 2 == 1, kind >= 2}, site.operands())};
}

Values triangular_solve(const Site& site) {
  const size_t transposition =
      site.attribute("transpose_a") ? site.choice("transpose_a", {"NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"}) : 0;
  const op::TriangularSolve solve{site.flag("left_side"), site.flag("lower"), site.flag("unit_diagonal"),
                                  transposition > 0, transposition == 2};
  return {site.builder().add(solve, site.operands())};
}

}  // namespace

Rules linear_algebra_rules() {
  using S = const Site&;
  return {
      {"dot_general", 2, [](S site) { return site.builder().add(dot_of(site), site.operands(), {}); }},
      {"dot", 2, dot},
      {"einsum", 2, einsum},
      {"unary_einsum", 1, einsum},
      {"chlo.ragged_dot", 3, ragged_dot},
      {"convolution", 2, [](S site) { return convolution(site, site.integers("padding")); }},
      {"dynamic_conv", 3, [](S site) { return convolution(site, site.known(site.operand(2))); }},
      {"fft", 1, fft},
      {"cholesky", 1, [](S site) { return site.builder().add(op::Cholesky{site.flag("lower")}, site.operands(), {}); }},
      {"triangular_solve", 2, triangular_solve},
  };
}

}  // namespace treadle::lower
