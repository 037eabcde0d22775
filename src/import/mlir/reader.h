// Reads StableHLO text through MLIR. No MLIR type appears outside this folder.
#pragma once

#include <string>
#include <string_view>

#include "import/source.h"

namespace treadle {

// The pretty or the generic form.
source::Program read_mlir_text(std::string text, const std::string& file_name);
// An attribute in MLIR's syntax, which is how other formats hold the configuration of a custom call. Absent if `text`
// is something else.
source::Attribute read_mlir_attribute(std::string_view text);

}  // namespace treadle
