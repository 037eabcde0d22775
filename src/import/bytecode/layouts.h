// How the ops, attributes and types of VHLO, up to version 1.25, and those around it are laid out in MLIR bytecode.
#pragma once

#include <cstdint>
#include <string_view>

#include "support/element_type.h"

namespace treadle::bytecode {

// The properties of an op are its attributes in the order of their names.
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
     "sqrt_v2 tan_v2 tanh_v2 exp2_v1 log2_v1",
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

inline constexpr OpLayout kShardyOps[] = {{"sdy.constant", "value"},
                                          {"sdy.manual_computation", "in_shardings manual_axes out_shardings"},
                                          {"sdy.mesh", "mesh sym_name"},
                                          {"sdy.reshard", "sharding"},
                                          {"sdy.sharding_constraint", "sharding"},
                                          {"sdy.sharding_group", "group_id"}};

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

// A type without fields.
struct ElementLayout {
  uint64_t code;
  ElementType element;
};

using enum ElementType;

// clang-format off
inline constexpr ElementLayout kVhloElements[] = {
    {0, Bool}, {9, S64}, {22, Token},
    {31, S2}, {10, S4}, {11, S8}, {12, S16}, {13, S32}, {14, S64},
    {32, U2}, {15, U4}, {16, U8}, {17, U16}, {18, U32}, {19, U64},
    {37, F4E2M1FN}, {38, F6E2M3FN}, {39, F6E3M2FN}, {36, F8E3M4}, {35, F8E4M3}, {6, F8E4M3FN}, {27, F8E4M3FNUZ},
    {29, F8E4M3B11FNUZ}, {7, F8E5M2}, {28, F8E5M2FNUZ}, {40, F8E8M0FNU}, {2, BF16}, {3, F16}, {4, F32}, {5, F64},
};

// Shardy's ops, and the casts around them, have builtin types.
inline constexpr ElementLayout kBuiltinElements[] = {
    {1, S64}, {3, BF16}, {4, F16}, {5, F32}, {6, F64},
    {22, F8E5M2}, {23, F8E4M3}, {24, F8E4M3FN}, {25, F8E5M2FNUZ}, {26, F8E4M3FNUZ}, {27, F8E4M3B11FNUZ}, {28, F8E3M4},
    {29, F4E2M1FN}, {30, F6E2M3FN}, {31, F6E3M2FN}, {32, F8E8M0FNU},
};
// clang-format on

// The other attributes and types. Where both dialects have one, they lay it out alike.
enum class Form : uint8_t {
  Other,
  // Attributes.
  List,
  Dictionary,
  String,
  Symbol,
  Unit,
  Boolean,
  Number,
  Elements,
  Array,
  Alias,
  MeshAxis,
  MeshGroups,
  // Locations.
  CallSite,
  Line,
  Range,
  Fused,
  Name,
  // Types.
  Integer,
  Complex,
  Tensor,
  EncodedTensor,
  Tuple,
  Quantized,
};

struct FormLayout {
  uint64_t code;
  Form form;
};

inline constexpr FormLayout kVhloAttributes[] = {
    {1, Form::List},   {2, Form::Boolean}, {6, Form::Dictionary}, {8, Form::Number},    {9, Form::Number},
    {10, Form::Alias}, {14, Form::String}, {15, Form::Elements},  {22, Form::MeshAxis}, {23, Form::MeshGroups}};

inline constexpr FormLayout kBuiltinAttributes[] = {
    {0, Form::List},      {1, Form::Dictionary}, {2, Form::String},    {3, Form::String},
    {4, Form::Symbol},    {7, Form::Unit},       {8, Form::Number},    {9, Form::Number},
    {10, Form::CallSite}, {11, Form::Line},      {12, Form::Fused},    {13, Form::Fused},
    {14, Form::Name},     {17, Form::Array},     {18, Form::Elements}, {22, Form::Range}};

// A buffer counts as a tensor, and a future as a tuple.
inline constexpr FormLayout kVhloTypes[] = {{1, Form::Complex}, {20, Form::Tensor},    {21, Form::EncodedTensor},
                                            {23, Form::Tuple},  {24, Form::Quantized}, {30, Form::Quantized},
                                            {41, Form::Tensor}, {42, Form::Tuple}};

inline constexpr FormLayout kBuiltinTypes[] = {
    {0, Form::Integer}, {9, Form::Complex}, {13, Form::Tensor}, {14, Form::EncodedTensor}, {15, Form::Tuple}};

}  // namespace treadle::bytecode
