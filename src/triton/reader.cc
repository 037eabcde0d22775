// Functions, regions and control flow. The other ops have rules (site.h).
#include "triton/reader.h"

#include <unordered_map>
#include <utility>

#include "triton/site.h"

namespace treadle::triton {
namespace {

using enum ElementType;
using TypeKind = syntax::Type::Kind;
using Region = std::vector<syntax::Block>;

// Calls and jumps can multiply without making any op that the builder would count.
constexpr int kMostBlocks = 200'000;

const Rule* find_rule(std::string_view name) {
  // Never destroyed, since another thread may be compiling when the process exits.
  static const auto& by_name = *[] {
    auto* rules = new std::map<std::string_view, Rule>;
    for (const auto family : {arithmetic_rules, tensor_rules, memory_rules})
      for (const Rule& rule : family()) rules->emplace(rule.name, rule);
    return rules;
  }();
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : &found->second;
}

Ids parts_of(const Items& items, Ids parts = {}) {
  for (const Item& item : items) parts.insert(parts.end(), item.parts.begin(), item.parts.end());
  return parts;
}

// Items of the same types, made of the last of `parts`.
Items with_parts(Items items, const Ids& parts) {
  auto next = parts.end() - std::ssize(parts_of(items));
  for (Item& item : items)
    for (Id& part : item.parts) part = *next++;
  return items;
}

Items from(const Items& items, size_t first) {
  return {items.begin() + static_cast<int64_t>(std::min(first, items.size())), items.end()};
}

// Integers have no sign in Triton IR, and it holds a bool in a byte.
bool holds(ElementType array, ElementType declared) {
  return array == declared ||
         (is(array, kBool | kInteger) && is(declared, kBool | kInteger) && byte_width(array) == byte_width(declared));
}

// Whether a parameter can take an array of this type, or else a number that the call gives.
bool fits(const TensorType& actual, bool is_scalar, const syntax::Type& declared) {
  if (declared.kind == TypeKind::Descriptor)
    return !is_scalar && holds(actual.element, declared.element) && actual.dims.size() == declared.dims.size();
  const bool is_number = declared.kind == TypeKind::Number;
  if (!declared.dims.empty() || (is_number && actual.size() != 1)) return false;
  if (!is_scalar) return holds(actual.element, declared.element);
  return is_number && is(actual.element, kBool | kInteger | (is(declared.element, kFloat) ? kFloat : 0));
}

class Reader {
 public:
  explicit Reader(const UserKernel& kernel) : kernel_(kernel), file_(syntax::parse(kernel.source)) {
    collect_functions(file_.ops, "");
  }

  Program run() {
    const auto found = functions_.find(kernel_.name);
    if (found == functions_.end())
      throw InvalidInput("its source has no such tt.func, only [{}]", fmt::join(std::views::keys(functions_), ", "));
    module_ = kernel_.name.substr(0, kernel_.name.size() - found->second->symbol.size());
    call(*found->second, parameters(*found->second));
    return builder_.finish();
  }

 private:
  // Under names such as "inner::kernel". The outermost module does not count.
  void collect_functions(const std::vector<syntax::Op>& ops, const std::string& prefix) {
    for (const syntax::Op& op : ops) {
      if (op.regions.empty()) continue;
      if (op.name == "tt.func") functions_[prefix + op.symbol] = &op;
      if (op.name.ends_with("module"))
        collect_functions(op.regions[0][0].ops, &ops == &file_.ops ? "" : prefix + op.symbol + "::");
    }
  }

  // The number that the call gives for a parameter, if any.
  const Tensor* given_scalar(const syntax::Op& function, size_t position) const {
    for (const auto& [name, value] : kernel_.scalars)
      if (name == std::to_string(position) || name == function.bound[position]) return std::get_if<Tensor>(&value);
    return nullptr;
  }

  Id scalar_parameter(const syntax::Type& type, const Tensor& given) {
    const bool is_float = is(given.type().element, kFloat);
    if (is(type.element, kFloat))
      return builder_.number(type.element, is_float ? given.number(0) : static_cast<double>(given.integer(0)));
    return builder_.bits(type.element, given.integer(0));
  }

  Id array_parameter(const syntax::Type& type, int64_t position) {
    const Id address = builder_.add({.kind = Kind::Parameter, .number = position}, {kPointer, {}});
    if (type.kind != TypeKind::Number) return address;
    return builder_.access({.kind = Kind::Load, .operands = {address, builder_.bits(Bool, 1)}}, type.element)[0];
  }

  // A descriptor is of a whole array, and Triton follows it with parameters for that array's sizes and strides.
  Items descriptor_parameters(std::span<const syntax::Type> types, int64_t position) {
    const Dims& dims = kernel_.parameters[position].dims;
    Items items{{types[0], {array_parameter(types[0], position)}}};
    for (const int64_t number : joined(dims, row_major_strides(dims))) {
      const syntax::Type& type = types[items.size()];
      if (type.kind != TypeKind::Number || !type.dims.empty())
        throw InvalidInput("a descriptor is not followed by its sizes and strides");
      items[0].parts.push_back(builder_.bits(S64, number));
      items.push_back({type, {builder_.bits(type.element, number)}});
    }
    items[0].parts.push_back(builder_.bits(Bool, 0));
    return items;
  }

  Items parameters(const syntax::Op& function) {
    const std::span<const syntax::Type> types = function.types;
    int64_t count = std::ssize(function.bound);
    for (const syntax::Type& type : types) count -= type.kind == TypeKind::Descriptor ? 2 * std::ssize(type.dims) : 0;
    const size_t given = kernel_.parameters.size() + kernel_.scalars.size();
    if (types.size() != function.bound.size() || given != count)
      throw InvalidInput("it has {} parameters, but is given {}", count, given);
    Items items;
    for (int64_t arrays = 0; items.size() < types.size();) {
      const size_t position = items.size();
      const syntax::Type& type = types[position];
      const std::string name = fmt::format("parameter {} (%{})", position, function.bound[position]);
      const Tensor* scalar = given_scalar(function, position);
      if (!scalar && arrays == std::ssize(kernel_.parameters)) throw InvalidInput("{} is given no value", name);
      const TensorType& actual = scalar ? scalar->type() : kernel_.parameters[arrays];
      if (!fits(actual, scalar != nullptr, type) || position + 2 * type.dims.size() >= types.size())
        throw InvalidInput("{} has the type {}, but is given {}", name, to_string(type), actual);
      if (type.kind == TypeKind::Descriptor)
        std::ranges::move(descriptor_parameters(types.subspan(position), arrays++), std::back_inserter(items));
      else
        items.push_back({type, {scalar ? scalar_parameter(type, *scalar) : array_parameter(type, arrays++)}});
    }
    return items;
  }

  Items call(const syntax::Op& function, const Items& arguments) {
    auto callers_values = std::exchange(values_, {});
    Items results = run_region(function.regions[0], function.bound, arguments);
    values_ = std::move(callers_values);
    return results;
  }

  void bind(const std::vector<std::string>& names, const Items& items, std::vector<std::string>& bound) {
    builder_.require(names.size() == items.size(), "{} values are given {} names", items.size(), names.size());
    for (size_t i = 0; i < names.size(); ++i) {
      builder_.require(values_.emplace(names[i], items[i]).second, "%{} is defined twice", names[i]);
      bound.push_back(names[i]);
    }
  }

  Items operands_of(const syntax::Op& op) const {
    Items items;
    for (const std::string& name : op.operands) {
      const auto found = values_.find(name);
      builder_.require(found != values_.end(), "%{} is not defined here", name);
      items.push_back(found->second);
    }
    return items;
  }

  // `names` are for the arguments, unless the first block has its own.
  Items run_region(const Region& region, const std::vector<std::string>& names, const Items& arguments) {
    return run_block(region, region[0], region[0].label.empty() ? names : region[0].arguments, arguments);
  }

  // Gives what the region returns or yields.
  Items run_block(const Region& region, const syntax::Block& block, const std::vector<std::string>& names,
                  const Items& arguments) {
    if (++depth_ > syntax::kDeepestNesting)
      throw Unsupported(builder_.location, "calls, regions and jumps are nested more than {} deep; is there a cycle?",
                        syntax::kDeepestNesting);
    if (++blocks_read_ > kMostBlocks)
      throw ResourceExhausted(builder_.location, "with its calls inlined, it has more than {} blocks", kMostBlocks);
    std::vector<std::string> bound;
    bind(names, arguments, bound);
    Items results;
    for (const syntax::Op& op : block.ops) {
      const Location location = builder_.location = file_.location_of(op);
      const Site site(builder_, op, operands_of(op), kernel_.grid);
      if (op.name.ends_with(".return") || op.name == "scf.yield" || op.name == "scf.condition") {
        results = site.operands;
      } else if (op.name == "cf.br" || op.name == "cf.cond_br") {
        results = jump(site, region);
      } else {
        const Items items = lower(site);
        builder_.location = location;
        check_result_types(op, items);
        bind(op.results, items, bound);
      }
    }
    for (const std::string& name : bound) values_.erase(name);
    --depth_;
    return results;
  }

  void check_result_types(const syntax::Op& op, const Items& results) const {
    if (op.result_types.size() != results.size()) return;
    for (size_t i = 0; i < results.size(); ++i)
      builder_.require(results[i].type == op.result_types[i], "{} gives {}, but {} is declared", op.name,
                       to_string(results[i].type), to_string(op.result_types[i]));
  }

  void require_alike(const Items& a, const Items& b) const {
    builder_.require(std::ranges::equal(a, b, {}, &Item::type, &Item::type),
                     "the values that meet after a branch or in a loop differ in their types");
  }

  Items lower(const Site& site) {
    const std::string& name = site.op.name;
    if (const Rule* rule = find_rule(name)) return rule->lower(site);
    if (name == "scf.for") return counted_loop(site);
    if (name == "scf.while") return while_loop(site);
    if (name == "scf.if") return branch(site.number(0), [&](size_t side) { return optional_region(site, side); });
    if (name == "tt.reduce" || name == "tt.scan") return combine(site);
    if (name != "tt.call") throw Unsupported(builder_.location, "the op {} is not supported", name);
    const auto callee = functions_.find(module_ + site.op.symbol);
    builder_.require(callee != functions_.end(), "there is no tt.func @{} with a body", site.op.symbol);
    return call(*callee->second, site.operands);
  }

  static const Region& region(const Site& site, size_t position) {
    site.require(position < site.op.regions.size(), "lacks a region");
    return site.op.regions[position];
  }

  Items optional_region(const Site& site, size_t position) {
    return position < site.op.regions.size() ? run_region(site.op.regions[position], {}, {}) : Items();
  }

  Items branch(Id condition, FunctionRef<Items(size_t side)> run_side) {
    std::array<Items, 2> sides;
    const Ids parts = builder_.branch(
        condition, [&](const Ids&) { return parts_of(sides[0] = run_side(0)); },
        [&](const Ids&) { return parts_of(sides[1] = run_side(1)); });
    require_alike(sides[0], sides[1]);
    return with_parts(sides[0], parts);
  }

  // Triton jumps only to return early, so each way is simply followed to the end of the function.
  Items jump(const Site& site, const Region& blocks) {
    const std::vector<syntax::Op::Successor>& successors = site.op.successors;
    site.require(successors.size() == (site.op.name == "cf.br" ? 1 : 2), "has the wrong number of labels");
    const auto follow = [&](size_t side) {
      const auto block = std::ranges::find(blocks, successors[side].label, &syntax::Block::label);
      builder_.require(block != blocks.end(), "there is no block ^{}", successors[side].label);
      Items arguments = site.operands;
      if (side + 1 < successors.size()) arguments.resize(successors[side + 1].first_operand);
      return run_block(blocks, *block, block->arguments, from(arguments, successors[side].first_operand));
    };
    return successors.size() == 1 ? follow(0) : branch(site.number(0), follow);
  }

  // `next` takes the states after the condition, and gives a condition and such states.
  Items loop(const Items& initial, FunctionRef<Items(const Items&)> next) {
    builder_.require(!initial.empty(), "a loop has no condition");
    const Items states = from(initial, 1);
    return with_parts(states, builder_.loop(parts_of(initial), [&](const Ids& parts) {
      const Items results = next(with_parts(states, parts));
      require_alike(initial, results);
      return parts_of(results);
    }));
  }

  Items counted_loop(const Site& site) {
    const Id end = site.number(1), step = site.number(2);
    const bool is_unsigned = std::ranges::count(site.op.words, "unsigned") > 0;
    const auto counted = [&](Id counter, const Items& carried) {
      const Id goes_on =
          builder_.apply(ScalarOp::Less, is_unsigned ? Ids{as_unsigned(builder_, counter), as_unsigned(builder_, end)}
                                                     : Ids{counter, end});
      Items states{site.item(goes_on), site.item(counter)};
      states.insert(states.end(), carried.begin(), carried.end());
      return states;
    };
    return from(loop(counted(site.number(0), from(site.operands, 3)),
                     [&](const Items& states) {
                       const Items carried = run_region(region(site, 0), site.op.bound, states);
                       return counted(builder_.apply(ScalarOp::Add, {states[0].parts[0], step}), carried);
                     }),
                1);
  }

  // The test is read twice: before the loop, and at the end of its body.
  Items while_loop(const Site& site) {
    const auto test = [&](const Items& arguments) { return run_region(region(site, 0), site.op.bound, arguments); };
    return loop(test(site.operands),
                [&](const Items& states) { return test(run_region(region(site, 1), {}, states)); });
  }

  Items combine(const Site& site) {
    const auto numbers = [&](const Ids& values) {
      Items items;
      for (const Id value : values) items.push_back(site.item(value));
      return items;
    };
    return numbers(
        builder_.combine({.kind = site.op.name == "tt.scan" ? Kind::Scan : Kind::Reduce,
                          .operands = site.numbers(),
                          .number = site.integer("axis"),
                          .is_reversed = site.attribute("reverse") == "true"},
                         [&](const Ids& pairs) { return parts_of(run_region(region(site, 0), {}, numbers(pairs))); }));
  }

  const UserKernel& kernel_;
  const syntax::File file_;
  std::map<std::string, const syntax::Op*, std::less<>> functions_;
  std::string module_;  // What the names of the kernel's neighbours start with.
  Builder builder_;
  std::unordered_map<std::string, Item> values_;  // Those in sight.
  int depth_ = 0, blocks_read_ = 0;
};

}  // namespace

Program read(const UserKernel& kernel) { return Reader(kernel).run(); }

}  // namespace treadle::triton
