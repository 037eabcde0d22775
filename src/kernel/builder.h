// Builds kernel IR. A pure instruction is folded, shared with an equal one, and put outside every loop that it does
// not depend on, as it is made; so the result needs no further optimisation.
#pragma once

#include <concepts>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <unordered_map>

#include "kernel/ir.h"

namespace treadle::kernel {

class Builder;

// Scalars and vectors mix freely: a scalar operand is splatted.
struct Value {
  Builder* builder = nullptr;
  Id id = -1;

  Type type() const;
  ElementType element() const { return type().element; }
  int lanes() const { return type().lanes; }
  explicit operator bool() const { return builder != nullptr; }
};
using Values = std::vector<Value>;

// A mutable variable.
struct Local {
  Value slot;

  Value get() const;
  void set(Value value) const;
};

// Where a load or store goes: element `index + displacement` from `address`, in the lanes of `mask` if there is one.
struct Access {
  Value address, index;
  int64_t displacement = 0;
  Value mask;
};

class Builder {
 public:
  using Body = std::function<void()>;

  explicit Builder(const Machine& machine);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  const Machine& machine() const { return machine_; }
  Function finish(std::string name);

  Value constant_bits(ElementType element, uint64_t bits);
  Value integer(ElementType element, int64_t value) { return constant_bits(element, value); }
  Value real(ElementType element, double value);
  Value boolean(bool value) { return constant_bits(ElementType::Bool, value ? 1 : 0); }
  Value lane(ElementType element, int lanes) { return emit({Op::Lane, {element, lanes}}); }
  Value argument(Argument which);
  Value parameter(int position, ElementType element = kAddress) {
    return emit({Op::Parameter, {element}, {}, position});
  }
  Value table(std::span<const uint64_t> words);

  // Arithmetic, comparisons and Select. The operands, a Select's condition aside, have one element type.
  Value apply(Op op, Values operands);
  Value convert(Value value, ElementType element);
  Value bitcast(Value value, ElementType element);
  Value splat(Value value, int lanes);
  Value shuffle(Values operands, std::vector<int64_t> lanes);
  Value any(Value condition);

  // With a vector index, `lanes` is ignored.
  Value read(ElementType element, const Access& access, int lanes = 1) {
    return fetch(Op::Read, element, access, lanes);
  }
  Value load(ElementType element, const Access& access, int lanes = 1) {
    return fetch(Op::Load, element, access, lanes);
  }
  void store(const Access& access, Value value);
  // On a scalar, without a mask. `expected` is for CompareExchange.
  Value atomic(Atomic kind, Ordering ordering, const Access& access, Value value, Value expected = {});
  Value pin(Value value) { return emit({Op::Pin, value.type(), {value.id}}); }
  Value stack(int64_t bytes);
  // Holds the type of its initial value, lanes included.
  Local local(Value initial);

  void if_then(Value condition, const Body& body, Odds odds = Odds::Unknown);
  void loop(const Body& body);
  // Emits `body` in front of the innermost loop.
  void before_loop(const Body& body);
  void break_if(Value condition);
  // for (i = begin; i < end; i += step), with scalar integers.
  void for_range(Value begin, Value end, int64_t step, const std::function<void(Value)>& body);
  // select(condition, rare(), usual), where `rare` runs only if some lane needs it. This is shared and hoisted like a
  // pure instruction, so `rare` must be a function of what `condition` and `usual` are computed from.
  Values if_any(Value condition, const Values& usual, const std::function<Values()>& rare);
  void return_if_stopped();
  Value clock() { return emit({Op::Clock, {ElementType::S64}}); }

  Value shared(int64_t bytes) { return append({Op::Shared, {kAddress}, {}, bytes}, 0); }
  void barrier() { emit({Op::Barrier}); }
  // Of a scalar of any type.
  Value exchange(Value value, Value lane);
  Value matrix(ElementType a_type, ElementType b_type, Value a, Value b, Value c);

  void call(int function, const Values& arguments);
  void call(Routine routine, const Values& arguments);
  Value function_address(int function) { return emit({Op::Function, {kAddress}, {}, function}); }

  const Instruction& instruction(Value value) const { return function_.instructions[value.id]; }
  Value operand(Value value, int position) { return {this, instruction(value).operands[position]}; }
  // Sign-extended for signed integers.
  std::optional<int64_t> as_constant(Value value) const;
  // How many loops and branches enclose the value.
  int depth(Value value) const { return placements_[value.id].depth; }
  // False once the block that holds the value has been closed.
  bool is_visible(Value value) const;

 private:
  friend struct Local;

  enum class Nesting : uint8_t { Branch, Loop, Transparent };
  struct Scope {
    Block block;
    int serial;
    // The depths of the innermost branch and loop, this scope included; 0 for none.
    int floor, innermost_loop;
  };
  struct Placement {
    int depth, serial;
  };

  Value emit(Instruction instruction);
  Value append(Instruction instruction, int depth);
  Value fetch(Op op, ElementType element, const Access& access, int lanes);
  void call(Value callee, const Values& arguments);
  Block nested(const Body& body, Nesting nesting);
  // Emits `body` at the end of an enclosing block.
  void emit_at(int depth, const Body& body);
  // In folding.cc.
  Value fold(Op op, const Values& operands);

  Machine machine_;
  Function function_;
  std::vector<Placement> placements_;
  std::vector<Scope> scopes_;
  std::unordered_multimap<uint64_t, Id> shared_;
  std::map<std::vector<Id>, Values> rare_results_;
  int scope_count_ = 0;
};

inline Type Value::type() const { return builder->instruction(*this).type; }

// Expressions, where a C++ number stands for a constant of the other operands' type.

template <typename T>
concept Operand = std::same_as<T, Value> || std::is_arithmetic_v<T>;
template <typename... Ts>
concept Operands = (Operand<Ts> && ...) && (std::same_as<Ts, Value> || ...);

template <Operand T>
Value like(Value model, T operand) {
  if constexpr (std::same_as<T, Value>)
    return operand;
  else if (is(model.element(), kFloat))
    return model.builder->real(model.element(), static_cast<double>(operand));
  else
    return model.builder->integer(model.element(), static_cast<int64_t>(operand));
}

template <typename First, typename... Rest>
Value first_value(First first, Rest... rest) {
  if constexpr (std::same_as<First, Value>)
    return first;
  else
    return first_value(rest...);
}

template <typename... Ts>
Value apply(Op op, Ts... operands) {
  const Value model = first_value(operands...);
  return model.builder->apply(op, {like(model, operands)...});
}

// clang-format off
template <typename A, typename B> requires Operands<A, B> Value operator+(A a, B b) { return apply(Op::Add, a, b); }
template <typename A, typename B> requires Operands<A, B> Value operator-(A a, B b) { return apply(Op::Subtract, a, b); }
template <typename A, typename B> requires Operands<A, B> Value operator*(A a, B b) { return apply(Op::Multiply, a, b); }
template <typename A, typename B> requires Operands<A, B> Value operator/(A a, B b) { return apply(Op::Divide, a, b); }
template <typename A, typename B> requires Operands<A, B> Value operator%(A a, B b) { return apply(Op::Remainder, a, b); }
template <typename A, typename B> requires Operands<A, B> Value operator&(A a, B b) { return apply(Op::And, a, b); }
template <typename A, typename B> requires Operands<A, B> Value operator|(A a, B b) { return apply(Op::Or, a, b); }
template <typename A, typename B> requires Operands<A, B> Value operator^(A a, B b) { return apply(Op::Xor, a, b); }
template <typename A, typename B> requires Operands<A, B> Value operator<<(A a, B b) { return apply(Op::ShiftLeft, a, b); }
template <typename A, typename B> requires Operands<A, B> Value operator>>(A a, B b) { return apply(Op::ShiftRight, a, b); }
template <typename A, typename B> requires Operands<A, B> Value operator<(A a, B b) { return apply(Op::Less, a, b); }
template <typename A, typename B> requires Operands<A, B> Value operator>(A a, B b) { return apply(Op::Less, b, a); }
template <typename A, typename B> requires Operands<A, B> Value operator<=(A a, B b) { return apply(Op::LessEqual, a, b); }
template <typename A, typename B> requires Operands<A, B> Value operator>=(A a, B b) { return apply(Op::LessEqual, b, a); }
template <typename A, typename B> requires Operands<A, B> Value equal(A a, B b) { return apply(Op::Equal, a, b); }
template <typename A, typename B> requires Operands<A, B> Value not_equal(A a, B b) { return apply(Op::NotEqual, a, b); }
template <typename A, typename B> requires Operands<A, B> Value min(A a, B b) { return apply(Op::Min, a, b); }
template <typename A, typename B> requires Operands<A, B> Value max(A a, B b) { return apply(Op::Max, a, b); }
template <typename A, typename B, typename C> requires Operands<A, B, C> Value fma(A a, B b, C c) { return apply(Op::MultiplyAdd, a, b, c); }
// clang-format on

inline Value operator-(Value a) { return apply(Op::Negate, a); }
inline Value operator~(Value a) { return a ^ -1; }
inline Value convert(Value value, ElementType element) { return value.builder->convert(value, element); }
inline Value bitcast(Value value, ElementType element) { return value.builder->bitcast(value, element); }

template <typename A, typename B>
  requires Operands<A, B>
Value select(Value condition, A if_true, B if_false) {
  const Value model = first_value(if_true, if_false);
  return model.builder->apply(Op::Select, {condition, like(model, if_true), like(model, if_false)});
}

// The conjunction of two masks, of which a missing one is all true.
inline Value both(Value a, Value b) {
  if (a && b) return a & b;
  return a ? a : b;
}

}  // namespace treadle::kernel
