#include "kernel/builder.h"

#include <algorithm>

#include "support/error.h"
#include "support/interrupt.h"

namespace treadle::kernel {
namespace {

bool is_comparison(Op op) { return op == Op::Equal || op == Op::NotEqual || op == Op::Less || op == Op::LessEqual; }

int widest_lanes(const Values& values) {
  int lanes = 1;
  for (Value value : values)
    if (value) lanes = std::max(lanes, value.lanes());
  return lanes;
}

}  // namespace

Value Local::get() const { return slot.builder->emit({Op::Get, slot.type(), {slot.id}}); }

void Local::set(Value value) const {
  if (value.element() != slot.element()) throw CompilerBug("a {} local is set to {}", slot.element(), value.element());
  slot.builder->emit({Op::Set, {}, {slot.id, slot.builder->splat(value, slot.lanes()).id}});
}

Builder::Builder(const Machine& machine) : machine_(machine), scopes_(1) {}

Function Builder::finish(std::string name) {
  function_.name = std::move(name);
  function_.body = std::move(scopes_[0].block);
  return sweep(std::move(function_));
}

Value Builder::append(Instruction instruction, int depth) {
  const Id id = static_cast<Id>(function_.instructions.size());
  function_.instructions.push_back(std::move(instruction));
  placements_.push_back({depth, scopes_[depth].serial});
  scopes_[depth].block.push_back(id);
  return {this, id};
}

Value Builder::emit(Instruction instruction) {
  throw_if_interrupted();
  for (Id operand : instruction.operands)
    if (!is_visible({this, operand})) throw CompilerBug("{} uses a value from a closed block", name_of(instruction.op));
  if (!is_pure(instruction.op)) return append(std::move(instruction), static_cast<int>(scopes_.size()) - 1);

  const uint64_t hash = hash_of(instruction);
  for (auto [entry, end] = shared_.equal_range(hash); entry != end;) {
    const Value earlier{this, entry->second};
    if (!is_visible(earlier))
      entry = shared_.erase(entry);
    else if (function_.instructions[earlier.id] == instruction)
      return earlier;
    else
      ++entry;
  }
  int depth = 0;
  for (Id operand : instruction.operands) depth = std::max(depth, placements_[operand].depth);
  // Leaving a branch is worth it only to leave a loop as well, and the branch may be what makes a read safe.
  const int floor = scopes_.back().floor;
  const bool is_safe = instruction.op != Op::Read || function_.instructions[instruction.operands[0]].op == Op::Argument;
  if (depth < floor && !instruction.operands.empty() && (!is_safe || depth >= scopes_[floor].innermost_loop))
    depth = floor;
  const Value value = append(std::move(instruction), depth);
  shared_.emplace(hash, value.id);
  return value;
}

bool Builder::is_visible(Value value) const {
  const auto [depth, serial] = placements_[value.id];
  return depth < std::ssize(scopes_) && scopes_[depth].serial == serial;
}

std::optional<int64_t> Builder::as_constant(Value value) const {
  const Instruction& definition = instruction(value);
  return definition.op == Op::Constant ? std::optional(definition.immediate) : std::nullopt;
}

Value Builder::constant_bits(ElementType element, uint64_t bits) {
  const int unused = 64 - bit_width(element);
  bits <<= unused;
  const int64_t extended =
      is(element, kSigned) ? static_cast<int64_t>(bits) >> unused : static_cast<int64_t>(bits >> unused);
  return emit({Op::Constant, {element}, {}, extended});
}

Value Builder::real(ElementType element, double value) { return constant_bits(element, encode_float(element, value)); }

Value Builder::argument(Argument which) {
  return emit({Op::Argument, {element_of(which)}, {}, static_cast<int>(which)});
}

Value Builder::table(std::span<const uint64_t> words) {
  return emit({Op::Table, {kAddress}, {}, 0, {words.begin(), words.end()}});
}

Value Builder::apply(Op op, Values operands) {
  const ElementType element = operands.back().element();
  for (size_t i = op == Op::Select ? 1 : 0; i < operands.size(); ++i)
    if (operands[i].element() != element)
      throw CompilerBug("{} mixes {} with {}", name_of(op), operands[i].element(), element);
  if (const Value folded = fold(op, operands)) return folded;

  Instruction instruction{op, {is_comparison(op) ? ElementType::Bool : element, widest_lanes(operands)}};
  for (Value operand : operands) instruction.operands.push_back(splat(operand, instruction.type.lanes).id);
  return emit(std::move(instruction));
}

Value Builder::convert(Value value, ElementType element) {
  const ElementType from = value.element();
  if (from == element) return value;
  if (const auto constant = as_constant(value); constant && !is(from, kFloat) && is(element, kInteger))
    return splat(integer(element, *constant), value.lanes());
  return emit({Op::Convert, {element, value.lanes()}, {value.id}});
}

Value Builder::bitcast(Value value, ElementType element) {
  if (value.element() == element) return value;
  if (bit_width(value.element()) != bit_width(element))
    throw CompilerBug("bitcast from {} to {}", value.element(), element);
  if (const auto constant = as_constant(value)) return splat(constant_bits(element, *constant), value.lanes());
  if (instruction(value).op == Op::Bitcast) return bitcast(operand(value, 0), element);
  return emit({Op::Bitcast, {element, value.lanes()}, {value.id}});
}

Value Builder::splat(Value value, int lanes) {
  if (value.lanes() == lanes) return value;
  if (value.lanes() != 1) throw CompilerBug("vectors of {} and {} lanes meet", value.lanes(), lanes);
  const Type type{value.element(), lanes};
  if (const auto constant = as_constant(value)) return emit({Op::Constant, type, {}, *constant});
  return emit({Op::Splat, type, {value.id}});
}

Value Builder::shuffle(Values operands, std::vector<int64_t> lanes) {
  if (operands.size() == 1 && operands[0].lanes() == 1) return operands[0];
  Instruction instruction{
      Op::Shuffle, {operands[0].element(), static_cast<int>(lanes.size())}, {}, 0, std::move(lanes)};
  for (Value operand : operands) instruction.operands.push_back(splat(operand, widest_lanes(operands)).id);
  return emit(std::move(instruction));
}

Value Builder::any(Value condition) {
  return condition.lanes() == 1 ? condition : emit({Op::Any, {ElementType::Bool}, {condition.id}});
}

Value Builder::fetch(Op op, ElementType element, const Access& access, int lanes) {
  if (access.index.lanes() > 1) lanes = access.index.lanes();
  Instruction instruction{op, {element, lanes}, {access.address.id, access.index.id}, access.displacement};
  if (access.mask) instruction.operands.push_back(splat(access.mask, lanes).id);
  return emit(std::move(instruction));
}

void Builder::store(const Access& access, Value value) {
  const int lanes = widest_lanes({access.index, access.mask, value});
  value = splat(value, lanes);
  Instruction instruction{Op::Store, value.type(), {access.address.id, access.index.id, value.id}, access.displacement};
  if (access.mask) instruction.operands.push_back(splat(access.mask, lanes).id);
  emit(std::move(instruction));
}

Value Builder::atomic(Atomic kind, Ordering ordering, const Access& access, Value value, Value expected) {
  Instruction instruction{Op::Atomic,
                          value.type(),
                          {access.address.id, access.index.id, value.id},
                          access.displacement,
                          {static_cast<int>(kind), static_cast<int>(ordering)}};
  if (expected) instruction.operands.push_back(expected.id);
  return emit(std::move(instruction));
}

Value Builder::exchange(Value value, Value lane) {
  using enum ElementType;
  const ElementType element = value.element();
  if (element == U32) return emit({Op::Exchange, {U32}, {value.id, lane.id}});
  if (element == Bool) return not_equal(exchange(convert(value, U32), lane), 0);
  const Value bits = bitcast(value, integer_type(bit_width(element), false));
  Value moved = convert(exchange(convert(bits, U32), lane), bits.element());
  if (bits.element() == U64) moved = moved | convert(exchange(convert(bits >> 32, U32), lane), U64) << 32;
  return bitcast(moved, element);
}

Value Builder::matrix(ElementType a_type, ElementType b_type, Value a, Value b, Value c) {
  return emit({Op::Matrix, c.type(), {a.id, b.id, c.id}, 0, {static_cast<int>(a_type), static_cast<int>(b_type)}});
}

Value Builder::stack(int64_t bytes) { return append({Op::Stack, {kAddress}, {}, bytes}, 0); }

Local Builder::local(Value initial) {
  const Local local{append({Op::Local, initial.type()}, 0)};
  local.set(initial);
  return local;
}

Block Builder::nested(const Body& body, Nesting nesting) {
  const int depth = static_cast<int>(scopes_.size());
  scopes_.push_back({{},
                     ++scope_count_,
                     nesting == Nesting::Branch ? depth : scopes_.back().floor,
                     nesting == Nesting::Loop ? depth : scopes_.back().innermost_loop});
  body();
  Block block = std::move(scopes_.back().block);
  scopes_.pop_back();
  return block;
}

void Builder::emit_at(int depth, const Body& body) {
  std::vector<Scope> inner(std::make_move_iterator(scopes_.begin() + depth + 1),
                           std::make_move_iterator(scopes_.end()));
  scopes_.resize(depth + 1);
  body();
  std::ranges::move(inner, std::back_inserter(scopes_));
}

void Builder::if_then(Value condition, const Body& body, Odds odds) {
  if (!as_constant(condition))
    emit({Op::If, {}, {condition.id}, static_cast<int>(odds), {}, nested(body, Nesting::Branch)});
  else if (as_constant(condition) != 0)
    body();
}

void Builder::loop(const Body& body) { emit({Op::Loop, {}, {}, 0, {}, nested(body, Nesting::Loop)}); }

void Builder::before_loop(const Body& body) { emit_at(scopes_.back().innermost_loop - 1, body); }

void Builder::break_if(Value condition) { emit({Op::Break, {}, {condition.id}}); }

void Builder::for_range(Value begin, Value end, int64_t step, const std::function<void(Value)>& body) {
  const auto first = as_constant(begin), last = as_constant(end);
  if (first && last && *last - *first <= step) {
    if (*first < *last) body(begin);
    return;
  }
  // Tested at the bottom, so that an iteration takes one branch.
  const Local counter = local(begin);
  const Body iterate = [&] {
    loop([&] {
      const Value position = counter.get();
      body(position);
      counter.set(position + step);
      break_if(position + step >= end);
    });
  };
  const Value is_entered = begin < end;
  if (as_constant(is_entered)) return iterate();
  emit({Op::If, {}, {is_entered.id}, static_cast<int>(Odds::Likely), {}, nested(iterate, Nesting::Transparent)});
}

Values Builder::if_any(Value condition, const Values& usual, const std::function<Values()>& rare) {
  std::vector<Id> inputs{condition.id};
  int deepest = depth(condition);
  for (Value value : usual) {
    inputs.push_back(value.id);
    deepest = std::max(deepest, depth(value));
  }
  Values& results = rare_results_[inputs];
  if (!results.empty() && is_visible(results[0])) return results;
  results.clear();
  emit_at(deepest, [&] {
    std::vector<Local> locals;
    for (Value value : usual) locals.push_back(local(splat(value, widest_lanes({value, condition}))));
    const Body replace = [&] {
      const Values values = rare();
      for (size_t i = 0; i < values.size(); ++i) locals[i].set(select(condition, values[i], usual[i]));
    };
    if_then(any(condition), replace, Odds::Unlikely);
    for (const Local& local : locals) results.push_back(local.get());
  });
  return results;
}

void Builder::return_if_stopped() {
  if (machine_.gpu) return;
  if_then(emit({Op::Stopped, {ElementType::Bool}}), [&] { emit({Op::Return}); }, Odds::Unlikely);
}

void Builder::call(Value callee, const Values& arguments) {
  Instruction instruction{Op::Call, {}, {callee.id}};
  for (Value argument : arguments) instruction.operands.push_back(argument.id);
  emit(std::move(instruction));
}

void Builder::call(int function, const Values& arguments) { call(function_address(function), arguments); }

void Builder::call(Routine routine, const Values& arguments) {
  call(emit({Op::Routine, {kAddress}, {}, static_cast<int>(routine)}), arguments);
}

}  // namespace treadle::kernel
