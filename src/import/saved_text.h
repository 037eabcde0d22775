// Recovers a program from a text file as people save it. Line numbers are preserved.
#pragma once

#include <string>
#include <string_view>

#include "support/error.h"

namespace treadle {

// UTF-8 without a byte-order mark, from UTF-8 or UTF-16.
std::string decode_text(std::string_view bytes);

bool is_hlo_text(std::string_view text);

// Blanks what surrounds the top-level ops of MLIR text, such as log lines and Markdown fences, and refuses brackets
// nested so deep that MLIR's parser would overflow the stack. `file` is the place of the first line.
void isolate_mlir(std::string& text, Location file);
// The same refusal, for a piece of MLIR text on its own.
void check_nesting(std::string_view text);

// Rewrites hexadecimal i1 constants that spend a byte on each element to the packed form, the only one MLIR 22 reads.
void pack_boolean_constants(std::string& text);

}  // namespace treadle
