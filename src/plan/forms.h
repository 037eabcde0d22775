// How each node can be computed, as far as the node and its operands tell. Fusion chooses among what is left open.
#pragma once

#include "plan/schedule.h"

namespace treadle {

enum class Form : uint8_t {
  Given,     // A parameter, a constant or an empty array.
  Renaming,  // Only renames positions, so inlining it costs nothing.
  Fusible,   // Each element can be computed on its own.
  InPlace,   // Changes part of its first operand.
  Folding,   // A reduction or cumulative reduction with loops of its own.
  Opaque,    // A contraction, a call or control flow.
};

// By node id. Values of up to `register_limit` elements may be held in registers.
std::vector<Form> find_forms(const Graph& graph, int64_t register_limit);

}  // namespace treadle
