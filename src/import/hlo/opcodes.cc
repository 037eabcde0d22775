#include "import/hlo/opcodes.h"

#include <llvm/ADT/StringExtras.h>

#include <algorithm>

#include "import/dimension_labels.h"
#include "import/limits.h"
#include "import/number_text.h"
#include "support/scanner.h"

namespace treadle::hlo {
namespace {

using llvm::StringRef;
using source::Attribute;
using Dictionary = Attribute::Dictionary;

// An opcode that is not listed has no attributes, and is StableHLO's name with dashes.
struct Row {
  std::string_view opcode;
  std::string_view op;          // If it differs.
  std::string_view attributes;  // "key=attribute", or "attribute" if HLO calls it the same. Other keys mean nothing.
  std::string_view regions;
};

constexpr Row kRows[] = {
    {"acos", "chlo.acos"},
    {"acosh", "chlo.acosh"},
    {"all-gather", "", "channel_id replica_groups use_global_device_ids dimensions=all_gather_dim"},
    {"all-reduce", "", "channel_id replica_groups use_global_device_ids", "to_apply"},
    {"all-to-all", "", "channel_id replica_groups dimensions=split_dimension"},
    {"asin", "chlo.asin"},
    {"asinh", "chlo.asinh"},
    {"atanh", "chlo.atanh"},
    {"batch-norm-grad", "", "epsilon feature_index"},
    {"batch-norm-inference", "", "epsilon feature_index"},
    {"batch-norm-training", "", "epsilon feature_index"},
    {"broadcast", "broadcast_in_dim", "dimensions=broadcast_dimensions"},
    {"call", "", "to_apply=callee"},
    {"cholesky", "", "lower"},
    {"collective-broadcast", "", "channel_id replica_groups"},
    {"collective-permute", "", "channel_id source_target_pairs"},
    {"compare", "", "direction=comparison_direction type=compare_type"},
    {"concatenate", "", "dimensions=dimension"},
    {"conditional", "case", "", "true_computation false_computation branch_computations"},
    {"convolution", "",
     "dim_labels feature_group_count batch_group_count window stride=window_strides pad=padding "
     "lhs_dilate=lhs_dilation rhs_dilate=rhs_dilation rhs_reversal=window_reversal"},
    {"cosh", "chlo.cosh"},
    {"custom-call", "",
     "custom_call_target=call_target_name custom_call_has_side_effect=has_side_effect backend_config "
     "called_computations output_to_operand_aliasing=output_operand_aliases"},
    {"domain", "copy"},
    {"dot", "dot_general",
     "lhs_batch_dims=lhs_batching_dimensions rhs_batch_dims=rhs_batching_dimensions "
     "lhs_contracting_dims=lhs_contracting_dimensions rhs_contracting_dims=rhs_contracting_dimensions"},
    {"dynamic-slice", "", "dynamic_slice_sizes=slice_sizes"},
    {"fft", "", "fft_type fft_length"},
    {"fusion", "call", "calls=callee"},
    {"gather", "",
     "offset_dims collapsed_slice_dims start_index_map operand_batching_dims start_indices_batching_dims "
     "index_vector_dim slice_sizes"},
    {"get-dimension-size", "", "dimensions=dimension"},
    {"get-tuple-element", "", "index"},
    {"iota", "", "iota_dimension"},
    {"map", "", "", "to_apply"},
    {"mulhi", "chlo.mulhi"},
    {"opt-barrier", "optimization_barrier"},
    {"pad", "", "padding=edge_padding"},
    {"ragged-dot", "chlo.ragged_dot",
     "lhs_batch_dims=lhs_batching_dimensions rhs_batch_dims=rhs_batching_dimensions "
     "lhs_contracting_dims=lhs_contracting_dimensions rhs_contracting_dims=rhs_contracting_dimensions "
     "lhs_ragged_dims=lhs_ragged_dimensions rhs_group_dims=rhs_group_dimensions"},
    {"reduce", "", "dimensions", "to_apply"},
    {"reduce-precision", "", "exponent_bits mantissa_bits"},
    {"reduce-scatter", "", "channel_id replica_groups use_global_device_ids dimensions=scatter_dimension", "to_apply"},
    {"reduce-window", "",
     "window size=window_dimensions stride=window_strides pad=padding lhs_dilate=base_dilations "
     "rhs_dilate=window_dilations",
     "to_apply"},
    {"reverse", "", "dimensions"},
    {"rng", "", "distribution=rng_distribution"},
    {"rng-bit-generator", "", "algorithm=rng_algorithm"},
    {"scatter", "",
     "update_window_dims inserted_window_dims scatter_dims_to_operand_dims input_batching_dims "
     "scatter_indices_batching_dims index_vector_dim indices_are_sorted unique_indices",
     "to_apply"},
    {"select-and-scatter", "", "window size=window_dimensions stride=window_strides pad=padding", "select scatter"},
    {"set-dimension-size", "", "dimensions=dimension"},
    {"sinh", "chlo.sinh"},
    {"slice", "", "slice"},
    {"sort", "", "dimensions=dimension", "to_apply"},
    {"topk", "", "k largest"},
    {"transpose", "", "dimensions=permutation"},
    {"triangular-solve", "", "left_side lower unit_diagonal transpose_a"},
    {"while", "", "", "condition body"},
};

// Every integer in "{1, 2}", "3x3" or "0_1x-2_0".
Dims all_integers(Scanner& scanner) {
  Dims values;
  while (!scanner.at_end())
    if (std::ranges::none_of(std::array{"{", "}", ",", "x", "_"},
                             [&](const char* mark) { return scanner.consume(mark); }))
      values.push_back(scanner.integer());
  return values;
}

// A string, a number, an enumerator, or integers.
Attribute plain_value(Scanner scanner) {
  const StringRef text = scanner.rest();
  if (scanner.at("\"")) return Attribute(scanner.quoted());
  if (text == "true" || text == "false") return Attribute::of(text == "true");
  if (const std::optional<double> real = to_number<double>(text); real && !to_number<int64_t>(text))
    return Attribute(source::Literal{{ElementType::F64, {}}, Tensor::scalar(ElementType::F64, *real)});
  if (!text.empty() && llvm::isAlpha(text[0])) return Attribute(text.substr(text.starts_with("rng_") ? 4 : 0).upper());
  return to_number<int64_t>(text) ? Attribute::of(scanner.integer()) : Attribute::of(all_integers(scanner));
}

// Three lists, from a triple per dim whose last member may be left out.
class Triples {
 public:
  void read(Scanner& scanner, std::string_view separator, int64_t fallback) {
    lists_[0].push_back(scanner.integer());
    scanner.expect(separator);
    lists_[1].push_back(scanner.integer());
    lists_[2].push_back(scanner.consume(separator) ? scanner.integer() : fallback);
  }

  Dictionary named(const std::array<const char*, 3>& names) const {
    Dictionary entries;
    for (size_t i = 0; i < names.size(); ++i) entries.emplace_back(names[i], Attribute::of(lists_[i]));
    return entries;
  }

 private:
  std::array<Dims, 3> lists_;
};

// {[0:4], [0:8:2]}
Dictionary slice_ranges(Scanner scanner) {
  Triples ranges;
  scanner.list("{", "}", [&] { scanner.list("[", "]", [&] { ranges.read(scanner, ":", 1); }); });
  return ranges.named({"start_indices", "limit_indices", "strides"});
}

// 1_-1_2x0_0
Dictionary edge_padding(Scanner scanner) {
  Triples amounts;
  for (; !scanner.at_end(); scanner.consume("x")) amounts.read(scanner, "_", 0);
  return amounts.named({"edge_padding_low", "edge_padding_high", "interior_padding"});
}

// b01f_01io->b01f
Dictionary dimension_labels(StringRef text) {
  const auto [operands, result] = text.split("->");
  return convolution_dimensions({operands.split('_').first, operands.split('_').second, result});
}

// {{0}: (1, {}), ...}
Attribute aliases(Scanner scanner) {
  Attribute::List all;
  scanner.list("{", "}", [&] {
    Dictionary alias{{"output_tuple_indices", Attribute::of(scanner.integers("{", "}"))}};
    scanner.expect(":");
    scanner.expect("(");
    alias.emplace_back("operand_index", Attribute::of(scanner.integer()));
    scanner.expect(",");
    alias.emplace_back("operand_tuple_indices", Attribute::of(scanner.integers("{", "}")));
    scanner.expect(")");
    all.emplace_back(std::move(alias));
  });
  return Attribute(std::move(all));
}

// [2,3]<=[3,2]T(1,0): the numbers from 0 in the second shape, transposed, and then read in the first.
Attribute::List counted_groups(Scanner& scanner, const Location& location) {
  const Dims shape = scanner.integers("[", "]");
  scanner.expect("<=");
  const Dims dims = scanner.integers("[", "]");
  const Dims order = scanner.consume("T") ? scanner.integers("(", ")") : sequence(std::ssize(dims));
  const auto is_positive = [](int64_t size) { return size > 0; };
  if (shape.size() != 2 || !std::ranges::all_of(joined(shape, dims), is_positive) || product(shape) != product(dims) ||
      product(dims) > limits::kDevices || !std::ranges::is_permutation(order, sequence(std::ssize(dims))))
    throw InvalidInput(location, "groups of shape {} cannot be made from {} in the order {}", shape, dims, order);

  const Dims strides = row_major_strides(dims);
  Dims members{0};
  for (const int64_t dim : order)
    for (const int64_t start : std::exchange(members, {}))
      for (int64_t i = 0; i < dims[dim]; ++i) members.push_back(start + i * strides[dim]);
  Attribute::List groups;
  for (auto first = members.begin(); first != members.end(); first += shape[1])
    groups.push_back(Attribute::of(Dims(first, first + shape[1])));
  return groups;
}

// That, or {{0,1},{2,3}}.
Attribute device_lists(Scanner scanner, const Location& location) {
  if (scanner.at("[")) return Attribute(counted_groups(scanner, location));
  Attribute::List lists;
  scanner.list("{", "}", [&] { lists.push_back(Attribute::of(scanner.integers("{", "}"))); });
  return Attribute(std::move(lists));
}

Dictionary meaning_of(StringRef attribute, StringRef text, const Location& location) {
  const Scanner scanner(text, location);
  if (attribute == "slice") return slice_ranges(scanner);
  if (attribute == "edge_padding") return edge_padding(scanner);
  if (attribute == "replica_groups" || attribute == "source_target_pairs")
    return {{attribute.str(), device_lists(scanner, location)}};
  if (attribute == "dim_labels") return dimension_labels(text);
  if (attribute == "output_operand_aliases") return {{attribute.str(), aliases(scanner)}};
  if (attribute == "backend_config" && text.starts_with("{")) return {{attribute.str(), Attribute(text.str())}};
  if (attribute == "callee") return {{attribute.str(), Attribute(text.ltrim('%').str())}};
  if (attribute != "called_computations") return {{attribute.str(), plain_value(scanner)}};
  Attribute::List names;
  for (const std::string_view name : parse_names(text, location)) names.emplace_back(std::string(name));
  return {{attribute.str(), Attribute(std::move(names))}};
}

}  // namespace

Opcode::Opcode(std::string_view opcode) : op_name_(opcode) {
  std::ranges::replace(op_name_, '-', '_');
  const Row* row = std::ranges::find(kRows, opcode, &Row::opcode);
  if (row == std::end(kRows)) return;
  if (!row->op.empty()) op_name_ = row->op;
  attributes_ = row->attributes;
  regions_ = row->regions;
}

std::vector<std::string_view> Opcode::region_keys() const {
  const auto keys = llvm::split(regions_, ' ');
  return {keys.begin(), keys.end()};
}

void Opcode::add_attribute(std::string_view key, std::string_view text, const Location& location,
                           Dictionary& attributes) const {
  for (const StringRef entry : llvm::split(attributes_, ' ')) {
    const auto [hlo_name, our_name] = entry.split('=');
    if (hlo_name != StringRef(key)) continue;
    if (key != "window")
      return llvm::append_range(attributes, meaning_of(our_name.empty() ? hlo_name : our_name, text, location));
    for (const StringRef field : llvm::split(StringRef(text).trim("{}"), ' '))
      if (!field.empty() && !field.starts_with("window"))
        add_attribute(field.split('=').first, field.split('=').second, location, attributes);
  }
}

std::vector<std::string_view> parse_names(std::string_view text, const Location& location) {
  Scanner scanner(text, location);
  std::vector<std::string_view> names;
  const auto name = [&] {
    scanner.consume("%");
    names.push_back(scanner.word());
  };
  if (scanner.at("{"))
    scanner.list("{", "}", name);
  else
    name();
  return names;
}

}  // namespace treadle::hlo
