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

// The dims of an output's `visited()` along which order matters, as variables of its nest.
VariableSet sequential_variables(const Output& output);

// Fills in a contraction's domain, and its views, which look through the ops that packing can do for nothing.
void find_views(Step& contraction, Sources& sources);

// By operand: the states that a loop fills without reading them, as a scan does its outputs, so that their initial
// values need not be written.
std::vector<bool> find_filled_states(const Node& loop);

}  // namespace treadle
