#include "lower/accesses.h"

#include <utility>

#include "kernel/math/elementwise.h"
#include "lower/shuffles.h"
#include "plan/loops.h"

namespace treadle {

kernel::Access Accesses::access(Value value, const LoweredIndex& position, kernel::Value mask) {
  const bool is_contiguous = !position.irregular && (position.stride == 0 || position.stride == 1);
  const auto [address, origin] = locate_(value, position.constant);
  // All but the innermost part go into the address, which is then hoisted.
  kernel::Value outer =
                    builder_.integer(position.uniform.empty() ? ElementType::S64 : position.uniform[0].element(), 0),
                index = outer;
  for (kernel::Value part : position.uniform) outer = outer + std::exchange(index, part);
  if (!is_contiguous) outer = outer + std::exchange(index, indices_.lane_offsets(position));
  const kernel::Value offset = convert(outer, ElementType::S64) * byte_width(value.element());
  return {address + bitcast(offset, kernel::kAddress), index, position.constant - origin, mask};
}

kernel::Access Accesses::element(Value value, const Index& position) {
  return access(value, indices_.lower(position), {});
}

kernel::Value Accesses::fetch(Value value, const kernel::Access& access, int lanes, Order order) {
  const ElementType element = kernel::register_type(value.element());
  return order == Order::Free ? builder_.read(element, access, lanes) : builder_.load(element, access, lanes);
}

kernel::Value Accesses::load(Value value, Point at, Order order) {
  if (const kernel::Value held = nearby_ ? nearby_(value, flatten(at, value.dims())) : kernel::Value()) return held;
  std::vector<Bound> inside;
  for (int d = 0; d < value.rank(); ++d) {
    const Bound bound{at[d], {0, value.dims()[d] - 1}};
    if (bound.always_holds()) continue;
    if (bound.never_holds() || indices_.lower(at[d]).is_uniform())
      at[d] = clamp(at[d], bound.range);
    else
      inside.push_back(bound);
  }
  const Index position = schedule_.position(value, at);
  if (const kernel::Value loaded = load_in_pieces(value, at, position, order)) return loaded;

  LoweredIndex lowered = indices_.lower(position);
  if (lowered.is_uniform() && inside.empty()) return fetch(value, access(value, lowered, {}), 1, order);
  const int lanes = indices_.lanes();
  const kernel::Value mask = kernel::both(indices_.mask(), inside.empty() ? kernel::Value() : indices_.holds(inside));
  if (lowered.is_uniform()) lowered.irregular = builder_.splat(builder_.integer(ElementType::S32, 0), lanes);
  if (!lowered.irregular && std::abs(lowered.stride) == 1) {
    const bool is_reversed = std::exchange(lowered.stride, 1) < 0;
    if (is_reversed) lowered.constant -= lanes - 1;
    keep_nearby(value, position.range(), lanes, lowered);
    if (is_reversed) return reversed(fetch(value, access(value, lowered, reversed(mask)), lanes, order));
  }
  if (const kernel::Value loaded = inside.empty() ? load_transposed(value, position) : kernel::Value()) return loaded;
  if (const kernel::Value loaded = load_strided(value, position, lowered, mask, order)) return loaded;
  return fetch(value, access(value, lowered, mask), lanes, order);
}

// A masked load from a page that is not mapped is safe, but takes hundreds of cycles. So if `span` elements from
// `first` often lie wholly outside the value, they are then taken from its start instead.
void Accesses::keep_nearby(Value value, Range positions, int64_t span, LoweredIndex& first) {
  const int64_t size = value.type().size(), margin = std::max(size / 16, 4 * span);
  if (Range{-margin, size + margin}.contains(positions) || schedule_.home(value) != Home::Memory) return;
  kernel::Value start = builder_.integer(ElementType::S64, std::exchange(first.constant, 0));
  for (kernel::Value part : first.uniform) start = start + convert(part, ElementType::S64);
  first.uniform = {select((start > -span) & (start < size), start, 0)};
}

// A vector that straddles the edge of a roll or clamp is put together from plain loads, which beats a gather.
kernel::Value Accesses::load_in_pieces(Value value, const Point& at, const Index& position, Order order) {
  const auto varies = [&](const Term& term) {
    // A lookup in a broadcast names the vector variable, but is the same in every lane.
    return term.atom->kind != Atom::Kind::Variable && (term.atom->variables & indices_.varying()) &&
           !indices_.lower(Index(term)).is_uniform();
  };
  const auto term = std::ranges::find_if(position.terms(), varies);
  if (term == position.terms().end() || std::ranges::count_if(position.terms(), varies) > 1) return {};
  const Atom& edge = *term->atom;
  const auto is_edge = [&](const Term& part) { return *part.atom == edge; };
  if (std::ranges::none_of(at, [&](const Index& index) { return std::ranges::any_of(index.terms(), is_edge); }))
    return {};

  kernel::Value result;
  for (const Piece& piece : pieces_of(edge)) {
    Point piece_at = at;
    for (Index& index : piece_at)
      index =
          substitute(index, [&](const Atom& atom) { return atom == edge ? std::optional(piece.value) : std::nullopt; });
    const kernel::Value loaded = load(value, std::move(piece_at), order);
    result = result ? select(indices_.holds(piece.when), loaded, result) : loaded;
  }
  return result;
}

// Loads whole groups of `stride` elements, so that loads of the other members share the vectors. If a group might
// reach outside the value, the others are masked off.
kernel::Value Accesses::load_strided(Value value, const Index& position, LoweredIndex lowered, kernel::Value mask,
                                     Order order) {
  const int64_t stride = lowered.stride;
  if (lowered.irregular || !is_shuffled_out(position, stride)) return {};
  const int64_t member = (position.constant() % stride + stride) % stride;
  const Range groups = (position - member).range();
  const bool is_whole =
      groups.min >= 0 && groups.max + stride <= value.type().size() && schedule_.home(value) != Home::Tile;

  const int lanes = indices_.lanes();
  lowered.stride = 1;
  lowered.constant -= member;
  keep_nearby(value, groups, stride * lanes, lowered);

  kernel::Values vectors;
  for (int64_t part = 0; part < stride; ++part, lowered.constant += lanes) {
    const kernel::Value wanted = is_whole ? kernel::Value() : lanes_of_member(stride, member, part);
    vectors.push_back(
        fetch(value, access(value, lowered, kernel::both(spread(mask, stride, part), wanted)), lanes, order));
  }
  return deinterleave(vectors, member);
}

kernel::Value Accesses::lanes_of_member(int64_t stride, int64_t member, int64_t part) {
  return equal((builder_.lane(ElementType::U32, indices_.lanes()) + part * indices_.lanes()) % stride, member);
}

void Accesses::within(const Block& block, const std::function<void()>& body) {
  block_ = &block;
  body();
  block_ = nullptr;
}

// Before the block's loop, a square is loaded along its rows, transposed, and put on the stack.
kernel::Value Accesses::load_transposed(Value value, const Index& position) {
  if (!block_ || position.stride(block_->axis) != 1 ||
      (position.nonlinear_variables() & (indices_.varying() | only(block_->axis))))
    return {};
  LoweredIndex corner = indices_.lower(position - block_->variable);
  const int64_t stride = std::exchange(corner.stride, 1);
  const auto is_outside_loop = [&](kernel::Value part) {
    return builder_.depth(part) < builder_.depth(block_->offset);
  };
  if (stride == 1 || corner.irregular || !std::ranges::all_of(corner.uniform, is_outside_loop)) return {};
  corner.uniform.push_back(block_->first);

  const int lanes = indices_.lanes();
  const kernel::Value square = builder_.stack(int64_t{lanes} * lanes * byte_width(value.element())),
                      zero = builder_.integer(ElementType::S64, 0);
  builder_.before_loop([&] {
    kernel::Value columns;
    if (builder_.as_constant(block_->length) != lanes)
      columns = builder_.lane(ElementType::S32, lanes) < convert(block_->length, ElementType::S32);
    kernel::Values rows;
    for (int row = 0; row < lanes; ++row) {
      LoweredIndex start = corner;
      if (indices_.mask())
        start.uniform.push_back(min(indices_.active_lanes() - 1, row) * stride);
      else
        start.constant += row * stride;
      rows.push_back(fetch(value, access(value, start, columns), lanes, Order::Free));
    }
    rows = interleave(rows);
    for (int row = 0; row < lanes; ++row) builder_.store({square, zero, int64_t{row} * lanes}, rows[row]);
  });
  return fetch(value, {square, block_->offset * lanes}, lanes, Order::Fixed);
}

void Accesses::store(Value value, std::span<const Write> writes) {
  std::vector<std::pair<Index, kernel::Value>> pending;
  for (const Write& write : writes) pending.emplace_back(schedule_.position(value, write.at), write.value);
  for (auto& [position, stored] : pending) {
    if (!stored) continue;
    const LoweredIndex lowered = indices_.lower(position);
    std::vector<kernel::Value*> members{&stored};
    while (!lowered.irregular && std::ssize(members) < lowered.stride && lowered.stride <= kLargestShuffledStride) {
      const Index wanted = position + std::ssize(members);
      const auto next =
          std::ranges::find_if(pending, [&](const auto& other) { return other.second && other.first == wanted; });
      if (next == pending.end()) break;
      members.push_back(&next->second);
    }
    if (lowered.stride < 2 || std::ssize(members) < lowered.stride) {
      store_one(value, lowered, std::exchange(stored, {}));
      continue;
    }
    kernel::Values vectors;
    for (kernel::Value* member : members)
      vectors.push_back(builder_.splat(std::exchange(*member, {}), indices_.lanes()));
    store_interleaved(value, lowered, vectors);
  }
}

void Accesses::store_one(Value value, const LoweredIndex& position, kernel::Value stored) {
  if (position.is_uniform()) return builder_.store(access(value, position, {}), stored);
  stored = builder_.splat(stored, indices_.lanes());
  if (position.irregular || position.stride != -1)
    return builder_.store(access(value, position, indices_.mask()), stored);
  const LoweredIndex last{position.uniform, position.constant - (indices_.lanes() - 1), 1};
  builder_.store(access(value, last, reversed(indices_.mask())), reversed(stored));
}

void Accesses::store_interleaved(Value value, LoweredIndex position, const kernel::Values& members) {
  const int64_t stride = std::exchange(position.stride, 1);
  const kernel::Values parts = interleave(members);
  for (int64_t part = 0; part < stride; ++part, position.constant += indices_.lanes())
    builder_.store(access(value, position, spread(indices_.mask(), stride, part)), parts[part]);
}

}  // namespace treadle
