#include "import/dimension_labels.h"

namespace treadle {

source::Attribute::Dictionary convolution_dimensions(const std::array<std::string_view, 3>& labels) {
  struct Role {
    int array;
    char label;
    const char* name;
  };
  constexpr Role kRoles[] = {{0, 'b', "input_batch_dimension"},          {0, 'f', "input_feature_dimension"},
                             {1, 'i', "kernel_input_feature_dimension"}, {1, 'o', "kernel_output_feature_dimension"},
                             {2, 'b', "output_batch_dimension"},         {2, 'f', "output_feature_dimension"}};
  constexpr std::array kSpatialNames{"input_spatial_dimensions", "kernel_spatial_dimensions",
                                     "output_spatial_dimensions"};

  source::Attribute::Dictionary entries;
  for (const auto& [array, label, name] : kRoles)
    if (const size_t dim = labels[array].find(label); dim != std::string_view::npos)
      entries.emplace_back(name, source::Attribute::of(static_cast<int64_t>(dim)));
  for (size_t array = 0; array < labels.size(); ++array) {
    Dims spatial;
    for (char digit = '0'; digit <= '9' && labels[array].find(digit) != std::string_view::npos; ++digit)
      spatial.push_back(static_cast<int64_t>(labels[array].find(digit)));
    entries.emplace_back(kSpatialNames[array], source::Attribute::of(spatial));
  }
  return entries;
}

}  // namespace treadle
