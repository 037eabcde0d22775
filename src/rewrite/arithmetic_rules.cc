#include "graph/analysis.h"
#include "rewrite/rules.h"

namespace treadle {
namespace {

using enum ScalarOp;

Rewritten constant_goes_right(const op::Elementwise& op, const Match& match) {
  const bool commutes =
      op.function == Add || op.function == Multiply || op.function == And || op.function == Or || op.function == Xor;
  if (!commutes || !splat_of(match.operand(0)) || splat_of(match.operand(1))) return {};
  return match.builder.apply(op.function, {match.operand(1), match.operand(0)});
}

Rewritten neutral_operand(const op::Elementwise& op, const Match& match) {
  const std::optional<double> right = match.node.operands.size() == 2 ? real_splat(match.operand(1)) : std::nullopt;
  if (!right) return {};
  const Value left = match.operand(0);
  const bool is_bool = left.element() == ElementType::Bool;
  switch (op.function) {
    case Add:
    case Subtract: return right == 0 && match.may_reassociate() ? left : Value();  // -0 + 0 is +0.
    case And:
    case Or:
      if (right != 0 && !is_bool) return {};
      return (right == 0) == (op.function == Or) ? left : match.operand(1);
    case NotEqual: return is_bool && right == 0 ? left : Value();
    case Xor:
    case ShiftLeft:
    case ShiftRightLogical:
    case ShiftRightArithmetic: return right == 0 ? left : Value();
    case Multiply:
    case Divide:
    case Power: return right == 1 ? left : Value();
    default: return {};
  }
}

Rewritten divide_by_constant(const op::Elementwise& op, const Match& match) {
  const std::optional<double> divisor = op.function == Divide ? real_splat(match.operand(1)) : std::nullopt;
  if (!divisor || !is_native_float(match.type().element) || !std::isnormal(static_cast<float>(1 / *divisor))) return {};
  int exponent = 0;
  const bool is_exact = std::abs(std::frexp(*divisor, &exponent)) == 0.5;
  if (match.options.strict && !is_exact) return {};
  return match.builder.apply(Multiply, {match.operand(0), match.builder.splat(match.type(), 1 / *divisor)});
}

Rewritten small_power(const op::Elementwise& op, const Match& match) {
  const std::optional<double> exponent = op.function == Power ? real_splat(match.operand(1)) : std::nullopt;
  const Value base = match.operand(0);
  if (exponent == 2) return match.builder.apply(Multiply, {base, base});
  if (!exponent || !is_native_float(base.element())) return {};
  if (exponent == -1) return match.builder.apply(Divide, {match.builder.splat(match.type(), 1), base});
  if (exponent == 3 && !match.options.strict)
    return match.builder.apply(Multiply, {match.builder.apply(Multiply, {base, base}), base});
  return {};
}

Rewritten power_by_square_root(const op::Elementwise& op, const Match& match) {
  const double exponent = op.function == Power ? real_splat(match.operand(1)).value_or(0) : 0;
  const Value base = match.operand(0);
  if ((std::abs(exponent) != 0.5 && std::abs(exponent) != 1.5) || !is_native_float(base.element())) return {};
  if (match.options.strict || !match.options.has_fma) return {};
  Builder& builder = match.builder;
  // Unlike a square root, a power takes -0 and -infinity for their magnitudes.
  const Value magnitude = builder.apply(Abs, {base});
  const Value is_infinite = builder.apply(Equal, {magnitude, builder.scalar(base.element(), INFINITY)});
  const Value root = builder.apply(Abs, {builder.apply(Sqrt, {builder.select(is_infinite, magnitude, base)})});
  const Value power = std::abs(exponent) == 1.5 ? builder.apply(Multiply, {root, magnitude}) : root;
  if (exponent > 0) return power;
  const Value inverse = builder.apply(Divide, {builder.scalar(base.element(), 1), power});
  if (exponent == -0.5) return inverse;
  // Three roundings would be more than 2 ulp, so that of the product is taken out again.
  const Value excess = builder.apply(MultiplyAdd, {builder.apply(Negate, {root}), magnitude, power});
  const Value refined = builder.apply(MultiplyAdd, {builder.apply(Multiply, {excess, inverse}), inverse, inverse});
  return builder.select(builder.apply(IsFinite, {refined}), refined, inverse);
}

Rewritten undone(const op::Elementwise& op, const Match& match) {
  const Value operand = match.operand(0);
  if ((op.function == Convert || op.function == Bitcast) && operand.element() == op.result) return operand;
  const bool is_involution = op.function == Negate || op.function == Not || op.function == Bitcast;
  return is_involution && operand->is(op.function) && operand->operands[0].element() == op.result &&
                 op.result != ElementType::F8E8M0FNU
             ? operand->operands[0]
             : Value();
}

Rewritten known_select(const op::Elementwise& op, const Match& match) {
  if (op.function != Select) return {};
  const Value condition = match.operand(0), if_true = match.operand(1), if_false = match.operand(2);
  if (if_true == if_false) return if_true;
  if (const auto truth = integer_splat(condition)) return *truth ? if_true : if_false;
  return condition->is(Not) ? match.builder.select(condition->operands[0], if_false, if_true) : Value();
}

// Computes on the small arrays, and broadcasts the result.
Rewritten before_broadcast(const op::Elementwise& op, const Match& match) {
  const Values& operands = match.node.operands;
  if (!std::ranges::all_of(operands, [](Value operand) { return operand->is<op::Broadcast>(); })) return {};
  const auto mapping_of = [](Value operand) -> const Dims& { return operand->as<op::Broadcast>()->mapping; };
  Dims varying = mapping_of(std::ranges::max(operands, {}, [&](Value operand) { return mapping_of(operand).size(); }));
  for (Value operand : operands) {
    for (int64_t d : mapping_of(operand)) {
      if (std::ranges::count(varying, d) > 0) continue;
      varying.insert(std::ranges::find_if(varying, [&](int64_t other) { return other > d; }), d);
    }
  }
  const Dims dims = pick(match.type().dims, varying);
  const bool has_one_order = std::ranges::all_of(
      operands, [&](Value operand) { return mapping_of(operand).empty() || mapping_of(operand) == varying; });
  if (!has_one_order && product(dims) == match.type().size()) return {};
  Values sources;
  for (Value operand : operands) {
    Dims mapping = mapping_of(operand);
    for (int64_t& d : mapping) d = std::ranges::find(varying, d) - varying.begin();
    sources.push_back(match.builder.broadcast(operand->operands[0], dims, mapping));
  }
  return match.builder.broadcast(match.builder.add(op, sources), match.type().dims, varying);
}

// Differentiating a broadcast along a dim that is 1 long makes these.
Rewritten reduce_of_one(const op::Reduce& reduce, const Match& match) {
  const std::optional<ScalarOp> function = binary_function(*match.node.regions[0]);
  if (!function || product(pick(match.operand(0).dims(), reduce.dims)) != 1) return {};
  return match.builder.apply(*function, {match.operand(1), match.builder.reshape(match.operand(0), match.type().dims)});
}

constexpr Rule kRules[] = {
    {"constant-goes-right", on<op::Elementwise, constant_goes_right>},
    {"neutral-operand", on<op::Elementwise, neutral_operand>},
    {"divide-by-constant", on<op::Elementwise, divide_by_constant>},
    {"small-power", on<op::Elementwise, small_power>},
    {"power-by-square-root", on<op::Elementwise, power_by_square_root>},
    {"undone", on<op::Elementwise, undone>},
    {"known-select", on<op::Elementwise, known_select>},
    {"before-broadcast", on<op::Elementwise, before_broadcast>},
    {"reduce-of-one", on<op::Reduce, reduce_of_one>},
};

}  // namespace

std::span<const Rule> arithmetic_rules() { return kRules; }

}  // namespace treadle
