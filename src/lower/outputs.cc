#include "lower/outputs.h"

#include "graph/analysis.h"

namespace treadle {
namespace {

bool accumulates(const Output& output) {
  return output.kind == Output::Kind::Reduce || output.kind == Output::Kind::Cumulative;
}

kernel::Values current(const std::vector<kernel::Local>& locals) {
  kernel::Values values;
  for (const kernel::Local& local : locals) values.push_back(local.get());
  return values;
}

kernel::Values joined(kernel::Values first, const kernel::Values& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

Point visited_point(const Output& output, const Point& in_domain) {
  Point point;
  auto next = in_domain.begin();
  for (int64_t dim : output.visited().dims()) point.push_back(dim == 1 ? Index(0) : *next++);
  return point;
}

Outputs::Groups unrolled_points(std::span<const Axis> axes, std::span<const int> unrolled, const Point& domain_at,
                                Point variables) {
  std::array<Dims, 2> members, extents;  // The parallel ones, and the sequential ones.
  for (int a : unrolled) {
    members[axes[a].is_sequential].push_back(a);
    extents[axes[a].is_sequential].push_back(axes[a].extent);
  }
  const auto fix = [&](int kind, int64_t position) {
    const Point digits = unflatten(position, extents[kind]);
    for (size_t i = 0; i < digits.size(); ++i) variables[members[kind][i]] = digits[i];
  };
  Outputs::Groups groups(product(extents[0]));
  for (int64_t g = 0; g < std::ssize(groups); ++g) {
    fix(0, g);
    for (int64_t position = 0; position < product(extents[1]); ++position) {
      fix(1, position);
      groups[g].push_back(substitute(domain_at, variables));
    }
  }
  return groups;
}

kernel::Values Outputs::initial_values(const Node& reduction) {
  kernel::Values values;
  for (Value initial : std::span(reduction.operands).last(reduction.types.size()))
    values.push_back(evaluator_.at(initial, {}));
  const kernel::Value is_first = across_lanes_ ? equal(builder_.lane(ElementType::S32, lanes_), 0) : is_first_thread_;
  if (!is_first || !reduction.is<op::Reduce>()) return values;
  if (const auto neutral = neutral_element(*reduction.regions[0]))
    values[0] = select(is_first, values[0], evaluator_.constant(*neutral));
  return values;
}

void Outputs::open_accumulators(size_t groups, int lanes, bool across_lanes) {
  lanes_ = lanes;
  across_lanes_ = across_lanes;
  accumulators_.assign(nest_.outputs.size(), std::vector<Accumulator>(groups));
  for (size_t o = 0; o < nest_.outputs.size(); ++o) {
    if (!accumulates(nest_.outputs[o])) continue;
    for (kernel::Value initial : initial_values(nest_.outputs[o].node()))
      for (Accumulator& accumulator : accumulators_[o])
        accumulator.push_back(builder_.local(builder_.splat(initial, lanes)));
  }
}

void Outputs::open_shared_accumulators(size_t groups, kernel::Value is_first_thread) {
  is_first_thread_ = is_first_thread;
  open_accumulators(groups, 1, false);
}

void Outputs::combine_accumulators(const std::function<kernel::Values(const Graph&, kernel::Values)>& combine) {
  for (size_t o = 0; o < nest_.outputs.size(); ++o) {
    if (nest_.outputs[o].kind != Output::Kind::Reduce) continue;
    for (const Accumulator& accumulator : accumulators_[o]) {
      const kernel::Values totals = combine(*nest_.outputs[o].node().regions[0], current(accumulator));
      for (size_t i = 0; i < totals.size(); ++i) accumulator[i].set(totals[i]);
    }
  }
}

void Outputs::close_accumulators(const Groups& groups) {
  for (size_t o = 0; o < nest_.outputs.size(); ++o) {
    const Output& output = nest_.outputs[o];
    if (output.kind != Output::Kind::Reduce) continue;
    std::vector<Update> totals;
    for (size_t g = 0; g < groups.size(); ++g) {
      kernel::Values values = current(accumulators_[o][g]);
      if (across_lanes_) values = reduce_lanes(*output.node().regions[0], std::move(values));
      totals.push_back({effect_of(output, visited_point(output, groups[g][0])).target, std::move(values)});
    }
    store(output, totals);
  }
}

void Outputs::emit(const Groups& groups) {
  std::vector<std::vector<Update>> updates(nest_.outputs.size());
  for (size_t o = 0; o < nest_.outputs.size(); ++o) {
    const Output& output = nest_.outputs[o];
    for (size_t g = 0; g < groups.size(); ++g) {
      for (const Point& in_domain : groups[g]) {
        const Point at = visited_point(output, in_domain);
        if (output.kind == Output::Kind::Map) {
          updates[o].push_back({{output.value, at}, {evaluator_.at(output.value, at)}});
          continue;
        }
        auto [sources, target] = effect_of(output, at);
        kernel::Values values;
        if (accumulates(output))
          values = accumulate(output, accumulators_[o][g], sources.data[0].at);
        else
          for (const Source& source : sources.data) values.push_back(evaluator_.at(source.value, source.at));
        if (output.kind == Output::Kind::Reduce) continue;
        for (const Source& index : sources.indices) evaluator_.at(index.value, index.at);
        updates[o].push_back({std::move(target), std::move(values)});
      }
    }
  }
  for (size_t o = 0; o < nest_.outputs.size(); ++o) {
    if (nest_.outputs[o].kind == Output::Kind::Scatter)
      scatter(nest_.outputs[o].node(), updates[o]);
    else
      store(nest_.outputs[o], updates[o]);
  }
}

void Outputs::store(const Output& output, const std::vector<Update>& updates) {
  const Values written = output.written();
  for (size_t i = 0; i < written.size(); ++i) {
    std::vector<Write> writes;
    writes.reserve(updates.size());
    for (const Update& update : updates) writes.push_back({update.target.at, update.values[i]});
    evaluator_.accesses().store(written[i], writes);
  }
}

kernel::Values Outputs::accumulate(const Output& output, const Accumulator& accumulator, const Point& at) {
  if (across_lanes_ && output.kind == Output::Kind::Cumulative) return scan_lanes(output.node(), accumulator, at);
  const kernel::Values before = current(accumulator), after = evaluator_.accumulate(output.node(), before, at);
  const kernel::Value mask = across_lanes_ ? evaluator_.indices().mask() : kernel::Value();
  for (size_t i = 0; i < after.size(); ++i) accumulator[i].set(mask ? select(mask, after[i], before[i]) : after[i]);
  return after;
}

// Running totals within a vector in log2(lanes) steps, on top of the total of the vectors before it.
kernel::Values Outputs::scan_lanes(const Node& cumulative, const Accumulator& carry, const Point& at) {
  const Graph& region = *cumulative.regions[0];
  kernel::Values totals;
  for (Value input : std::span(cumulative.operands).first(carry.size()))
    totals.push_back(builder_.splat(evaluator_.at(input, at), lanes_));
  for (int distance = 1; distance < lanes_; distance *= 2) {
    Dims lanes = sequence(lanes_);
    for (int64_t& lane : lanes) lane = std::max<int64_t>(lane - distance, 0);
    kernel::Values earlier;
    for (kernel::Value total : totals) earlier.push_back(builder_.shuffle({total}, lanes));
    const kernel::Values combined = evaluator_.apply(region, joined(earlier, totals));
    for (size_t i = 0; i < totals.size(); ++i)
      totals[i] = select(builder_.lane(ElementType::S32, lanes_) >= distance, combined[i], totals[i]);
  }
  totals = evaluator_.apply(region, joined(current(carry), totals));
  for (size_t i = 0; i < totals.size(); ++i) carry[i].set(builder_.shuffle({totals[i]}, Dims(lanes_, lanes_ - 1)));
  return totals;
}

kernel::Values Outputs::reduce_lanes(const Graph& region, kernel::Values vectors) {
  for (int half = lanes_ / 2; half > 0; half /= 2) {
    kernel::Values arguments;
    for (int first : {0, half}) {
      const Dims lanes = sequence(first, first + half);
      for (kernel::Value vector : vectors) arguments.push_back(builder_.shuffle({vector}, lanes));
    }
    vectors = evaluator_.apply(region, arguments);
  }
  return vectors;
}

void Outputs::scatter(const Node& node, const std::vector<Update>& updates) {
  Indices& indices = evaluator_.indices();
  const auto apply = [&](const Update& update) {
    kernel::Values old;
    for (Value array : node.results())
      old.push_back(evaluator_.accesses().load(array, update.target.at, Accesses::Order::Fixed));
    const kernel::Values next = evaluator_.apply(*node.regions[0], joined(old, update.values));
    for (Value array : node.results())
      evaluator_.accesses().store(array, std::array{Write{update.target.at, next[array.index]}});
  };
  // The elements of one window share their test.
  for (auto first = updates.begin(); first != updates.end();) {
    const kernel::Value is_inside = indices.holds(first->target.when);
    const auto last = std::find_if(first, updates.end(), [&](const Update& update) {
      return indices.holds(update.target.when).id != is_inside.id;
    });
    const auto apply_window = [&] {
      for (; first != last; ++first) indices.with_trusted(first->target.at, [&] { apply(*first); });
    };
    builder_.if_then(is_inside, apply_window, kernel::Odds::Likely);
    first = last;
  }
}

}  // namespace treadle
