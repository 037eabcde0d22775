// How VHLO (up to version 1.20) and Shardy lay out their ops, attributes and types in MLIR bytecode.
#pragma once

#include <cstdint>
#include <string_view>

#include "support/element_type.h"

namespace treadle::bytecode {

// The properties of an op are its attributes in the order of their names. Those marked "?" are optional.
struct OpLayout {
  std::string_view ops, attributes;
};

inline constexpr OpLayout kVhloOps[] = {
    {"all_gather_v1 all_gather_v2", "all_gather_dim channel_id replica_groups use_global_device_ids"},
    {"all_reduce_v1 all_reduce_v2", "channel_id replica_groups use_global_device_ids"},
    {"all_to_all_v1 all_to_all_v2", "channel_id concat_dimension replica_groups split_count split_dimension"},
    {"batch_norm_grad_v1 batch_norm_inference_v1 batch_norm_training_v1", "epsilon feature_index"},
    {"broadcast_in_dim_v1", "broadcast_dimensions"},
    {"broadcast_v1", "broadcast_sizes"},
    {"call_v1", "callee"},
    {"cbrt_v2 cosine_v2 exponential_minus_one_v2 exponential_v2 log_plus_one_v2 logistic_v2 log_v2 rsqrt_v2 sine_v2 "
     "sqrt_v2 tan_v2 tanh_v2",
     "result_accuracy"},
    {"cholesky_v1", "lower"},
    {"collective_broadcast_v1", "channel_id replica_groups"},
    {"collective_broadcast_v2", "channel_id has_dynamic_root replica_groups"},
    {"collective_reduce_v1", "channel_id has_dynamic_root replica_groups use_global_device_ids"},
    {"collective_permute_v1", "channel_id source_target_pairs"},
    {"compare_v1", "compare_type comparison_direction"},
    {"composite_v1 composite_v2", "composite_attributes decomposition name version"},
    {"concatenate_v1 get_dimension_size_v1 set_dimension_size_v1", "dimension"},
    {"constant_v1", "value"},
    {"convolution_v1 dynamic_conv_v1",
     "batch_group_count feature_group_count input_batch_dimension input_feature_dimension input_spatial_dimensions "
     "kernel_input_feature_dimension kernel_output_feature_dimension kernel_spatial_dimensions lhs_dilation "
     "output_batch_dimension output_feature_dimension output_spatial_dimensions padding precision_config rhs_dilation "
     "window_reversal window_strides"},
    {"cross-replica-sum_v1", "replica_groups"},
    {"custom_call_v1",
     "api_version backend_config call_target_name called_computations has_side_effect operand_layouts "
     "output_operand_aliases result_layouts"},
    {"custom_call_v2",
     "api_version backend_config call_target_name called_computations has_side_effect operand_layouts "
     "output_operand_aliases result_layouts result_tilings"},
    {"dot_general_v1",
     "lhs_batching_dimensions lhs_contracting_dimensions precision_config rhs_batching_dimensions "
     "rhs_contracting_dimensions"},
    {"dot_general_v2",
     "accumulation_type allow_imprecise_accumulation lhs_batching_dimensions lhs_component_count "
     "lhs_contracting_dimensions lhs_precision_type num_primitive_operations precision_config rhs_batching_dimensions "
     "rhs_component_count rhs_contracting_dimensions rhs_precision_type"},
    {"dot_v1", "precision_config"},
    {"dynamic_broadcast_in_dim_v1", "broadcast_dimensions known_expanding_dimensions known_nonexpanding_dimensions"},
    {"dynamic_conv_v2",
     "batch_group_count feature_group_count input_batch_dimension input_feature_dimension input_spatial_dimensions "
     "kernel_input_feature_dimension kernel_output_feature_dimension kernel_spatial_dimensions lhs_dilation "
     "output_batch_dimension output_feature_dimension output_spatial_dimensions precision_config rhs_dilation "
     "window_reversal window_strides"},
    {"dynamic_gather_v1", "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims start_index_map"},
    {"dynamic_gather_v2",
     "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims operand_batching_dims start_index_map "
     "start_indices_batching_dims"},
    {"dynamic_iota_v1 iota_v1", "iota_dimension"},
    {"dynamic_slice_v1", "slice_sizes"},
    {"einsum_v1 unary_einsum_v1", "einsum_config"},
    {"fft_v1", "fft_length fft_type"},
    {"func_v1", "arg_attrs function_type res_attrs sym_name sym_visibility"},
    {"gather_v1", "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims slice_sizes start_index_map"},
    {"gather_v2",
     "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims operand_batching_dims slice_sizes "
     "start_index_map start_indices_batching_dims"},
    {"get_tuple_element_v1", "index"},
    {"infeed_v1", "infeed_config layout"},
    {"map_v1 reduce_v1 reverse_v1", "dimensions"},
    {"outfeed_v1", "outfeed_config"},
    {"pad_v1", "edge_padding_high edge_padding_low interior_padding"},
    {"recv_v1 send_v1", "channel_id channel_type is_host_transfer"},
    {"recv_v2 send_v2", "channel_id channel_type is_host_transfer source_target_pairs"},
    {"reduce_precision_v1", "exponent_bits mantissa_bits"},
    {"reduce_scatter_v1", "channel_id replica_groups scatter_dimension use_global_device_ids"},
    {"reduce_window_v1", "base_dilations padding window_dilations window_dimensions window_strides"},
    {"rng_bit_generator_v1", "rng_algorithm"},
    {"rng_v1", "rng_distribution"},
    {"scatter_v1",
     "index_vector_dim indices_are_sorted inserted_window_dims scatter_dims_to_operand_dims unique_indices "
     "update_window_dims"},
    {"scatter_v2",
     "index_vector_dim indices_are_sorted input_batching_dims inserted_window_dims scatter_dims_to_operand_dims "
     "scatter_indices_batching_dims unique_indices update_window_dims"},
    {"select_and_scatter_v1", "padding window_dimensions window_strides"},
    {"slice_v1", "limit_indices start_indices strides"},
    {"sort_v1", "dimension is_stable"},
    {"torch_index_select_v1", "batch_dims dim"},
    {"transpose_v1", "permutation"},
    {"triangular_solve_v1", "left_side lower transpose_a unit_diagonal"},
};

inline constexpr OpLayout kSdyOps[] = {
    {"mesh", "mesh sym_name"},
    {"sharding_constraint reshard", "sharding"},
    {"manual_computation", "in_shardings manual_axes out_shardings"},
    {"named_computation", "in_shardings? name out_shardings?"},
    {"sharding_group", "group_id"},
    {"constant", "value"},
    {"data_flow_edge", "sharding?"},
    {"propagation_barrier", "allowed_direction"},
};

// An attribute that is a number standing for one of some names.
struct EnumLayout {
  uint64_t code;
  std::string_view names;
};

inline constexpr EnumLayout kVhloEnums[] = {
    {3, "EQ NE GE GT LE LT"},
    {4, "NOTYPE FLOAT TOTALORDER SIGNED UNSIGNED"},
    {5, "UNSPECIFIED ORIGINAL STATUS_RETURNING STATUS_RETURNING_UNIFIED TYPED_FFI"},
    {7, "FFT IFFT RFFT IRFFT"},
    {11, "DEFAULT HIGH HIGHEST"},
    {12, "DEFAULT THREE_FRY PHILOX"},
    {13, "INVALID UNIFORM NORMAL"},
    {16, "INVALID NO_TRANSPOSE TRANSPOSE ADJOINT"},
    {19, "DEFAULT HIGHEST TOLERANCE"},
};

// An attribute that is a sequence of fields, each written name:kind. The kinds are
//   i  a signed integer      I  a list of them      u  an unsigned integer     b  a boolean byte
//   a  an attribute          A  a list of them      ?  an optional attribute   !  a flag, then an attribute if it is
//   set s  a string
struct StructLayout {
  uint64_t code;
  std::string_view fields;
};

inline constexpr StructLayout kVhloStructs[] = {
    {10, "output_tuple_indices:I operand_index:i operand_tuple_indices:I"},
    {18, "bounds:I"},
    {20, "atol_bits:i rtol_bits:i ulps:i mode:a"},
    {21, "pre_size:i size:i"},
    {22, "name:a sub_axis_info:!"},
    {23, "mesh:a axes:a"},
    {24, "name:a size:i"},
    {25, "axes:a device_ids:?"},
};

inline constexpr StructLayout kSdyStructs[] = {
    {0, "manual_axes:A"},
    {1, "name:s size:i"},
    {2, "axes:A device_ids:I"},
    {3, "pre_size:i size:i"},
    {4, "name:s sub_axis_info:?"},
    {5, "axes:A is_closed:b flagged_priority:u"},
    {6, "mesh:a dim_shardings:A replicated_axes:A"},
    {7, "shardings:A"},
    {8, "factor_indices:I"},
    {9, "dim_mappings:A"},
    {10,
     "factor_sizes:I operand_mappings:A result_mappings:A reduction_factors:I need_replication_factors:I "
     "permutation_factors:I blocked_propagation_factors:I is_custom_rule:b"},
    {11, "axes:A"},
    {12, "axis_lists:A"},
    {13, "axes:A src_dim:i tgt_dim:i"},
    {14, "params:A"},
    {15, "mesh:a dim_shardings:A replicated_axes:A unreduced_axes:A"},
    {16, "shardings:A"},
    {17, "mesh:a dim_shardings:A replicated_axes:A unreduced_axes:A reduction_op:i"},
};

// The other VHLO attributes.
enum class AttributeCode : uint8_t {
  Array = 1,
  Boolean = 2,
  Dictionary = 6,
  Float = 8,
  Integer = 9,
  String = 14,
  Tensor = 15,
  Type = 17,
};

// A VHLO type without fields, and its spelling in MLIR.
struct PlainType {
  uint64_t code;
  std::string_view spelling;
};

inline constexpr PlainType kVhloTypes[] = {
    {0, "i1"},
    {2, "bf16"},
    {3, "f16"},
    {4, "f32"},
    {5, "f64"},
    {6, "f8E4M3FN"},
    {7, "f8E5M2"},
    {9, "index"},
    {10, "i4"},
    {11, "i8"},
    {12, "i16"},
    {13, "i32"},
    {14, "i64"},
    {15, "ui4"},
    {16, "ui8"},
    {17, "ui16"},
    {18, "ui32"},
    {19, "ui64"},
    {22, "!stablehlo.token"},
    {26, "!shape.witness"},
    {27, "f8E4M3FNUZ"},
    {28, "f8E5M2FNUZ"},
    {29, "f8E4M3B11FNUZ"},
    {31, "i2"},
    {32, "ui2"},
    {33, "none"},
    {34, "tf32"},
    {35, "f8E4M3"},
    {36, "f8E3M4"},
    {37, "f4E2M1FN"},
    {38, "f6E2M3FN"},
    {39, "f6E3M2FN"},
    {40, "f8E8M0FNU"},
};

// The other VHLO types.
enum class TypeCode : uint8_t {
  Complex = 1,
  Function = 8,
  Tensor = 20,
  EncodedTensor = 21,
  Tuple = 23,
  Quantized = 24,
  UnrankedTensor = 25,
  QuantizedPerAxis = 30,
  Buffer = 41,
  Future = 42,
};

}  // namespace treadle::bytecode
