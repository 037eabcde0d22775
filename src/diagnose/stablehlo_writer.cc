#include "diagnose/stablehlo_writer.h"

#include "diagnose/mlir_syntax.h"
#include "graph/formula.h"
#include "graph/rebuild.h"

namespace treadle {
namespace {

namespace syntax = mlir_syntax;
using formula::Array;
using syntax::array;
using Names = std::vector<std::string>;

// Our own ops, in terms of StableHLO's.

// The dims of `positions` take the place of `dim`.
Value take(Builder& builder, Value value, int64_t dim, Value positions) {
  op::Gather gather{{.collapsed_dims = {dim}, .index_map = {dim}, .index_vector_dim = positions.rank()}, value.dims()};
  gather.slice_size[dim] = 1;
  for (const int64_t d : other_dims(value.rank(), std::array{dim}))
    gather.indexing.window_dims.push_back(d < dim ? d : d + positions.rank() - 1);
  return builder.add(std::move(gather), {value, positions});
}

Array positions(Builder& builder, Dims dims, int64_t along) {
  return {builder, builder.iota({ElementType::S64, std::move(dims)}, along)};
}

Value shifted(Builder& builder, Value value, const op::Shift& shift) {
  const int64_t length = value.dims()[shift.dim];
  const Array position = positions(builder, {shift.size}, 0);
  if (!shift.wraps) return take(builder, value, shift.dim, position + shift.offset);  // A gather clamps.
  const int64_t offset = shift.offset - floor_div(shift.offset, length) * length;
  return take(builder, value, shift.dim, call(ScalarOp::Remainder, position + offset, length));
}

Value windows_of(Builder& builder, Value value, const op::Windows& windows, const TensorType& result) {
  if (result.size() == 0) return builder.splat(result, 0);
  const int64_t rank = value.rank();
  Dims order(2 * rank);
  for (int64_t d = 0; d < rank; ++d) {
    const Dims dims{result.dims[d], windows.size[d]};
    const Array starts = positions(builder, dims, 0) * windows.stride[d];
    value = take(builder, value, 2 * d, starts + positions(builder, dims, 1) * windows.dilation[d]);
    order[d] = 2 * d;
    order[rank + d] = 2 * d + 1;
  }
  return builder.transpose(value, order);
}

op::ReduceWindow as_window(const op::Cumulative& cumulative, const Dims& dims) {
  const Dims ones(dims.size(), 1), zeros(dims.size());
  op::WindowShape window{ones, ones, zeros, zeros, ones, ones};
  window.size[cumulative.dim] = std::max<int64_t>(dims[cumulative.dim], 1);
  (cumulative.reverse ? window.high : window.low)[cumulative.dim] = window.size[cumulative.dim] - 1;
  return {window};
}

// The graph holds an array with another layout as its transpose, whose bytes are what the handler expects.
Values called_as_declared(Builder& builder, op::CustomCall call, Values operands) {
  for (size_t i = 0; i < operands.size(); ++i)
    operands[i] = builder.reshape(operands[i], call.declared_operands[i].dims);
  const std::vector<TensorType> held = std::exchange(call.results, call.declared_results);
  Values results = builder.add(std::move(call), std::move(operands), {});
  for (size_t i = 0; i < results.size(); ++i) results[i] = builder.reshape(results[i], held[i].dims);
  return results;
}

std::optional<Values> in_standard_ops(Builder& builder, const Node& node, const Values& operands,
                                      const std::vector<Region>& regions) {
  if (const auto* shift = node.as<op::Shift>()) return Values{shifted(builder, operands[0], *shift)};
  if (const auto* windows = node.as<op::Windows>())
    return Values{windows_of(builder, operands[0], *windows, node.types[0])};
  if (const auto* cumulative = node.as<op::Cumulative>())
    return builder.add(as_window(*cumulative, operands[0].dims()), operands, regions);
  if (const auto* call = node.as<op::CustomCall>()) return called_as_declared(builder, *call, operands);
  if (node.is<op::ShardingConstraint, op::ShardAlike>()) return operands;
  return std::nullopt;
}

// The name and attributes of each op.

struct Spelling {
  std::string_view name;
  std::string attributes;
  std::string_view dialect = "stablehlo";
};

template <typename... Args>
Spelling spelt(std::string_view name, fmt::format_string<Args...> attributes, Args&&... args) {
  return {name, fmt::format(attributes, std::forward<Args>(args)...)};
}

std::string padding(const op::WindowShape& window) {
  Tensor pairs({ElementType::S64, {std::ssize(window.low), 2}});
  for (int64_t d = 0; d < std::ssize(window.low); ++d) {
    pairs.set_bits(2 * d, window.low[d]);
    pairs.set_bits(2 * d + 1, window.high[d]);
  }
  return fmt::format("window_strides = {}, padding = {}", array(window.stride), syntax::dense(pairs));
}

// StableHLO leaves empty lists out.
std::string fields(std::initializer_list<std::pair<std::string_view, Dims>> lists, std::string last = "") {
  Names written;
  for (const auto& [name, dims] : lists)
    if (!dims.empty()) written.push_back(fmt::format("{} = {}", name, dims));
  if (!last.empty()) written.push_back(std::move(last));
  return fmt::format("<{}>", fmt::join(written, ", "));
}

std::string fields(const op::IndexingDims& indexing, const std::array<std::string_view, 5>& names) {
  return fields({{names[0], indexing.window_dims},
                 {names[1], indexing.collapsed_dims},
                 {names[2], indexing.array_batch_dims},
                 {names[3], indexing.index_batch_dims},
                 {names[4], indexing.index_map}},
                fmt::format("index_vector_dim = {}", indexing.index_vector_dim));
}

// "[b, 0, 1, f]"
std::string labels(const Dims& order, std::string_view letters) {
  Names by_dim(order.size());
  for (size_t i = 0; i < order.size(); ++i)
    by_dim[order[i]] = i < 2 ? std::string(1, letters[i]) : fmt::to_string(i - 2);
  return fmt::format("[{}]", fmt::join(by_dim, ", "));
}

std::string configuration(const op::CustomCall& call) {
  if (call.target.starts_with("check.") && !call.attributes.empty()) return syntax::entries(call.attributes);
  return fmt::format("api_version = 4 : i32, backend_config = {{{}}}", syntax::entries(call.attributes));
}

// Each device is written as a replica, so that its number serves as it is.

std::string matrix(const std::vector<Dims>& rows, size_t columns) {
  return fmt::format("dense<{}> : tensor<{}x{}xi64>", rows.empty() ? "" : fmt::format("{}", rows), rows.size(),
                     columns);
}

std::string replica_groups(const DeviceGroups& groups, int64_t devices) {
  std::vector<Dims> rows = groups.lists;
  for (int64_t device = 0; groups.lists.empty() && device < devices; ++device)
    if (position_along(groups.axes, device) == 0) rows.push_back(groups.group_of(device));
  return "replica_groups = " + matrix(rows, groups.size());
}

std::string source_target_pairs(const DevicePairs& pairs, int64_t devices) {
  std::vector<Dims> rows;
  for (int64_t device = 0; device < devices; ++device)
    if (const std::optional<int64_t> target = pairs.target_of(device)) rows.push_back({device, *target});
  return "source_target_pairs = " + matrix(rows, 2);
}

class Speller {
 public:
  Speller(const Node& node, int64_t devices) : node_(node), devices_(devices) {}

  Spelling operator()(const auto& /*op*/) const {
    if (node_.is<op::Reshape, op::DynamicUpdateSlice, op::While, op::Case, op::Barrier>())
      return {name_of(node_.operation)};
    refuse();
  }

  Spelling operator()(const op::Constant& op) const {
    if (op.value.type().element == ElementType::Token) return {"after_all"};
    return spelt("constant", "value = {}", syntax::dense(op.value));
  }

  Spelling operator()(const op::Elementwise& op) const {
    const auto comparison = [](std::string_view direction) {
      return spelt("compare", "comparison_direction = #stablehlo<comparison_direction {}>", direction);
    };
    switch (op.function) {
      case ScalarOp::Equal: return comparison("EQ");
      case ScalarOp::NotEqual: return comparison("NE");
      case ScalarOp::Less: return comparison("LT");
      case ScalarOp::LessEqual: return comparison("LE");
      case ScalarOp::Bitcast: return {"bitcast_convert"};
      case ScalarOp::Erf: return {.name = "erf", .dialect = "chlo"};
      case ScalarOp::MultiplyAdd: return {"fma"};
      default: return {info(op.function).name};
    }
  }

  Spelling operator()(const op::Iota& op) const { return spelt("iota", "iota_dimension = {}", op.dim); }

  Spelling operator()(const op::Broadcast& op) const {
    return spelt("broadcast_in_dim", "broadcast_dimensions = {}", array(op.mapping));
  }

  Spelling operator()(const op::Transpose& op) const {
    return spelt("transpose", "permutation = {}", array(op.permutation));
  }

  Spelling operator()(const op::Slice& op) const {
    return spelt("slice", "start_indices = {}, limit_indices = {}, strides = {}", array(op.start), array(op.limit),
                 array(op.stride));
  }

  Spelling operator()(const op::Reverse& op) const { return spelt("reverse", "dimensions = {}", array(op.dims)); }

  Spelling operator()(const op::Pad& op) const {
    return spelt("pad", "edge_padding_low = {}, edge_padding_high = {}, interior_padding = {}", array(op.low),
                 array(op.high), array(op.interior));
  }

  Spelling operator()(const op::Concatenate& op) const { return spelt("concatenate", "dimension = {}", op.dim); }

  Spelling operator()(const op::DynamicSlice& op) const {
    return spelt("dynamic_slice", "slice_sizes = {}", array(op.size));
  }

  Spelling operator()(const op::Gather& op) const {
    return spelt("gather", "dimension_numbers = #stablehlo.gather{}, slice_sizes = {}",
                 fields(op.indexing, {"offset_dims", "collapsed_slice_dims", "operand_batching_dims",
                                      "start_indices_batching_dims", "start_index_map"}),
                 array(op.slice_size));
  }

  Spelling operator()(const op::Scatter& op) const {
    return spelt("scatter",
                 "scatter_dimension_numbers = #stablehlo.scatter{}, indices_are_sorted = {}, unique_indices = {}",
                 fields(op.indexing, {"update_window_dims", "inserted_window_dims", "input_batching_dims",
                                      "scatter_indices_batching_dims", "scatter_dims_to_operand_dims"}),
                 op.sorted_indices, op.unique_indices);
  }

  Spelling operator()(const op::Reduce& op) const { return spelt("reduce", "dimensions = {}", array(op.dims)); }

  Spelling operator()(const op::ReduceWindow& op) const {
    return spelt("reduce_window", "window_dimensions = {}, {}, base_dilations = {}, window_dilations = {}",
                 array(op.window.size), padding(op.window), array(op.window.base_dilation), array(op.window.dilation));
  }

  Spelling operator()(const op::SelectAndScatter& op) const {
    return spelt("select_and_scatter", "window_dimensions = {}, {}", array(op.window.size), padding(op.window));
  }

  Spelling operator()(const op::Dot& op) const {
    return spelt("dot_general", "dot_dimension_numbers = #stablehlo.dot{}",
                 fields({{"lhs_batching_dimensions", op.lhs_batch},
                         {"rhs_batching_dimensions", op.rhs_batch},
                         {"lhs_contracting_dimensions", op.lhs_contracting},
                         {"rhs_contracting_dimensions", op.rhs_contracting}}));
  }

  Spelling operator()(const op::Convolution& op) const {
    return spelt("convolution",
                 "dimension_numbers = #stablehlo.conv<{}x{}->{}>, {}, lhs_dilation = {}, rhs_dilation = {}, "
                 "feature_group_count = {}, batch_group_count = {}",
                 labels(op.input_order, "bf"), labels(op.kernel_order, "oi"), labels(op.result_order, "bf"),
                 padding(op.window), array(op.window.base_dilation), array(op.window.dilation), op.feature_groups,
                 op.batch_groups);
  }

  Spelling operator()(const op::Sort& op) const { return spelt("sort", "dimension = {}, is_stable = true", op.dim); }

  Spelling operator()(const op::Fft& op) const {
    return spelt("fft", "fft_type = #stablehlo<fft_type {}{}FFT>, fft_length = {}", op.inverse ? "I" : "",
                 op.real ? "R" : "", array(op.length));
  }

  Spelling operator()(const op::Cholesky& op) const { return spelt("cholesky", "lower = {}", op.lower); }

  Spelling operator()(const op::TriangularSolve& op) const {
    const std::string_view transposition = op.conjugate ? "ADJOINT" : op.transpose ? "TRANSPOSE" : "NO_TRANSPOSE";
    return spelt("triangular_solve",
                 "left_side = {}, lower = {}, unit_diagonal = {}, transpose_a = #stablehlo<transpose {}>", op.left_side,
                 op.lower, op.unit_diagonal, transposition);
  }

  Spelling operator()(const op::RandomBits& op) const {
    return spelt("rng_bit_generator", "rng_algorithm = #stablehlo<rng_algorithm {}>",
                 op.philox ? "PHILOX" : "THREE_FRY");
  }

  Spelling operator()(const op::CustomCall& op) const {
    Names aliases;
    for (int64_t i = 0; i < std::ssize(op.results); ++i) {
      if (op.result_aliases[i] < 0) continue;
      aliases.push_back(fmt::format(
          "#stablehlo.output_operand_alias<output_tuple_indices = {}, operand_index = {}, operand_tuple_indices = []>",
          op.results.size() == 1 ? Dims() : Dims{i}, op.result_aliases[i]));
    }
    return spelt("custom_call", "call_target_name = {}, has_side_effect = {}, {}, output_operand_aliases = [{}]",
                 syntax::quoted(op.target), op.has_side_effect, configuration(op), fmt::join(aliases, ", "));
  }

  Spelling operator()(const op::AllGather& op) const {
    return spelt("all_gather", "all_gather_dim = {}, {}", op.dim, replica_groups(op.groups, devices_));
  }

  // StableHLO's reductions between devices take each operand by itself.
  Spelling operator()(const op::AllReduce& op) const {
    if (node_.operands.size() > 1) refuse();
    return {"all_reduce", replica_groups(op.groups, devices_)};
  }

  Spelling operator()(const op::ReduceScatter& op) const {
    if (node_.operands.size() > 1) refuse();
    return spelt("reduce_scatter", "scatter_dimension = {}, {}", op.dim, replica_groups(op.groups, devices_));
  }

  Spelling operator()(const op::AllToAll& op) const {
    return spelt("all_to_all", "split_dimension = {}, concat_dimension = {}, split_count = {}, {}", op.split_dim,
                 op.concat_dim, op.groups.size(), replica_groups(op.groups, devices_));
  }

  Spelling operator()(const op::CollectiveBroadcast& op) const {
    return {"collective_broadcast", replica_groups(op.groups, devices_)};
  }

  Spelling operator()(const op::CollectivePermute& op) const {
    return {"collective_permute", source_target_pairs(op.pairs, devices_)};
  }

 private:
  [[noreturn]] void refuse() const {
    throw Unsupported(node_.location, "{} cannot be written as StableHLO", name_of(node_.operation));
  }

  const Node& node_;
  int64_t devices_;
};

class Writer {
 public:
  std::string write(const Module& module) {
    devices_ = module.placement.devices;
    const Region main = rebuild(*module.main, in_standard_ops);
    Names parameters, declarations;
    for (const Value parameter : main->parameters()) {
      const bool is_donated = parameters.size() < module.donated.size() && module.donated[parameters.size()];
      declarations.push_back(declare(parameter, parameters) + (is_donated ? " {jax.buffer_donor = true}" : ""));
    }
    text_ = fmt::format("func.func @main({}) -> ({}) {{\n", fmt::join(declarations, ", "),
                        syntax::types(types_of(main->results())));
    write_ops(*main, parameters, "  ", "func");
    text_ += "}\n";
    if (devices_ == 1) return text_;
    return fmt::format("module @{} attributes {{mhlo.num_replicas = {} : i32}} {{\n{}}}\n", syntax::quoted(module.name),
                       devices_, text_);
  }

 private:
  std::string declare(Value parameter, Names& names) {
    return fmt::format("{}: {}", names.emplace_back(fmt::format("%arg{}", parameter_count_++)),
                       syntax::type(parameter.type()));
  }

  void write_ops(const Graph& graph, const Names& parameters, const std::string& indent, std::string_view dialect) {
    Names by_id(graph.value_count());
    const auto names_of = [&](const Values& values) {
      Names names;
      for (const Value value : values) names.push_back(by_id[value.id()]);
      return names;
    };
    for (const Node* node : graph.nodes()) {
      if (const auto* parameter = node->as<op::Parameter>())
        by_id[node->first_value_id] = parameters[parameter->position];
      else if (node->is<op::DeviceNumber>())
        by_id[node->first_value_id] = write_device_number(indent);
      else
        std::ranges::move(write_op(*node, names_of(node->operands), indent), by_id.begin() + node->first_value_id);
    }
    text_ += fmt::format("{}\"{}.return\"({}) : ({}) -> ()\n", indent, dialect,
                         fmt::join(names_of(graph.results()), ", "), syntax::types(types_of(graph.results())));
  }

  std::string write_device_number(const std::string& indent) {
    const int id = value_count_++, number = value_count_++;
    text_ += fmt::format(
        "{0}%{1} = \"stablehlo.replica_id\"() : () -> (tensor<ui32>)\n"
        "{0}%{2} = \"stablehlo.convert\"(%{1}) : (tensor<ui32>) -> (tensor<i32>)\n",
        indent, id, number);
    return fmt::format("%{}", number);
  }

  // The last operands of a loop or branch are not passed: in StableHLO its regions capture them.
  Names write_op(const Node& node, const Names& operands, const std::string& indent) {
    const size_t passed = node.is<op::While>() ? node.types.size() : node.is<op::Case>() ? 1 : operands.size();
    const Spelling spelling = std::visit(Speller(node, devices_), node.operation);
    Names results(node.types.size());
    for (std::string& result : results) result = fmt::format("%{}", value_count_++);
    text_ += fmt::format("{}{}{}\"{}.{}\"({})", indent, fmt::join(results, ", "), results.empty() ? "" : " = ",
                         spelling.dialect, spelling.name, fmt::join(std::span(operands).first(passed), ", "));
    for (const Region& region : node.regions) {
      text_ += &region == node.regions.data() ? " ({\n" : ", {\n";
      write_region(*region, std::span(operands).subspan(passed), indent);
      text_ += indent + (&region == &node.regions.back() ? "})" : "}");
    }
    if (!spelling.attributes.empty()) text_ += " {" + spelling.attributes + "}";
    text_ += fmt::format(" : ({}) -> ({})", syntax::types(types_of(std::span(node.operands).first(passed))),
                         syntax::types(node.types));
    if (node.location) text_ += fmt::format(" loc({}:{}:0)", syntax::quoted(*node.location.file), node.location.line);
    text_ += '\n';
    return results;
  }

  void write_region(const Graph& region, std::span<const std::string> captured, const std::string& indent) {
    Names parameters, declarations;
    for (const Value parameter : std::span(region.parameters()).first(region.parameters().size() - captured.size()))
      declarations.push_back(declare(parameter, parameters));
    if (!declarations.empty()) text_ += fmt::format("{}^bb0({}):\n", indent, fmt::join(declarations, ", "));
    parameters.insert(parameters.end(), captured.begin(), captured.end());
    write_ops(region, parameters, indent + "  ", "stablehlo");
  }

  std::string text_;
  int64_t devices_ = 1;
  int parameter_count_ = 0, value_count_ = 0;
};

}  // namespace

std::string to_stablehlo(const Module& module) { return Writer().write(module); }

}  // namespace treadle
