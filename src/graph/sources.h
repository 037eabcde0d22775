// Ops as index maps: where one element of a result comes from. Fusion, in-place analysis and code generation all
// follow these, so an op that only moves data needs to be described nowhere else.
#pragma once

#include "graph/analysis.h"
#include "index/index.h"

namespace treadle {

// Where a condition fails, `at` may lie outside the value. Reading there is safe, and gives any value.
struct Source {
  Value value;
  Point at;
  std::vector<Bound> when;
};

struct Sources {
  // Movement: the first whose conditions hold. Elementwise, or a pointwise loop: the operands. Reduce: the initial
  // values, then the inputs for each reduced position in turn.
  std::vector<Source> data;
  // What the lookups in those points read. A lookup's table is the id of its value.
  std::vector<Source> indices;

  Index look_up(Value table, Point at, Range limits);
};

Sources sources_of(const Node& node, const Point& at);
// Whether each element is one of the first operand, under no condition and at no cost.
bool only_renames_positions(const Node& node);

// Where element `at` of an update goes.
Point update_position(const Node& update, const Point& at, Sources& sources);
// Likewise for a scatter, which drops the element unless the conditions hold.
Source scatter_position(const Node& scatter, const Point& at, Sources& sources);
// The element of a reduction's input at `kept` in the dims that remain and at `reduced` in the others.
Point reduction_input(const Node& reduce, const Point& kept, const Point& reduced);
Dims reduced_extents(const Node& reduce);

}  // namespace treadle
