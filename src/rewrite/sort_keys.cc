// A comparator of keys has two layers. Below, each value depends on only one of the two elements, and the values come
// in mirrored pairs. Above, pairs are compared, and the outcomes combined by logic. However that logic is spelt, it is
// a lexicographic order if some key decides it alone, and, where that key ties, another does, and so on.
#include "rewrite/sort_keys.h"

#include <algorithm>
#include <map>

#include "graph/analysis.h"
#include "graph/formula.h"

namespace treadle {
namespace {

using formula::Array;
using enum ElementType;

// Flags: the elements on which a value depends.
enum Sides : uint8_t { kNeither = 0, kFirst = 1, kSecond = 2, kBoth = 3 };
enum class Outcome : uint8_t { Less, Tie, Greater, Unknown };  // Of the first element's key against the second's.
using Truth = std::optional<bool>;

Truth compare(ScalarOp function, Outcome outcome) {
  if (outcome == Outcome::Unknown) return std::nullopt;
  if (outcome == Outcome::Tie) return function == ScalarOp::Equal || function == ScalarOp::LessEqual;
  return function == ScalarOp::NotEqual || (function != ScalarOp::Equal && outcome == Outcome::Less);
}

Truth combine(ScalarOp function, std::span<const Truth> x) {
  const bool known = std::ranges::all_of(x, &Truth::has_value);
  switch (function) {
    case ScalarOp::Not: return known ? Truth(!*x[0]) : std::nullopt;
    case ScalarOp::And: return x[0] == false || x[1] == false ? false : known ? Truth(true) : std::nullopt;
    case ScalarOp::Or: return x[0] == true || x[1] == true ? true : known ? Truth(false) : std::nullopt;
    case ScalarOp::Select: return x[0] ? x[*x[0] ? 1 : 2] : x[1] == x[2] ? x[1] : std::nullopt;
    case ScalarOp::Xor:
    case ScalarOp::NotEqual: return known ? Truth(x[0] != x[1]) : std::nullopt;
    case ScalarOp::Equal: return known ? Truth(x[0] == x[1]) : std::nullopt;
    default: return std::nullopt;
  }
}

struct Key {
  Value value;  // Of the first element.
  bool descending;
};

class Analysis {
 public:
  explicit Analysis(const Graph& comparator) : comparator_(comparator), facts_(comparator.nodes().size()) {}

  std::optional<std::vector<Key>> keys() {
    if (!is_elementwise(comparator_)) return std::nullopt;
    for (const Node* node : comparator_.nodes()) classify(*node);
    std::vector<Key> order;
    std::vector<Outcome> outcomes(candidates_.size(), Outcome::Unknown);
    while (evaluate(outcomes) != false) {
      const std::optional<Key> next = take_deciding_key(outcomes);
      if (!next) return std::nullopt;
      order.push_back(*next);
    }
    return order;
  }

  bool depends_on_second(const Node& node) const { return (facts_[node.id].sides & kSecond) != 0; }

 private:
  struct Facts {
    int sides = kNeither;
    int64_t formula = 0;  // The same for a value and its mirror image.
    int key = -1;         // For a comparison of a mirrored pair.
  };

  const Facts& of(Value value) const { return facts_[value->id]; }

  void classify(const Node& node) {
    Facts& facts = facts_[node.id];
    if (const auto* parameter = node.as<op::Parameter>()) {
      facts = {parameter->position % 2 == 0 ? kFirst : kSecond, -1 - parameter->position / 2};
      return;
    }
    Dims inputs;  // The operands' formulas, or a constant's bits.
    int64_t operation = -1;
    if (const auto* elementwise = node.as<op::Elementwise>()) {
      for (const Value operand : node.operands) {
        facts.sides |= of(operand).sides;
        inputs.push_back(of(operand).formula);
      }
      if (is_commutative(elementwise->function)) std::ranges::sort(inputs);
      if (is_comparison(elementwise->function)) facts.key = key_number(node.operands[0], node.operands[1]);
      operation = static_cast<int64_t>(elementwise->function);
    } else {
      const Tensor& constant = node.as<op::Constant>()->value;
      inputs.push_back(static_cast<int64_t>(constant.bits(0)));
      if (is(node.types[0].element, kComplex)) inputs.push_back(static_cast<int64_t>(constant.bits(1)));
    }
    const Dims spelling = joined(inputs, std::array{operation, static_cast<int64_t>(node.types[0].element)});
    facts.formula = formulas_.emplace(spelling, formulas_.size()).first->second;
  }

  int key_number(Value a, Value b) {
    if (of(a).sides == kSecond) std::swap(a, b);
    if (of(a).sides != kFirst || of(b).sides != kSecond || of(a).formula != of(b).formula) return -1;
    const auto [entry, is_new] = key_numbers_.emplace(of(a).formula, candidates_.size());
    if (is_new) candidates_.push_back(a);
    return entry->second;
  }

  // What the comparator answers for all elements whose keys compare so.
  Truth evaluate(std::span<const Outcome> outcomes) const {
    std::vector<Truth> truths(facts_.size());
    for (const Node* node : comparator_.nodes()) {
      if (node->types[0].element != Bool || node->is<op::Parameter>()) continue;
      if (const auto* constant = node->as<op::Constant>()) {
        truths[node->id] = constant->value.bits(0) != 0;
        continue;
      }
      const ScalarOp function = node->as<op::Elementwise>()->function;
      if (const int key = facts_[node->id].key; key >= 0) {
        Outcome outcome = outcomes[key];
        if (of(node->operands[0]).sides == kSecond && outcome != Outcome::Tie && outcome != Outcome::Unknown) {
          outcome = outcome == Outcome::Less ? Outcome::Greater : Outcome::Less;
        }
        truths[node->id] = compare(function, outcome);
      } else {
        std::array<Truth, 3> operands;
        std::ranges::transform(node->operands, operands.begin(), [&](Value operand) { return truths[operand->id]; });
        truths[node->id] = combine(function, std::span(operands).first(node->operands.size()));
      }
    }
    return truths[comparator_.results()[0]->id];
  }

  // Marks the key as tied. JAX spells the most significant key last, so the search begins there.
  std::optional<Key> take_deciding_key(std::vector<Outcome>& outcomes) const {
    for (size_t key = outcomes.size(); key-- > 0;) {
      if (outcomes[key] == Outcome::Tie) continue;
      outcomes[key] = Outcome::Less;
      const Truth if_less = evaluate(outcomes);
      outcomes[key] = Outcome::Greater;
      const Truth if_greater = evaluate(outcomes);
      const bool decides = if_less && if_greater && if_less != if_greater;
      outcomes[key] = decides ? Outcome::Tie : Outcome::Unknown;
      if (decides) return Key{candidates_[key], *if_greater};
    }
    return std::nullopt;
  }

  const Graph& comparator_;
  std::vector<Facts> facts_;
  std::map<Dims, int64_t> formulas_;
  std::map<int64_t, int> key_numbers_;
  Values candidates_;
};

// An unsigned integer of at least a byte that orders as `key` does. NaN, which has no place, goes last.
Array as_unsigned(Array key) {
  if (is(key.element(), kFloat)) key = key.as(key.element() == F64 ? F64 : F32);
  const int bits = std::max(bit_width(key.element()), 8);
  const ElementType type = integer_type(bits, /*is_signed=*/false);
  if (is(key.element(), kBool | kUnsigned)) return key.as(type);
  const auto bits_of = [&](Array value) { return value.with(value.builder->bitcast(value, type)); };
  const Array sign = key.with(key.builder->constant(Tensor::scalar_bits(type, uint64_t{1} << (bits - 1))));
  if (is(key.element(), kSigned)) return bits_of(key.as(integer_type(bits, /*is_signed=*/true))) ^ sign;
  const Array ordered = select(key < 0, ~bits_of(key), select(key > 0, bits_of(key) | sign, sign));
  return select(equal(key, key), ordered, ~sign | sign);
}

}  // namespace

Region sort_keys(const Graph& comparator, const Location& location) {
  Analysis analysis(comparator);
  const std::optional<std::vector<Key>> keys = analysis.keys();
  if (!keys) return nullptr;

  Builder builder(location);
  Values copies(comparator.nodes().size());
  for (size_t i = 0; i < comparator.parameters().size(); i += 2) {
    copies[comparator.parameters()[i]->id] = builder.parameter(comparator.parameters()[i].type());
  }
  for (const Node* node : comparator.nodes()) {
    if (node->is<op::Parameter>() || analysis.depends_on_second(*node)) continue;
    Values operands;
    for (const Value operand : node->operands) operands.push_back(copies[operand->id]);
    copies[node->id] = builder.add(node->operation, std::move(operands));
  }
  Values results;
  for (const auto [value, descending] : *keys) {
    const Array key(builder, copies[value->id]);
    for (const Array part : is(key.element(), kComplex)
                                ? std::vector{call(ScalarOp::Real, key), call(ScalarOp::Imag, key)}
                                : std::vector{key}) {
      results.push_back(descending ? ~as_unsigned(part) : as_unsigned(part));
    }
  }
  return builder.finish(std::move(results));
}

}  // namespace treadle
