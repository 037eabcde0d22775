// Ops with a region on scalars, and those made of them.
#include "import/lower/rules.h"

namespace treadle::lower {
namespace {

using Types = std::vector<TensorType>;

Types scalars_of(std::span<const Value> values) {
  Types types;
  for (const Value value : values) types.push_back({value.element(), {}});
  return types;
}

// A reducer may compute in wider types than it is given, and then so does the whole op.
Values promoted(const Site& site, Values values, const Types& parameters) {
  site.require(values.size() == parameters.size(), "needs a region with {} arguments, not {}", values.size(),
               parameters.size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = site.builder().convert(values[i], parameters[i].element);
  return values;
}

Values reduction(const Site& site, Operation operation) {
  const Values operands = promoted(site, site.operands(), site.block_parameters(0));
  return site.builder().add(std::move(operation), operands, {site.region(0, scalars_of(operands))});
}

op::WindowShape window_of(const Site& site) {
  const size_t rank = site.operand(0).rank();
  op::WindowShape window{.size = site.integers("window_dimensions", rank, 1),
                         .stride = site.integers("window_strides", rank, 1),
                         .base_dilation = site.integers("base_dilations", rank, 1),
                         .dilation = site.integers("window_dilations", rank, 1)};
  set_padding(site, site.integers("padding"), window);
  return window;
}

// The operands end with the window's sizes, strides, base dilations, dilations and padding.
Values dynamic_reduce_window(const Site& site) {
  constexpr size_t kWindowOperands = 5;
  site.require(site.operands().size() >= kWindowOperands + 2, "needs an array, an initial value and a window");
  const Values operands(site.operands().begin(), site.operands().end() - kWindowOperands);
  const auto known = [&](size_t i) { return site.known(site.operand(operands.size() + i)); };
  op::WindowShape window{.size = known(0), .stride = known(1), .base_dilation = known(2), .dilation = known(3)};
  set_padding(site, known(4), window);
  return site.builder().add(op::ReduceWindow{std::move(window)}, operands, {site.called_region(scalars_of(operands))});
}

Values select_and_scatter(const Site& site) {
  const Types parameters = site.block_parameters(1);
  site.require(!parameters.empty(), "needs a scatter region with 2 arguments");
  const Values operands = promoted(site, site.operands(), Types(3, parameters[0]));
  const Types pair = scalars_of(std::span(operands).first(2));
  return site.builder().add(op::SelectAndScatter{window_of(site)}, operands,
                            {site.region(0, pair), site.region(1, pair)});
}

Values scatter(const Site& site) {
  const size_t count = site.operands().size() / 2;
  const Value indices = site.operand(count);
  Values operands = site.operands();
  operands.erase(operands.begin() + static_cast<ptrdiff_t>(count));
  operands = promoted(site, operands, site.block_parameters(0));
  const Region region = site.region(0, scalars_of(operands));
  operands.insert(operands.begin() + static_cast<ptrdiff_t>(count), indices);
  const op::IndexingDims indexing{
      site.integers("update_window_dims"),           site.integers("inserted_window_dims"),
      site.integers("input_batching_dims"),          site.integers("scatter_indices_batching_dims"),
      site.integers("scatter_dims_to_operand_dims"), site.integer("index_vector_dim", 0)};
  return site.builder().add(op::Scatter{indexing, site.flag("indices_are_sorted"), site.flag("unique_indices")},
                            operands, {region});
}

Types comparator_parameters(const Values& arrays) {
  Types parameters;
  for (const TensorType& scalar : scalars_of(arrays)) parameters.insert(parameters.end(), 2, scalar);
  return parameters;
}

Values sort(const Site& site) {
  const int64_t dim = site.integer("dimension", -1);
  return site.builder().add(op::Sort{dim < 0 ? dim + site.operand(0).rank() : dim}, site.operands(),
                            {site.region(0, comparator_parameters(site.operands()))});
}

Values first_in_order(const Site& site, const Values& arrays, const Region& comparator, int64_t dim, int64_t count) {
  Values results = site.builder().add(op::Sort{dim}, arrays, {comparator});
  for (Value& result : results) result = site.builder().slice_along(result, dim, 0, count);
  return results;
}

Values top_k(const Site& site, int64_t count) {
  Builder& builder = site.builder();
  const Value array = site.operand(0);
  site.require(array.rank() > 0, "needs an array, not {}", array.type());
  const int64_t dim = array.rank() - 1;
  const Values arrays{array, builder.iota(array.type().with(ElementType::S32), dim)};
  const bool largest = site.integer("largest", 1) != 0;
  const Region comparator =
      make_region(builder.location(), comparator_parameters(arrays), [&](Builder& inner, const Values& pairs) {
        const Array a = total_order_key({inner, pairs[0]});
        const Array b = total_order_key({inner, pairs[1]});
        return Values{(largest ? a > b : a < b)};
      });
  return first_in_order(site, arrays, comparator, dim, count);
}

int64_t known_count(const Site& site) {
  const Dims count = site.known(site.operands().back());
  site.require(count.size() == 1, "needs one count, not {}", count);
  return count[0];
}

// Exact, which any recall target allows. The operands are N arrays, N initial values and perhaps the count.
Values approximate_top_k(const Site& site, bool is_dynamic) {
  site.require(site.operands().size() >= 2, "needs an array and an initial value");
  const Values arrays(site.operands().begin(), site.operands().begin() + std::ssize(site.operands()) / 2);
  const int64_t dim = site.with({}, site.attribute("mhlo.backend_config")).dim("reduction_dim", arrays[0]);
  site.require(site.declared().rank() == arrays[0].rank(), "changes the rank of {}", arrays[0].type());
  const int64_t count = is_dynamic ? known_count(site) : site.declared().dims[dim];
  return first_in_order(site, arrays, site.called_region(comparator_parameters(arrays)), dim, count);
}

// Statistics over every dim but the features'.
class BatchNorm {
 public:
  explicit BatchNorm(const Site& site)
      : site_(site), builder_(site.builder()), x_(site.array(0)), feature_dim_(site.dim("feature_index", x_)) {}

  Values inference() const { return {normalized(site_.array(3), site_.array(4))}; }

  Values training() const {
    const Array mean = average(x_);
    const Array centered = x_ - spread(mean);
    const Array variance = average(centered * centered);
    return {normalized(mean, variance), mean, variance};
  }

  // The operands are x, the scale, the mean, the variance and the gradient of the result.
  Values gradient() const {
    const Array dy = site_.array(4);
    const Array deviation = deviation_of(site_.array(3));
    const Array unit = (x_ - spread(site_.array(2))) / spread(deviation);
    const Array scale_gradient = sum(dy * unit);
    const Array offset_gradient = sum(dy);
    const Array correction = spread(offset_gradient / count()) + unit * spread(scale_gradient / count());
    return {(spread(site_.array(1) / deviation) * (dy - correction)), scale_gradient, offset_gradient};
  }

 private:
  Dims batch_dims() const { return other_dims(x_.rank(), std::array{feature_dim_}); }
  double count() const { return static_cast<double>(product(pick(x_.dims(), batch_dims()))); }
  Array spread(Array y) const { return {builder_, builder_.broadcast(y, x_.dims(), {feature_dim_})}; }
  Array sum(Array y) const { return {builder_, builder_.reduce(y, y.like(0), ScalarOp::Add, batch_dims())}; }
  Array average(Array y) const { return sum(y) / count(); }
  Array deviation_of(Array variance) const { return sqrt(variance + site_.number("epsilon")); }

  Value normalized(Array mean, Array variance) const {
    const Array unit = (x_ - spread(mean)) / spread(deviation_of(variance));
    return (spread(site_.array(1)) * unit + spread(site_.array(2)));
  }

  const Site& site_;
  Builder& builder_;
  Array x_;
  int64_t feature_dim_;
};

}  // namespace

void set_padding(const Site& site, const Dims& pairs, op::WindowShape& window) {
  const size_t rank = window.size.size();
  site.require(pairs.empty() || pairs.size() == 2 * rank, "has padding {}, but needs {} pairs", pairs, rank);
  for (size_t d = 0; d < rank; ++d) {
    window.low.push_back(pairs.empty() ? 0 : pairs[2 * d]);
    window.high.push_back(pairs.empty() ? 0 : pairs[2 * d + 1]);
  }
}

Rules reduction_rules() {
  using S = const Site&;
  return {
      {"reduce", kVariadic, [](S site) { return reduction(site, op::Reduce{site.integers("dimensions")}); }},
      {"reduce_window", kVariadic, [](S site) { return reduction(site, op::ReduceWindow{window_of(site)}); }},
      {"@stablehlo.dynamic_reduce_window", kVariadic, dynamic_reduce_window},
      {"select_and_scatter", 3, select_and_scatter},
      {"scatter", kVariadic, scatter},
      {"sort", kVariadic, sort},
      {"chlo.top_k", 1, [](S site) { return top_k(site, site.integer("k")); }},
      {"topk", 1, [](S site) { return top_k(site, site.integer("k")); }},
      {"@stablehlo.dynamic_top_k", 2, [](S site) { return top_k(site, known_count(site)); }},
      {"@TopK", 1, [](S site) { return top_k(site, site.declared().dims.empty() ? 0 : site.declared().dims.back()); }},
      {"@ApproxTopK", kVariadic, [](S site) { return approximate_top_k(site, false); }},
      {"@stablehlo.dynamic_approx_top_k", kVariadic, [](S site) { return approximate_top_k(site, true); }},
      {"batch_norm_inference", 5, [](S site) { return BatchNorm(site).inference(); }},
      {"batch_norm_training", 3, [](S site) { return BatchNorm(site).training(); }},
      {"batch_norm_grad", 5, [](S site) { return BatchNorm(site).gradient(); }},
  };
}

}  // namespace treadle::lower
