// Ops about placement. A program runs whole on one device, so an annotation means nothing, and a collective has only
// itself to talk to.
#include "import/lower/rules.h"

namespace treadle::lower {
namespace {

void require_one_device(const Site& site) {
  int64_t devices = site.importer().program().device_count;
  if (const std::optional<Dims> groups = site.attribute("replica_groups").integers())
    devices = std::max(devices, std::ssize(*groups));
  if (const std::optional<Dims> pairs = site.attribute("source_target_pairs").integers())
    for (const int64_t device : *pairs) devices = std::max(devices, std::min<int64_t>(device, INT32_MAX) + 1);
  if (devices > 1) site.unsupported(fmt::format("over {} devices", devices));
}

// A reducing collective may widen its operands.
Values collective(const Site& site) {
  require_one_device(site);
  Values results;
  for (size_t i = 0; i < site.operands().size(); ++i)
    results.push_back(site.builder().convert(site.operand(i), site.declared(i).element));
  return results;
}

// A device that nothing is sent to gets zeros.
Values collective_permute(const Site& site) {
  require_one_device(site);
  if (!site.integers("source_target_pairs").empty()) return site.operands();
  return {site.builder().splat(site.operand(0).type(), 0)};
}

Values device_number(const Site& site) {
  require_one_device(site);
  return {site.builder().integer(ElementType::U32, 0)};
}

Values manual_computation(const Site& site) {
  require_one_device(site);
  return site.importer().inline_block(site.block(0), site.operands());
}

Values nothing(const Site& /*site*/) { return {}; }

}  // namespace

Rules device_rules() {
  Rules rules = {
      {"collective_permute", 1, collective_permute},
      {"partition_id", 0, device_number},
      {"replica_id", 0, device_number},
      {"sdy.manual_computation", kVariadic, manual_computation},
      {"sdy.constant", 0, [](const Site& site) { return Values{constant(site)}; }},
      {"sdy.sharding_group", kVariadic, nothing},
      {"@xla.sdy.ShardingGroup", kVariadic, nothing},
      {"@CustomSPMDPartitioning", kVariadic,
       [](const Site& site) { return site.importer().call(site.called_function(), site.operands()); }},
  };
  for (const char* name : {"all_gather", "all_reduce", "all_to_all", "collective_broadcast", "collective_reduce",
                           "cross-replica-sum", "reduce_scatter", "@SPMDFullToShardShape", "@SPMDShardToFullShape",
                           "@xla.sdy.GlobalToLocalShape", "@xla.sdy.LocalToGlobalShape"})
    rules.emplace_back(name, kVariadic, collective);
  for (const char* name :
       {"sdy.data_flow_edge", "sdy.propagation_barrier", "sdy.reshard", "sdy.sharding_constraint", "@Sharding",
        "@InspectSharding", "@xla.sdy.FuncResultSharding", "@xla.sdy.PropagationBarrier", "@LayoutConstraint",
        "@annotate_device_placement", "@MoveToDevice", "@MoveToHost"})
    rules.emplace_back(name, kVariadic, identity);
  return rules;
}

}  // namespace treadle::lower
