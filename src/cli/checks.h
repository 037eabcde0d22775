// Judging results: the check.* calls of StableHLO's tests, and comparison with the interpreter.
#pragma once

#include <optional>

#include "graph/graph.h"

namespace treadle::cli {

struct CheckFailed : RunFailed {
  using RunFailed::RunFailed;
};

// Registers handlers that throw CheckFailed.
void register_checks();
bool has_checks(const Graph& graph);

// What rounding may amount to in a program, going by its narrowest float type.
double default_tolerance(const Graph& graph);
double default_tolerance(std::span<const TensorType> types);
// How `actual` departs from `expected`, if it does: in any integer, or in a float by more than `tolerance` times the
// largest finite expected value.
std::optional<std::string> find_difference(const Tensor& actual, const Tensor& expected, double tolerance);

}  // namespace treadle::cli
