#include "import/lower/shardings.h"

#include <algorithm>
#include <utility>

#include "import/lower/rules.h"
#include "import/sharding_text.h"
#include "support/scanner.h"

namespace treadle::lower {
namespace {

using source::Attribute;

bool is_sharded(const Site& site) { return site.importer().program().partitions > 1; }

// A module that has been through HLO has Shardy's attributes as strings, under other names.
std::string_view exported(const Attribute& attributes, std::string_view name) {
  return attributes["mhlo.frontend_attributes"][fmt::format("xla.sdy.{}", name)].text();
}

// One for each of `count` arrays, or none.
Annotations annotations_in(const Attribute& attributes, size_t count, const source::Program& program,
                           const Location& location) {
  Annotations annotations;
  for (const std::string_view text :
       {attributes["sdy.sharding"].text(), attributes["sharding"].text(), exported(attributes, "sharding")})
    if (!text.empty()) annotations = parse_shardy(text, "", program, location);
  if (const std::string_view text = attributes["mhlo.sharding"].text(); annotations.empty() && !text.empty())
    annotations = parse_xla_sharding(text, program, location);
  if (annotations.size() == 1 && count > 1) annotations.resize(count, Annotation(annotations[0]));
  if (!annotations.empty() && annotations.size() < count)
    throw InvalidInput(location, "there are {} shardings for {} arrays", annotations.size(), count);
  return annotations;
}

Annotations annotations_of(const Site& site) {
  return annotations_in(site.op().attributes, site.declared_results().size(), site.importer().program(),
                        site.builder().location());
}

op::ShardingConstraint open_constraint(int rank) { return {.open_dims = sequence(rank)}; }

Value constrain(Builder& builder, Value value, const std::optional<op::ShardingConstraint>& constraint) {
  const bool means_something = constraint && (value.rank() > 0 || !constraint->sharding.unreduced.empty());
  return means_something ? builder.add(*constraint, {value}) : value;
}

// XLA's form lists its open dims apart, as "unspecified_dims=[1,2]".
Dims unspecified_dims(const Site& site) {
  Scanner scanner(site.attribute("backend_config").text(), site.builder().location());
  return scanner.consume("unspecified_dims=") ? scanner.integers("[", "]") : Dims();
}

// A call that is pinned to one device runs there alone, and tells the others its results.
Values on_one_device(const Site& site, int64_t device) {
  Importer& importer = site.importer();
  const DeviceAxes all{{importer.program().partitions, 1}};
  site.require(device >= 0 && device < all[0].size, "is pinned to device {} of {}", device, all[0].size);
  ClosedRegions branches = importer.close(2, {}, [&](size_t branch, const Values&) {
    Values values;
    if (branch == 0) {
      for (const Value operand : site.operands()) values.push_back(site.reach(operand));
      return apply_rule(site.op().name, site.with(values, site.op().attributes));
    }
    for (size_t i = 0; i < site.declared_results().size(); ++i)
      values.push_back(site.builder().zeros(site.static_result(i)));
    return values;
  });
  Builder& builder = site.builder();
  const Array number(builder, builder.add(op::DeviceNumber{importer.placement().devices}));
  branches.captures.insert(branches.captures.begin(), call(ScalarOp::Remainder, number, all[0].size) - device);
  Values results = builder.add(op::Case{}, branches.captures, branches.regions);
  for (Value& result : results) {
    if (result.element() != ElementType::Token) {
      if (device != 0) result = builder.add(op::CollectivePermute{{all, device, true}}, {result});
      result = builder.add(op::CollectiveBroadcast{{all}}, {result});
    }
    result = builder.add(op::ToWhole{}, {result});
  }
  return results;
}

// Manual computations.

// The part of a sharding that cuts `whole` into `block`.
Sharding manual_part(const Site& site, const Annotation& annotation, const Dims& whole, const Dims& block) {
  const Sharding given = annotation.constraint ? annotation.constraint->sharding : Sharding();
  Sharding manual{.device_order = given.device_order};
  site.require(whole.size() == block.size(), "cannot cut {} into blocks of {}", whole, block);
  for (size_t d = 0; d < whole.size(); ++d) {
    DeviceAxes axes = given.axes_of(d);
    const std::optional<DeviceAxes> leading = take_leading(axes, block[d] > 0 ? whole[d] / block[d] : 1);
    site.require(leading.has_value(), "has a sharding that does not cut {} into blocks of {}", whole, block);
    manual.dims.push_back(leading.value_or(DeviceAxes()));
  }
  std::ranges::copy_if(given.unreduced, std::back_inserter(manual.unreduced),
                       [&](DeviceAxis axis) { return std::ranges::count(annotation.manual, axis) > 0; });
  if (!manual.device_order.empty() && size_of(annotation.manual) < std::ssize(manual.device_order))
    site.unsupported("on some of the axes of a mesh with explicit device ids");
  return manual;
}

Value to_block(const Site& site, Value whole, const Annotation& annotation, const TensorType& block) {
  return site.builder().add(op::ToBlock{manual_part(site, annotation, whole.dims(), block.dims), annotation.manual},
                            {constrain(site.builder(), whole, annotation.constraint)});
}

Value to_whole(const Site& site, Value block, const Annotation& annotation, const TensorType& whole) {
  const op::ToWhole border{manual_part(site, annotation, whole.dims, block.dims()), site.importer().manual_axes()};
  return constrain(site.builder(), site.builder().add(border, {block}), annotation.constraint);
}

// `side` is "in_shardings" or "out_shardings".
Annotations border_annotations(const Site& site, std::string_view side, size_t count) {
  const auto text = [&](std::string_view name) {
    return site.attribute(name) ? site.attribute(name).text() : exported(site.op().attributes, name);
  };
  const Annotations annotations =
      parse_shardy(text(side), text("manual_axes"), site.importer().program(), site.builder().location());
  site.require(annotations.size() == count, "has {} {} for {} arrays", annotations.size(), side, count);
  return annotations;
}

Values enter(const Site& site, Values values, const std::vector<TensorType>& blocks) {
  site.require(blocks.size() == values.size(), "makes {} blocks of {} arrays", blocks.size(), values.size());
  const Annotations annotations = border_annotations(site, "in_shardings", values.size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = to_block(site, values[i], annotations[i], blocks[i]);
  DeviceAxes& manual = site.importer().manual_axes();
  if (!annotations.empty()) manual.insert(manual.end(), annotations[0].manual.begin(), annotations[0].manual.end());
  return values;
}

Values leave(const Site& site, Values values) {
  const Annotations annotations = border_annotations(site, "out_shardings", values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    for (const DeviceAxis axis : annotations[i].manual) std::erase(site.importer().manual_axes(), axis);
    values[i] = to_whole(site, values[i], annotations[i], site.static_result(i));
  }
  return values;
}

Values manual_computation(const Site& site) {
  Importer& importer = site.importer();
  if (!is_sharded(site)) return importer.inline_block(site.block(0), site.operands());
  const DeviceAxes outer = importer.manual_axes();
  const Values blocks = importer.inline_block(site.block(0), enter(site, site.operands(), site.block_parameters(0)));
  importer.manual_axes() = outer;
  return leave(site, blocks);
}

// In XLA's form, a border has the sharding of its result, and its operand has one of its own.
Annotation only_annotation(const Site& site) {
  const Annotations annotations = annotations_of(site);
  site.require(annotations.size() == 1, "needs a sharding");
  return annotations[0];
}

Values full_to_shard(const Site& site) {
  Annotation annotation{.manual = only_annotation(site).manual};
  if (const auto* constraint = site.operand(0)->as<op::ShardingConstraint>()) annotation.constraint = *constraint;
  return {to_block(site, site.operand(0), annotation, site.static_result())};
}

Values shard_to_full(const Site& site) {
  Annotation annotation = only_annotation(site);
  const DeviceAxes remaining = std::exchange(annotation.manual, {{site.importer().program().partitions, 1}});
  const Sharding manual = manual_part(site, annotation, site.static_result().dims, site.operand(0).dims());
  return {site.builder().add(op::ToWhole{manual, remaining}, site.operands())};
}

Values sharding_group(const Site& site) {
  const std::string_view text = exported(site.op().attributes, "sharding_group_id");
  const int64_t group = text.empty() ? site.integer("group_id", 0) : Scanner(text, site.builder().location()).integer();
  if (is_sharded(site)) site.builder().add(op::ShardAlike{group}, site.operands());
  return {};
}

Rule border(std::string name, int arity, Values (*lower)(const Site&)) {
  return {std::move(name), arity,
          [lower](const Site& site) { return is_sharded(site) ? lower(site) : site.operands(); }};
}

}  // namespace

Values apply_with_sharding(const Site& site) {
  const std::string& name = site.op().name;
  Annotations annotations = is_sharded(site) ? annotations_of(site) : Annotations();
  if (annotations.empty()) return apply_rule(name, site);
  const std::string_view target = site.attribute("call_target_name").text();
  const std::optional<int64_t> device = annotations[0].only_device;
  if (device && !target.empty() && !has_rule(fmt::format("@{}", target)) && site.importer().manual_axes().empty())
    return on_one_device(site, *device);

  Values results = apply_rule(name, site);
  for (size_t i = 0; i < std::min(results.size(), annotations.size()); ++i) {
    std::optional<op::ShardingConstraint>& constraint = annotations[i].constraint;
    if (constraint && constraint->open_dims.empty()) constraint->open_dims = unspecified_dims(site);
    results[i] = constrain(site.builder(), results[i], constraint);
  }
  return results;
}

std::vector<op::ShardingConstraint> constraints_of(const source::Program& program, const source::Function& function,
                                                   bool of_results, std::span<const TensorType> leaves) {
  const std::span<const Attribute> attributes =
      (of_results ? function.result_attributes : function.argument_attributes).items();
  std::vector<op::ShardingConstraint> constraints;
  for (size_t k = 0; const source::ValueId value : of_results ? function.body.results : function.body.arguments) {
    const size_t count = function.types[value]->leaves.size();
    const Annotations annotations =
        annotations_in(k < attributes.size() ? attributes[k] : Attribute(), count, program, function.location);
    for (size_t i = 0; i < count && constraints.size() < leaves.size(); ++i) {
      const TensorType& type = leaves[constraints.size()];
      const op::ShardingConstraint open = open_constraint(type.rank());
      const Sharding& sharding =
          constraints.emplace_back(annotations.empty() ? open : annotations[i].constraint.value_or(open)).sharding;
      if (!sharding.dims.empty() && std::ssize(sharding.dims) != type.rank())
        throw InvalidInput(function.location, "{} {} has a sharding of rank {} for {}",
                           of_results ? "result" : "argument", k, sharding.dims.size(), type);
    }
    ++k;
  }
  return constraints;
}

Values constrained(Importer& importer, const source::Function& function, bool are_results, Values values) {
  if (importer.program().partitions == 1) return values;
  const auto constraints = constraints_of(importer.program(), function, are_results, types_of(values));
  for (size_t i = 0; i < constraints.size(); ++i)
    if (constraints[i] != open_constraint(values[i].rank()))
      values[i] = constrain(importer.builder(), values[i], constraints[i]);
  return values;
}

Rules sharding_rules() {
  using S = const Site&;
  Rules rules = {
      {"sdy.manual_computation", kVariadic, manual_computation},
      border("@xla.sdy.GlobalToLocalShape", kVariadic,
             [](S site) { return enter(site, site.operands(), site.declared_results()); }),
      border("@xla.sdy.LocalToGlobalShape", kVariadic, [](S site) { return leave(site, site.operands()); }),
      border("@SPMDFullToShardShape", 1, full_to_shard),
      border("@SPMDShardToFullShape", 1, shard_to_full),
      {"sdy.sharding_group", 1, sharding_group},
      {"@xla.sdy.ShardingGroup", 1, sharding_group},
      {"sdy.constant", 0, [](S site) { return Values{constant(site)}; }},
      {"@CustomSPMDPartitioning", kVariadic,
       [](S site) { return site.importer().call(site.called_function(), site.operands()); }},
  };
  // All that these say, if anything, is the sharding of their result.
  for (const char* name :
       {"sdy.data_flow_edge", "sdy.propagation_barrier", "sdy.reshard", "sdy.sharding_constraint", "@Sharding",
        "@InspectSharding", "@xla.sdy.FuncResultSharding", "@xla.sdy.PropagationBarrier", "@LayoutConstraint",
        "@annotate_device_placement", "@MoveToDevice", "@MoveToHost"})
    rules.emplace_back(name, kVariadic, identity);
  return rules;
}

}  // namespace treadle::lower
