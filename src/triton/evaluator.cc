#include "triton/evaluator.h"

#include "kernel/math/elementwise.h"
#include "kernel/math/library.h"
#include "triton/vector_access.h"

namespace treadle::triton {

Evaluator::Evaluator(kernel::Builder& builder, const Program& program, Team& team, Faults& faults, Values program_id,
                     bool strict)
    : builder_(builder),
      program_(program),
      team_(team),
      faults_(faults),
      program_id_(std::move(program_id)),
      strict_(strict),
      registers_(program.types.size()),
      tiles_(program.types.size()) {}

Value& Evaluator::known(Id value, const Point& point) {
  std::vector<kernel::Id> key{value};
  for (const Value position : point) key.push_back(position.id);
  return known_[key];
}

Value Evaluator::at(Id value, const Point& point) {
  if (registers_[value]) return registers_[value];
  Value& element = known(value, point);
  if (!element || !builder_.is_visible(element))
    element = tiles_[value] ? tiles_[value]->read(point) : compute(*program_.definitions[value], point);
  return element;
}

std::optional<Id> Evaluator::mask_within(Id value) const {
  std::unordered_set<Id> seen;
  for (Ids pending{value}; !pending.empty();) {
    const Id next = pending.back();
    pending.pop_back();
    if (registers_[next] || tiles_[next] || !seen.insert(next).second) continue;
    const Op& op = *program_.definitions[next];
    if (op.kind == Kind::Load) return op.operands[1];
    if (op.kind == Kind::Apply || op.kind == Kind::Library) std::ranges::copy(op.operands, std::back_inserter(pending));
  }
  return std::nullopt;
}

void Evaluator::split_on(std::optional<Id> mask, const Point& point, FunctionRef<void()> body) {
  const Value lanes = mask ? at(*mask, point) : Value();
  if (!lanes || lanes.lanes() == 1) return body();
  const auto emit_if = [&](Value condition, Value assumed, kernel::Odds odds) {
    const auto emit = [&] {
      forget();
      known(*mask, point) = assumed;
      body();
      forget();
    };
    builder_.if_then(condition, emit, odds);
  };
  const Value lacks_some = builder_.any(~lanes);
  emit_if(~lacks_some, builder_.boolean(true), kernel::Odds::Likely);
  builder_.if_then(lacks_some, [&] {
    emit_if(~builder_.any(lanes), builder_.boolean(false), kernel::Odds::Unknown);
    emit_if(builder_.any(lanes), lanes, kernel::Odds::Unknown);
  });
}

Values Evaluator::at(const Ids& values, const Point& point) {
  Values elements;
  for (const Id value : values) elements.push_back(at(value, point));
  return elements;
}

kernel::Access Evaluator::access(const Op& op, const Point& point, ElementType element) {
  const Value pointers = bitcast(at(op.operands[0], point), kernel::kAddress);
  return {pointers, builder_.integer(ElementType::S64, 0), 0,
          faults_.checked_mask(op, pointers, at(op.operands[1], point), byte_width(element))};
}

Values Evaluator::combine(const Block& block, const Values& first, const Values& second) {
  for (size_t k = 0; k < first.size(); ++k) {
    hold(block.arguments[k], first[k]);
    hold(block.arguments[first.size() + k], second[k]);
  }
  for (const Op* op : block.ops) hold(op->results[0], compute(*op, {}));
  return at(block.results, {});
}

Value Evaluator::compute(const Op& op, const Point& point) {
  const TensorType& type = program_.types[op.results[0]];
  const ElementType held = kernel::register_type(type.element);
  const auto operand_type = [&]() -> const TensorType& { return program_.types[op.operands.back()]; };
  switch (op.kind) {
    case Kind::Constant: return builder_.constant_bits(held, op.number);
    case Kind::Parameter: return bitcast(team_.argument(static_cast<int>(op.number)), kPointer);
    case Kind::FromInteger: return at(op.operands[0], point);
    case Kind::ProgramId: return program_id_[op.number];
    case Kind::Iota: return point[op.number];
    case Kind::Apply:
      return kernel::emit_elementwise(op.function, operand_type().element, type.element, at(op.operands, point),
                                      strict_);
    case Kind::Library: return kernel::math::library_function(op.text, at(op.operands, point), strict_);
    case Kind::View: {
      Point source;
      for (const int64_t axis : op.axes)
        source.push_back(axis < 0 ? builder_.integer(ElementType::S32, 0) : point[axis]);
      return at(op.operands[0], source);
    }
    case Kind::Reshape: return at(op.operands[0], unflatten(flatten(builder_, point, type.dims), operand_type().dims));
    case Kind::Gather: {
      Point source = point;
      source[op.number] = at(op.operands[1], point) & (program_.types[op.operands[0]].dims[op.number] - 1);
      return at(op.operands[0], source);
    }
    case Kind::Load: return load_lanes(held, access(op, point, held));
    default: throw CompilerBug(op.location, "a Triton value is read before it is stored");
  }
}

}  // namespace treadle::triton
