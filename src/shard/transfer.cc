#include "shard/transfer.h"

#include <algorithm>
#include <utility>

#include "graph/formula.h"
#include "support/function_ref.h"

namespace treadle::shard {
namespace {

using formula::Array;

// Past this many messages to one device, a dim is gathered instead. It keeps the graph's size independent of the mesh.
constexpr int64_t kMostNeighbours = 8;
constexpr int64_t kMostOwners = 2;

// Unlike a shift, this lists every device.
Value permute(LocalBuilder& builder, Value block, FunctionRef<int64_t(int64_t)> source_of) {
  DevicePairs pairs{.targets = sequence(builder.placement.devices)};
  for (const int64_t target : pairs.targets) pairs.sources.push_back(source_of(target));
  return pairs.sources == pairs.targets ? block : builder.add(op::CollectivePermute{std::move(pairs)}, {block});
}

Value reorder(LocalBuilder& builder, Value block, const Dims& sources) {
  const int64_t count = std::ssize(sources);
  return permute(builder, block, [&](int64_t device) { return device - device % count + sources[device % count]; });
}

DeviceGroups groups_along(const DeviceAxes& axes) { return {merged_axes(axes), {}}; }

class Transfer {
 public:
  Transfer(LocalBuilder& builder, Distributed array, const Layout& target)
      : builder_(builder),
        value_(array.local),
        at_(std::move(array.layout)),
        whole_(std::move(array.whole)),
        target_(target) {}

  // Whatever makes the array smaller comes first.
  Value run() {
    for_each_dim(&Transfer::crop_if_held);
    sum(without(at_.unreduced, target_.unreduced));
    for_each_dim(&Transfer::spread_as_shares);
    for_each_dim(&Transfer::pick_if_few);
    for_each_dim(&Transfer::split_if_free);
    swap_blocks();
    for_each_dim(&Transfer::move_axes);
    for_each_dim(&Transfer::gather_other_axes);
    for_each_dim(&Transfer::split_if_free);
    exchange_halos();
    const DeviceAxes shares = without(target_.unreduced, at_.unreduced);
    if (shares.empty()) return value_;
    const Value is_first = equal(Array(builder_, builder_.position(shares)), 0);
    return builder_.select(is_first, value_, builder_.no_share(value_.element()));
  }

 private:
  void for_each_dim(void (Transfer::*step)(int64_t)) {
    for (int64_t d = 0; d < std::ssize(whole_); ++d) (this->*step)(d);
  }

  void set(int64_t d, Value value, Span span) {
    value_ = value;
    at_.spans[d] = std::move(span);
  }

  // `window` is relative to the device's position, as in a span.
  Value local_part(int64_t d, Interval window) {
    const Interval local = window + -at_.spans[d].window.begin;
    return builder_.slice_along(value_, d, local.begin, local.end);
  }

  Value shift(Value block, const DeviceAxes& axes, int64_t distance, bool wraps = false) {
    if (distance % size_of(axes) == 0) return block;
    return builder_.add(op::CollectivePermute{{merged_axes(axes), distance, wraps}}, {block});
  }

  // Whether plain blocks along `axes` are parts of those along its prefix `outer`.
  bool nests(int64_t d, const DeviceAxes& outer, const DeviceAxes& axes) const {
    return outer.empty() || ceil_div(whole_[d], size_of(axes)) * size_of(axes) == round_up(whole_[d], size_of(outer));
  }

  // Makes dim `d` plain blocks that can be cut into those along `axes`, which start with its own.
  Span prepare_to_split(int64_t d, const DeviceAxes& axes) {
    make_plain(d);
    Span blocks = Span::blocks(axes, whole_[d]);
    if (!at_.spans[d].is_split()) value_ = builder_.pad_along(value_, d, 0, blocks.step * blocks.count() - whole_[d]);
    return blocks;
  }

  void make_plain(int64_t d) { exchange_for(d, Span::blocks(at_.spans[d].axes, whole_[d])); }

  // Whether `axes` come next in the target's dim `d`, and can be appended to its present ones.
  bool can_append(int64_t d, const DeviceAxes& axes) const {
    const DeviceAxes& own = at_.spans[d].axes;
    return starts_with(target_.spans[d].axes, own + axes) && nests(d, own, own + axes);
  }

  void crop_if_held(int64_t d) {
    const Span& wanted = target_.spans[d];
    if (at_.spans[d].contains(wanted)) set(d, local_part(d, wanted.window), wanted);
  }

  void sum(const DeviceAxes& axes) {
    if (axes.empty()) return;
    at_.unreduced = without(at_.unreduced, axes);
    const Region add = binary_region(ScalarOp::Add, value_.element());
    for (int64_t d = 0; d < std::ssize(whole_); ++d) {
      if (!can_append(d, axes)) continue;
      Span blocks = prepare_to_split(d, at_.spans[d].axes + axes);
      return set(d, builder_.add(op::ReduceScatter{groups_along(axes), d}, {value_}, {add})[0], std::move(blocks));
    }
    value_ = all_reduce(builder_, {value_}, axes, add)[0];
  }

  // Blocks with zeros around them are partial sums of the whole dim.
  void spread_as_shares(int64_t d) {
    const DeviceAxes axes = at_.spans[d].axes;
    if (axes.empty() || target_.spans[d].is_split() || !without(axes, target_.unreduced).empty()) return;
    make_plain(d);
    const Span& blocks = at_.spans[d];
    Dims dims = value_.dims();
    dims[d] = blocks.reach().size();
    Values starts(dims.size(), builder_.index(0));
    starts[d] = builder_.window_start(blocks);
    const Value zeros = builder_.broadcast(builder_.no_share(value_.element()), dims);
    join(d, builder_.dynamic_update_slice(zeros, value_, starts), {});
    at_.unreduced = at_.unreduced + axes;
  }

  // The positions of the devices that supply some indices.
  Interval owners(int64_t d, Interval indices) const {
    const Span& span = at_.spans[d];
    const auto owner = [&](int64_t i) { return std::min((i - span.window.begin) / span.step, span.count() - 1); };
    return {owner(indices.begin), owner(indices.end - 1) + 1};
  }

  // Hands some indices of a split dim to all devices, if they are few.
  bool pick(int64_t d, Interval indices) {
    const Span& span = at_.spans[d];
    if (!Interval{0, whole_[d]}.contains(indices) || 2 * indices.size() > whole_[d]) return false;
    const auto [first, last] = owners(d, indices);
    if (last - first > kMostOwners) return false;
    Values pieces;
    for (int64_t owner = first, next = indices.begin; owner < last; ++owner) {
      const int64_t end = owner + 1 == last ? indices.end : (owner + 1) * span.step + span.window.begin;
      const Value piece = local_part(d, Interval{std::exchange(next, end), end} + -owner * span.step);
      pieces.push_back(
          builder_.add(op::CollectiveBroadcast{groups_along(span.axes)}, {shift(piece, span.axes, owner)}));
    }
    set(d, builder_.concatenate(pieces, d), Span::of(indices));
    return true;
  }

  void pick_if_few(int64_t d) {
    if (at_.spans[d].is_split() && !target_.spans[d].is_split()) pick(d, target_.spans[d].window);
  }

  // Each device drops what it does not need.
  void split_if_free(int64_t d) {
    const Span& wanted = target_.spans[d];
    const DeviceAxes more = without(wanted.axes, at_.spans[d].axes);
    if (more.empty() || !can_append(d, more) || overlap(more, all_axes(at_.axes()))) return;
    if (!at_.spans[d].is_split()) return split(d, wanted);
    const Span blocks = prepare_to_split(d, wanted.axes);
    set(d, builder_.slice_at(value_, d, Array(builder_, builder_.position(more)) * blocks.step, blocks.step), blocks);
  }

  void split(int64_t d, const Span& wanted) {
    const Interval held = at_.spans[d].window, reach = wanted.reach();
    const Value all = held.contains(wanted.valid)
                          ? builder_.pad_along(value_, d, held.begin - reach.begin, reach.end - held.end)
                          : builder_.add(op::Shift{d, reach.begin, reach.size(), true}, {value_});
    set(d, builder_.slice_at(all, d, Array(builder_, builder_.position(wanted.axes)) * wanted.step, wanted.length()),
        wanted);
  }

  // If the blocks stay the same and only change devices, each goes straight to its new one.
  void swap_blocks() {
    Dims dims;
    DeviceAxes from, to;
    for (int64_t d = 0; d < std::ssize(whole_); ++d) {
      const Span &span = at_.spans[d], &wanted = target_.spans[d];
      if (span.axes == wanted.axes) continue;
      if (span.count() != wanted.count()) return;
      dims.push_back(d);
      from = from + span.axes;
      to = to + wanted.axes;
    }
    const DeviceAxes gained = without(to, from), lost = without(from, to);
    if (dims.empty() || overlap(gained, from)) return;
    for (const int64_t d : dims) make_plain(d);
    from = from + gained;
    to = to + lost;
    value_ = permute(builder_, value_,
                     [&](int64_t device) { return moved_along(from, device, position_along(to, device)); });
    for (const int64_t d : dims) at_.spans[d].axes = target_.spans[d].axes;
  }

  // The axes of dim `d` that can stay.
  DeviceAxes kept_axes(int64_t d) const {
    const DeviceAxes &own = at_.spans[d].axes, &wanted = target_.spans[d].axes;
    DeviceAxes kept = common_prefix(own, wanted);
    return nests(d, kept, own) && nests(d, kept, wanted) ? kept : DeviceAxes();
  }

  void join(int64_t d, Value joined, const DeviceAxes& kept) {
    const Span blocks = Span::blocks(kept, whole_[d]);
    set(d, builder_.slice_along(joined, d, 0, blocks.length()), blocks);
  }

  // Axes that leave dim `d` for another do so in one all-to-all.
  void move_axes(int64_t d) {
    const DeviceAxes kept = kept_axes(d), moved = without(at_.spans[d].axes, kept);
    for (int64_t other = 0; !moved.empty() && other < std::ssize(whole_); ++other) {
      if (other == d || !can_append(other, moved)) continue;
      make_plain(d);
      at_.spans[other] = prepare_to_split(other, at_.spans[other].axes + moved);
      return join(d, builder_.add(op::AllToAll{groups_along(moved), other, d}, {value_}), kept);
    }
  }

  Value all_gather(Value block, int64_t d, const DeviceAxes& axes) {
    const Value gathered = builder_.add(op::AllGather{groups_along(axes), d}, {block});
    builder_.gathered_bytes += gathered.type().bytes();
    return gathered;
  }

  void gather_other_axes(int64_t d) {
    const DeviceAxes kept = kept_axes(d), dropped = without(at_.spans[d].axes, kept);
    if (dropped.empty()) return;
    if (kept.empty()) return gather(d);
    make_plain(d);
    join(d, all_gather(value_, d, dropped), kept);
  }

  // Where blocks overlap, only the last one's excess is kept.
  void gather(int64_t d) {
    const Span span = at_.spans[d];
    const int64_t count = span.count();
    const int64_t end = std::max(span.window.begin + span.step, whole_[d] - (count - 1) * span.step);
    const Interval window{std::min<int64_t>(end - span.step, 0), end};
    Value all = all_gather(local_part(d, window), d, span.axes);
    if (const int64_t excess = window.size() - span.step; excess > 0) {
      Dims by_block = all.dims(), flat = all.dims();
      by_block[d] = window.size();
      by_block.insert(by_block.begin() + d, count);
      flat[d] = count * span.step;
      const Value blocks = builder_.slice_along(builder_.reshape(all, by_block), d + 1, 0, span.step);
      const Value last = builder_.slice_along(all, d, all.dims()[d] - excess, all.dims()[d]);
      all = builder_.concatenate({builder_.reshape(blocks, flat), last}, d);
    }
    set(d, builder_.slice_along(all, d, -window.begin, whole_[d] - window.begin), Span::of({0, whole_[d]}));
  }

  // Dim by dim, so that corners travel with the later halos. Readers must not see through to the earlier steps, or each
  // of those would be stored too.
  void exchange_halos() {
    int extended_dims = 0;
    for (int64_t d = 0; d < std::ssize(whole_); ++d) {
      extended_dims += at_.spans[d].contains(target_.spans[d]) ? 0 : 1;
      exchange_for(d, target_.spans[d]);
    }
    if (extended_dims > 1) value_ = builder_.add(op::Barrier{}, {value_});
  }

  // Between spans along the same axes. If their steps differ, each device finds its window in a wider one.
  void exchange_for(int64_t d, const Span& wanted) {
    const Span span = at_.spans[d];
    if (span.contains(wanted)) return set(d, local_part(d, wanted.window), wanted);
    const Interval positions = wanted.positions();
    const int64_t drift = wanted.step - span.step;
    const Interval window = (wanted.window + positions.begin * drift) | (wanted.window + (positions.end - 1) * drift);
    if (window.size() > 2 * wanted.length() && wanted.valid.size() <= span.step && pick(d, wanted.valid))
      return split(d, wanted);
    if (window.size() > kMostNeighbours * span.step) {
      gather(d);
      return split(d, wanted);
    }
    const Value wide = periodic_window(d, {span.axes, span.step, window, wanted.valid});
    const Array start = Array(builder_, builder_.position(span.axes)) * drift + (wanted.window.begin - window.begin);
    set(d, builder_.slice_at(wide, d, start, wanted.length()), wanted);
  }

  Value filler(int64_t d, int64_t length) {
    Dims dims = value_.dims();
    dims[d] = length;
    return builder_.zeros({value_.element(), dims});
  }

  // Unless the blocks tile the dim exactly, the array's repeats are patched in where they are needed.
  Value periodic_window(int64_t d, const Span& wanted) {
    const int64_t size = whole_[d];
    const Interval once{0, size};
    if (!once.contains(wanted.valid) && size == wanted.step * wanted.count() &&
        at_.spans[d].window.contains({0, wanted.step})) {
      make_plain(d);
      return from_neighbours(d, wanted, true);
    }
    Value window = from_neighbours(d, wanted.within(once), false);
    for (int64_t turn = floor_div(wanted.valid.begin, size); turn * size < wanted.valid.end; ++turn) {
      const Span repeat = wanted.within(once + turn * size);
      if (turn == 0 || repeat.positions().empty()) continue;
      const auto [span, place, offset] = valid_part(repeat);
      const Span source = (place ? Span::at(place->position, wanted, span.window) : span) + -turn * size;
      window = builder_.overlay_along(window, from_neighbours(d, source, false), d, offset,
                                      builder_.mask(window.dims(), d, wanted, repeat.valid));
    }
    return window;
  }

  // Each device's own block supplies all that it can, and the rest comes from the nearest device that has it.
  Value from_neighbours(int64_t d, const Span& wanted, bool wraps) {
    const Interval own = at_.spans[d].window;
    const int64_t step = wanted.step, count = wanted.count();
    const auto distance_to = [&](int64_t i) {
      return i < own.begin ? floor_div(i - own.begin, step) : std::max<int64_t>(floor_div(i - own.end, step) + 1, 0);
    };
    Values pieces;
    int64_t next = wanted.window.begin;
    const auto skip_to = [&](int64_t i) {
      if (i > next) pieces.push_back(filler(d, i - next));
    };
    for (int64_t distance = distance_to(next); distance <= distance_to(wanted.window.end - 1); ++distance) {
      const Interval theirs = own + distance * step;
      Span piece = wanted;
      piece.window = wanted.window & Interval{distance > 0 ? theirs.end - step : theirs.begin,
                                              distance < 0 ? theirs.begin + step : theirs.end};
      const Interval receivers = piece.positions() & (Interval{0, count} + (wraps ? 0 : -distance));
      if (receivers.empty()) continue;
      const Interval sent = piece.window & Interval{wanted.valid.begin - (receivers.end - 1) * step,
                                                    wanted.valid.end - receivers.begin * step};
      skip_to(sent.begin);
      pieces.push_back(shift(local_part(d, sent + -distance * step), wanted.axes, distance, wraps));
      next = sent.end;
    }
    skip_to(wanted.window.end);
    return builder_.concatenate(pieces, d);
  }

  LocalBuilder& builder_;
  Value value_;
  Layout at_;
  const Dims whole_;
  const Layout& target_;
};

}  // namespace

Value transfer(LocalBuilder& builder, Distributed array, const Layout& target) {
  if (array.layout == target) return array.local;
  if (target.is_empty()) return builder.zeros({array.local.element(), target.local_dims()});
  const Layout plain_target = target.in_terms_of(array.layout);
  return Transfer(builder, std::move(array), plain_target).run();
}

Value from_device_order(LocalBuilder& builder, Value block, const Sharding& sharding) {
  if (sharding.device_order.empty() || sharding.is_replicated()) return block;
  return reorder(builder, block, sharding.device_order);
}

Value to_device_order(LocalBuilder& builder, Value block, const Sharding& sharding) {
  if (sharding.device_order.empty() || sharding.is_replicated()) return block;
  return reorder(builder, block, inverse_permutation(sharding.device_order));
}

Values all_reduce(LocalBuilder& builder, Values blocks, const DeviceAxes& axes, const Region& reducer) {
  return axes.empty() ? blocks : builder.add(op::AllReduce{groups_along(axes)}, std::move(blocks), {reducer});
}

Value mirror(LocalBuilder& builder, Value block, const DeviceAxes& axes) {
  if (axes.empty()) return block;
  return permute(builder, block, [&](int64_t device) {
    return moved_along(axes, device, size_of(axes) - 1 - position_along(axes, device));
  });
}

}  // namespace treadle::shard
