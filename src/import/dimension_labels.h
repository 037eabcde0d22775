#pragma once

#include <array>
#include <string_view>

#include "import/source.h"

namespace treadle {

// The dimension numbers of a convolution, from one character per dim of its input, kernel and result: "b01f", "01io"
// and "b01f". A dim that no character names is left out, for the verifier to report.
source::Attribute::Dictionary convolution_dimensions(const std::array<std::string_view, 3>& labels);

}  // namespace treadle
