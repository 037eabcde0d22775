#include "triton/emitter.h"

#include "kernel/math/elementwise.h"
#include "triton/vector_access.h"

namespace treadle::triton {
namespace {

using kernel::Local;

// Processors have no atomic arithmetic on floats of 16 bits, so those are swapped in until no one else has come
// between.
Value update_narrow_float(const Op& op, ElementType element, const kernel::Access& access, Value value) {
  kernel::Builder& builder = *value.builder;
  ScalarOp function = op.atomic == kernel::Atomic::Min ? ScalarOp::Minimum : ScalarOp::Maximum;
  if (op.atomic == kernel::Atomic::Add) function = ScalarOp::Add;
  const Local seen = builder.local(like(value, 0));
  builder.loop([&] {
    const Value expected = seen.get();
    const Value next = kernel::emit_elementwise(function, element, element, {expected, value}, true);
    const Value found = builder.atomic(kernel::Atomic::CompareExchange, op.ordering, access, next, expected);
    seen.set(found);
    builder.break_if(equal(found, expected));
  });
  return seen.get();
}

class Emitter {
 public:
  Emitter(kernel::Builder& builder, const Program& program, const Analysis& analysis, Team& team, Evaluator& evaluator,
          Faults& faults)
      : builder_(builder),
        program_(program),
        analysis_(analysis),
        team_(team),
        evaluator_(evaluator),
        faults_(faults) {}

  // Where a value goes on its way out of a block: a register if it is a scalar.
  using Slot = std::variant<Local, Tile>;
  using Slots = std::vector<Slot>;

  // A result that the block stores anyway is made in its slot.
  void emit(const Block& block, const Slots& slots) {
    team_.in_scope([&] {
      for (size_t k = 0; k < slots.size(); ++k) {
        const Op* maker = program_.definitions[block.results[k]];
        if (std::holds_alternative<Tile>(slots[k]) && std::ranges::count(block.ops, maker) > 0)
          destinations_.emplace(block.results[k], &slots[k]);
      }
      for (const Op* op : block.ops) emit(*op);
      for (size_t k = 0; k < slots.size(); ++k)
        if (made_in_.erase(&slots[k]) == 0) fill(slots[k], block.results[k]);
    });
  }

 private:
  const TensorType& type(Id value) const { return program_.types[value]; }

  void emit(const Op& op) {
    evaluator_.forget();
    switch (op.kind) {
      case Kind::Store: return emit_store(op);
      case Kind::Atomic: return emit_atomic(op);
      case Kind::Assert:
        return team_.for_each(type(op.operands[0]).dims, [&](const Point& point) {
          faults_.assert_that(op, evaluator_.at(op.operands[0], point));
        });
      case Kind::Dot: return emit_dot(op);
      case Kind::Reduce:
      case Kind::Scan: return emit_combining(op);
      case Kind::If: return emit_if(op);
      case Kind::Loop: return emit_loop(op);
      default: return emit_pointwise(op);
    }
  }

  Tile tile_for(Id value) {
    const auto planned = destinations_.find(value);
    if (planned == destinations_.end()) return team_.allocate(type(value));
    made_in_.insert(planned->second);
    return std::get<Tile>(*planned->second);
  }

  // The whole team has read a scalar before its tile can be used again.
  void publish(Id value, const Tile& tile) {
    if (type(value).rank() > 0) return evaluator_.hold(value, tile);
    evaluator_.hold(value, tile.read({}));
    team_.wait();
  }

  void publish(Id value, const Slot& slot) {
    if (const auto* local = std::get_if<Local>(&slot)) return evaluator_.hold(value, local->get());
    evaluator_.hold(value, std::get<Tile>(slot));
  }

  void fill(const Slot& slot, Id value) {
    evaluator_.forget();
    if (const auto* local = std::get_if<Local>(&slot)) return local->set(evaluator_.at(value, {}));
    team_.for_each(type(value).dims, [&](const Point& point) {
      evaluator_.split_on(evaluator_.mask_within(value), point,
                          [&] { std::get<Tile>(slot).write(point, evaluator_.at(value, point)); });
    });
  }

  Local new_local(Id scalar) {
    return builder_.local(builder_.constant_bits(kernel::register_type(type(scalar).element), 0));
  }

  void emit_pointwise(const Op& op) {
    const Id value = op.results[0];
    if (!analysis_.is_used[value]) return;
    if (analysis_.is_stored[value]) {
      const Tile tile = tile_for(value);
      fill(tile, value);
      publish(value, tile);
    } else if (type(value).rank() == 0) {
      evaluator_.hold(value, evaluator_.at(value, {}));
      if (std::ranges::any_of(op.operands, [&](Id operand) { return type(operand).rank() > 0; })) team_.wait();
    }
  }

  void emit_store(const Op& op) {
    const TensorType& values = type(op.operands[2]);
    team_.for_each(values.dims, [&](const Point& point) {
      evaluator_.split_on(op.operands[1], point, [&] {
        const Value value = evaluator_.at(op.operands[2], point);
        store_lanes(evaluator_.access(op, point, values.element), value);
      });
    });
  }

  void emit_atomic(const Op& op) {
    const Id result = op.results[0];
    const ElementType element = type(result).element;
    const std::optional<Tile> old = analysis_.is_used[result] ? std::optional(tile_for(result)) : std::nullopt;
    const auto update = [&](const Point& point) {
      const Values values = evaluator_.at(Ids(op.operands.begin() + 2, op.operands.end()), point);
      kernel::Access access = evaluator_.access(op, point, element);
      const Local found = new_local(result);
      builder_.if_then(std::exchange(access.mask, {}), [&] {
        found.set(element != values[0].element() ? update_narrow_float(op, element, access, values[0])
                                                 : builder_.atomic(op.atomic, op.ordering, access, values[0],
                                                                   values.size() > 1 ? values[1] : Value()));
      });
      if (old) old->write(point, found.get());
    };
    team_.for_each(type(result).dims, update, false);
    if (old) publish(result, *old);
  }

  void emit_dot(const Op& op) {
    const auto factor = [&](Id value) {
      return evaluator_.tile(builder_.machine().gpu ? before_widening(program_, value) : value);
    };
    const Tile result = tile_for(op.results[0]);
    team_.multiply({factor(op.operands[0]), factor(op.operands[1]), result,
                    [&](const Point& point) { return evaluator_.at(op.operands[2], point); }, evaluator_.is_strict()});
    publish(op.results[0], result);
  }

  void emit_combining(const Op& op) {
    std::vector<Tile> tiles;
    for (const Id result : op.results) tiles.push_back(tile_for(result));
    const auto operands = [&](const Point& point) { return evaluator_.at(op.operands, point); };
    const auto combine = [&](const Values& a, const Values& b) { return evaluator_.combine(op.blocks[0], a, b); };
    const Reduction reduction{type(op.operands[0]).dims, op.number, operands, combine, tiles};
    if (op.kind == Kind::Reduce)
      team_.reduce(reduction);
    else
      scan(reduction, op.is_reversed);
    for (size_t k = 0; k < tiles.size(); ++k) publish(op.results[k], tiles[k]);
  }

  void scan(const Reduction& along, bool is_reversed) {
    Dims lines = along.dims;
    const int64_t count = std::exchange(lines[along.axis], 1);
    team_.for_each(lines, [&](Point first) {
      first[along.axis] = builder_.integer(ElementType::S32, is_reversed ? count - 1 : 0);
      along.fold(builder_, first, count, is_reversed ? -1 : 1, [&](const Point& point, const Values& totals) {
        for (size_t k = 0; k < totals.size(); ++k) along.results[k].write(point, totals[k]);
      });
    });
  }

  void emit_if(const Op& op) {
    Slots slots;
    for (const Id result : op.results)
      slots.push_back(type(result).rank() == 0 ? Slot(new_local(result)) : tile_for(result));
    const Value condition = evaluator_.at(op.operands[0], {});
    builder_.if_then(condition, [&] { emit(op.blocks[0], slots); });
    builder_.if_then(~condition, [&] { emit(op.blocks[1], slots); });
    for (size_t k = 0; k < slots.size(); ++k) publish(op.results[k], slots[k]);
  }

  // A tensor state has room for two, which take turns as the present one and the next.
  void emit_loop(const Op& op) {
    const Block& body = op.blocks[0];
    Slots room;
    for (const Id state : op.operands) {
      const auto& [element, dims] = type(state);
      room.push_back(dims.empty() ? Slot(new_local(state)) : team_.allocate({element, joined(Dims{2}, dims)}));
    }
    const auto slots = [&](Value side) {
      Slots chosen = room;
      for (size_t k = 0; k < chosen.size(); ++k)
        if (auto* tile = std::get_if<Tile>(&chosen[k]))
          *tile = {type(op.operands[k]), tile->address, side * type(op.operands[k]).size()};
      return chosen;
    };
    const auto publish_all = [&](const Ids& values, const Slots& present) {
      for (size_t k = 0; k < values.size(); ++k) publish(values[k], present[k]);
    };

    const Value zero = builder_.integer(ElementType::S32, 0);
    const Slots first = slots(zero);
    for (size_t k = 0; k < first.size(); ++k) fill(first[k], op.operands[k]);
    const Local turn = builder_.local(zero);
    builder_.loop([&] {
      const Value side = turn.get();
      publish_all(body.arguments, slots(side));
      builder_.break_if(~evaluator_.at(body.arguments[0], {}));
      emit(body, slots(side ^ 1));
      turn.set(side ^ 1);
      builder_.return_if_stopped();
    });
    publish_all(op.results, slots(turn.get()));
  }

  kernel::Builder& builder_;
  const Program& program_;
  const Analysis& analysis_;
  Team& team_;
  Evaluator& evaluator_;
  Faults& faults_;
  std::unordered_map<Id, const Slot*> destinations_;
  std::unordered_set<const Slot*> made_in_;  // Those that have been filled in that way.
};

}  // namespace

void emit_program(kernel::Builder& builder, const Program& program, const Analysis& analysis, Team& team,
                  Evaluator& evaluator, Faults& faults) {
  Emitter(builder, program, analysis, team, evaluator, faults).emit(program.body, {});
}

}  // namespace treadle::triton
