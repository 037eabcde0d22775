#pragma once

#include <string_view>

#include "import/source.h"

namespace treadle {

// Reads the text of a StableHLO or CHLO attribute: an enum, "comparison_direction GT", or a struct,
// "gather<offset_dims = [1], index_vector_dim = 2>". Those that cannot change a result come back absent.
source::Attribute parse_struct_attribute(std::string_view text, const Location& location);

}  // namespace treadle
