// What each source op becomes in the graph: one table of rules per family of ops.
#pragma once

#include <functional>

#include "import/lower/site.h"

namespace treadle::lower {

constexpr int kVariadic = -1;

struct Rule {
  std::string name;  // For a custom call that we expand ourselves, "@" and its target.
  int arity;
  std::function<Values(const Site&)> lower;
};
using Rules = std::vector<Rule>;

// Throws Unsupported if there is no rule of that name.
Values apply_rule(std::string_view name, const Site& site);
bool has_rule(std::string_view name);

Rules elementwise_rules();
Rules movement_rules();
Rules reduction_rules();
Rules linear_algebra_rules();
Rules control_flow_rules();
Rules collective_rules();
Rules sharding_rules();
Rules random_rules();
Rules chlo_rules();
Rules halo_rules();
Rules custom_call_rules();

// What several families share.

inline Values identity(const Site& site) { return site.operands(); }
// The "value" attribute of the op.
Value constant(const Site& site);
// Integers that order as floats do under IEEE 754's totalOrder. Other types are their own keys.
Array total_order_key(Array x);
// Sets the window's `low` and `high` from a list of pairs, or to zero if it is empty.
void set_padding(const Site& site, const Dims& pairs, op::WindowShape& window);
Value call_with_side_effect(const Site& site, std::string target, CallAttributes attributes, const Values& operands,
                            std::optional<TensorType> result = {});

}  // namespace treadle::lower
