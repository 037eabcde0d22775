#pragma once

#include <string>
#include <string_view>

#include "import/source.h"

namespace treadle::hlo {

// Reads HLO text as XLA and JAX print it, before or after optimisation. The entry computation becomes `main`.
source::Program read_text(std::string_view text, const std::string& file_name);

}  // namespace treadle::hlo
