// Reads portable StableHLO: the VHLO dialect, with Shardy's ops, in MLIR's bytecode.
//
// MLIR has a reader, but it trusts its input: a file with one byte changed can corrupt the heap or hang it. This one
// checks every count and index, and needs no context, which also makes it the faster.
#pragma once

#include <string>
#include <string_view>

#include "import/source.h"

namespace treadle::bytecode {

bool has_magic(std::string_view bytes);
source::Program read(std::string_view bytes, const std::string& file_name);

}  // namespace treadle::bytecode
