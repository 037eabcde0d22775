// A row is one position in the leading dims. Going backwards from a nest, a producer joins it if all its readers are
// members, can become members or come later, and the members read it within a short distance of their own row.
#include "plan/tiling.h"

#include <set>

#include "plan/arena.h"
#include "plan/costs.h"

namespace treadle {
namespace {

// What one thread's tile should touch, and the most scratch that it may have: the first- and second-level caches.
constexpr int64_t kTileBytes = 32 << 10, kMostScratchBytes = 640 << 10;
constexpr int64_t kLeastRows = 8, kLeastRowLength = 32;
// The rows that repay packing a matrix, at least and at best.
constexpr int64_t kLeastPackedRows = 48, kBestPackedRows = 192;
constexpr size_t kMostMembers = 48;
// How far readers of readers are followed, to bring them in beside a step's other readers.
constexpr int kFurthestReader = 3;
// Rows that outgrow the cache are still worth keeping out of memory if there are this many.
constexpr int64_t kManyRows = 4096;

Range hull(Range a, Range b) { return {std::min(a.min, b.min), std::max(a.max, b.max)}; }
Range operator+(Range a, Range b) { return {a.min + b.min, a.max + b.max}; }

// How far the row that is read lies from the reader's.
struct Reach {
  Range rows;
  bool wraps = false;
};

// `row` is a sum of variables, each perhaps moved by a clamp or a wrap.
std::optional<Reach> reach_of(const Index& row, const Index& own_row, int64_t rows) {
  Reach reach;
  Index distance = row - own_row;
  for (const Term& term : row.terms()) {
    const Atom& atom = *term.atom;
    if (atom.kind == Atom::Kind::Variable) continue;
    const std::vector<Piece> pieces = pieces_of(atom);
    if (pieces.empty() || term.coefficient < 0) return std::nullopt;
    const int64_t shift = atom.operands[0].constant();
    const Index unmoved = atom.operands[0] - shift;
    distance = distance - Index(term) + unmoved * term.coefficient;

    Range moved{pieces.back().value.constant(), shift};
    if (atom.kind == Atom::Kind::Clamp) {
      moved = {atom.range.max - unmoved.range().max, atom.range.min - unmoved.range().min};
    } else if (term.coefficient * atom.number == rows) {
      moved.min = moved.max = 2 * shift > atom.number ? shift - atom.number : shift;
      reach.wraps = true;
    }
    reach.rows = reach.rows + Range{moved.min * term.coefficient, moved.max * term.coefficient};
  }
  if (!distance.is_constant()) return std::nullopt;
  reach.rows = reach.rows + distance.range();
  return reach;
}

bool is_nonlinear(const Index& index) {
  return std::ranges::any_of(index.terms(), [](const Term& term) { return term.atom->kind != Atom::Kind::Variable; });
}

// Whether each row of the nest's domain makes just that row of every output.
bool works_by_rows(const Step& step, int leading_dims) {
  const Nest& nest = step.nest;
  if (step.kind == Step::Kind::Contraction) {
    const VariableSet leading = only(leading_dims) - 1, summed = leading & nest.sequential,
                      of_lhs = step.views[0].variables;
    const bool adds_tiles =
        step.sums_rows(leading_dims) && summed == nest.sequential && (of_lhs & ~leading & ~summed) != 0;
    return (leading & ~of_lhs) == 0 && (summed == 0 || adds_tiles) &&
           std::ranges::none_of(step.views, is_nonlinear, &View::position);
  }
  const auto by_rows = [](const Output& output) {
    return output.kind == Output::Kind::Map || output.kind == Output::Kind::Reduce ||
           output.kind == Output::Kind::Cumulative;
  };
  return step.kind == Step::Kind::Nest && leading_dims <= std::ssize(nest.domain) &&
         nest.sequential % only(leading_dims) == 0 && std::ranges::all_of(nest.outputs, by_rows);
}

// A step's reads, with those of a contraction at the points of its domain.
std::vector<Use> uses_of(const Step& step) {
  if (step.kind != Step::Kind::Contraction || std::ranges::any_of(step.views, is_nonlinear, &View::position))
    return step.reads;
  std::vector<Use> uses;
  uses.reserve(step.views.size());
  for (const auto& [stored, position, variables] : step.views)
    uses.push_back({without_reshapes(stored), unflatten(position, without_reshapes(stored).dims())});
  return uses;
}

// The bytes of a contraction's rhs that each thread packs for its tiles, or 0 if each tile has a part of its own.
int64_t shared_rhs_bytes(const Step& contraction, int leading_dims) {
  const VariableSet variables = contraction.views[1].variables;
  if (variables & only(leading_dims - 1)) return 0;
  int64_t bytes = byte_width(contraction.node->types[0].element);
  for (int d = leading_dims; d < std::ssize(contraction.nest.domain); ++d)
    bytes *= (variables & only(d)) ? contraction.nest.domain[d] : 1;
  return bytes;
}

// Whether the step is a product that makes a large array much smaller.
bool narrows(const Step& step) {
  return step.kind == Step::Kind::Contraction && step.views[0].stored.type().size() >= 2 * step.node->types[0].size();
}

// The smallest ring that keeps `window` consecutive rows apart, also where they wrap from the last row to the first.
int64_t ring_size(int64_t window, const RowWindow& rows) {
  int64_t size = window;
  while (rows.wraps && size < rows.rows && rows.rows % size != 0 && rows.rows % size < window) ++size;
  return std::min(size, rows.rows);
}

struct Cluster {
  std::map<int, RowWindow> members;             // By step.
  std::vector<std::pair<Value, int>> internal;  // With the step that makes each.
  int64_t saved_bytes = 0, scratch_bytes = 0;
  int64_t period = 0;
};

class Tiler {
 public:
  explicit Tiler(Schedule& schedule)
      : schedule_(schedule),
        steps_(schedule.steps),
        writer_(schedule.values.size(), -1),
        overwriter_(schedule.values.size(), INT32_MAX),
        readers_(schedule.values.size()),
        position_(sequence(std::ssize(steps_))) {
    for (int s = 0; s < std::ssize(steps_); ++s) {
      for (Value value : steps_[s].writes()) writer_[value.id()] = s;
      for (const auto& [operand, result] : steps_[s].overwrites()) overwriter_[operand.id()] = s;
      for (const Use& use : uses_of(steps_[s])) readers_[use.value.id()].emplace_back(s, use);
    }
    for (Value result : schedule.graph->results())
      readers_[without_reshapes(result).id()].emplace_back(steps_.size(), Use{result});
    position_.push_back(std::ssize(steps_));
  }

  // Products that narrow side by side go first, or a reader of one's small result might draw it away from the other.
  void run() {
    for (const bool only_pairs : {true, false}) {
      for (int root = static_cast<int>(steps_.size()) - 1; root >= 0; --root) {
        if (position_[root] != root || (only_pairs && !ends_pair(root))) continue;
        if (const Cluster cluster = best_cluster(root); cluster.saved_bytes > 0)
          steps_[root] = make_step(root, cluster);
      }
    }
    std::vector<Step> kept;
    for (int s = 0; s < std::ssize(steps_); ++s)
      if (position_[s] == s) kept.push_back(std::move(steps_[s]));
    steps_ = std::move(kept);
  }

 private:
  bool ends_pair(int step) const {
    return step > 0 && position_[step - 1] == step - 1 && narrows(steps_[step - 1]) && narrows(steps_[step]);
  }

  Cluster best_cluster(int root) const {
    Cluster best;
    const Dims& domain = steps_[root].nest.domain;
    for (int leading = 1; works_by_rows(steps_[root], leading); ++leading) {
      const int64_t rows = product(std::span(domain).first(leading));
      if (leading > 1 && leading < std::ssize(domain) && product(domain) / rows < kLeastRowLength) break;
      if (rows < kLeastRows || !suits_tiles(steps_[root], {leading, rows})) continue;
      Cluster cluster = grow(root, {leading, rows});
      const bool is_leaner = cluster.saved_bytes == best.saved_bytes && best.scratch_bytes > kTileBytes &&
                             cluster.scratch_bytes < best.scratch_bytes;
      if (cluster.saved_bytes > best.saved_bytes || is_leaner) best = std::move(cluster);
    }
    return best;
  }

  Cluster grow(int root, const RowWindow& window) const {
    Cluster cluster{.members = {{root, window}}, .period = period_of(root, window)};
    std::set<int, std::greater<>> candidates;
    const auto add_producers = [&](int step) {
      for (const Use& use : steps_[step].reads)
        if (writer_[use.value.id()] >= 0) candidates.insert(writer_[use.value.id()]);
    };
    add_producers(root);
    while (!candidates.empty() && cluster.members.size() < kMostMembers) {
      Cluster with = cluster;
      if (!admit(with, root, candidates.extract(candidates.begin()).value(), kFurthestReader)) continue;
      for (const auto& [step, rows] : with.members)
        if (!cluster.members.contains(step)) add_producers(step);
      cluster = std::move(with);
    }
    return cluster;
  }

  int64_t period_of(int step, const RowWindow& window) const {
    return steps_[step].sums_rows(window.leading_dims) ? steps_[step].nest.domain[window.leading_dims - 1] : 0;
  }

  // Adds a step, after those of its readers that would otherwise run too early. Leaves `cluster` spoilt if it fails.
  bool admit(Cluster& cluster, int root, int step, int further) const {
    if (cluster.members.contains(step)) return true;
    const RowWindow root_window = cluster.members.at(root);
    std::optional<RowWindow> rows = further >= 0 && position_[step] == step && cluster.members.size() < kMostMembers
                                        ? rows_of(step, root_window)
                                        : std::nullopt;
    // Reading an array after its update in place would mean copying all of it.
    const auto comes_too_late = [&](const Use& use) { return overwriter_[use.value.id()] < root; };
    if (!rows || std::ranges::any_of(steps_[step].reads, comes_too_late)) return false;
    for (Value value : steps_[step].writes())
      for (const auto& [reader, use] : readers_[value.id()])
        if (position_[reader] <= root && !admit(cluster, root, reader, further - 1)) return false;
    rows = with_halo(cluster, root, step, *rows);
    if (!rows || !add_outputs(cluster, step, *rows, root_window)) return false;
    if (const int64_t period = period_of(step, *rows); period > 0) {
      if (cluster.period > 0 && cluster.period != period) return false;
      cluster.period = period;
    }
    cluster.members[step] = *rows;
    return cluster.scratch_bytes <= std::max(kMostScratchBytes, cluster.saved_bytes / kManyRows);
  }

  // A value that others read too stays in memory, and then each of its rows must be computed exactly once.
  bool add_outputs(Cluster& cluster, int step, const RowWindow& rows, const RowWindow& root) const {
    const auto is_member = [&](const auto& reader) { return cluster.members.contains(reader.first); };
    for (Value value : steps_[step].writes()) {
      const int64_t bytes = value.type().bytes();
      if (std::ranges::all_of(readers_[value.id()], is_member) && !steps_[step].sums_rows(rows.leading_dims)) {
        if (rows.halo != Range() && value.type().size() / rows.rows < kLeastRowLength) return false;
        cluster.internal.emplace_back(value, step);
        cluster.scratch_bytes += bytes / rows.rows * rows.halo.count();
        if (bytes > costs::kCachedBytes) cluster.saved_bytes += bytes;
      } else if (rows.halo != Range() || rows.rows != root.rows) {
        return false;
      }
    }
    // Members that read one large array share its trip through the cache.
    const auto shared = std::ranges::find_if(steps_[step].reads, [&](const Use& use) {
      return use.at && use.value.type().bytes() > 4 * costs::kCachedBytes &&
             std::ranges::any_of(readers_[use.value.id()], is_member);
    });
    if (shared != steps_[step].reads.end()) cluster.saved_bytes += shared->value.type().bytes() / 2;
    return true;
  }

  std::optional<RowWindow> rows_of(int step, const RowWindow& root) const {
    const Dims& domain = steps_[step].nest.domain;
    std::optional<int> leading = count_leading_dims(domain, root.rows);
    if (!leading && root.leading_dims == 1) leading = 1;
    if (!leading || !works_by_rows(steps_[step], *leading)) return std::nullopt;
    return RowWindow{*leading, product(std::span(domain).first(*leading))};
  }

  std::optional<RowWindow> with_halo(const Cluster& cluster, int root, int step, RowWindow window) const {
    const RowWindow& root_window = cluster.members.at(root);
    std::optional<Range> halo;
    for (Value value : steps_[step].writes()) {
      for (const auto& [reader, use] : readers_[value.id()]) {
        if (position_[reader] > root) continue;
        const auto member = cluster.members.find(reader);
        if (!use.at || steps_[step].sums_rows(window.leading_dims)) return std::nullopt;
        const std::optional<Reach> reach =
            reach_of(row_of(use, window.rows), own_row(reader, member->second), window.rows);
        if (!reach) return std::nullopt;
        window.wraps |= reach->wraps || member->second.wraps;
        if (window.wraps && member->second.rows != window.rows) return std::nullopt;
        halo = hull(halo.value_or(member->second.halo + reach->rows), member->second.halo + reach->rows);
      }
    }
    window.halo = halo.value_or(Range());
    if (4 * std::max({window.halo.count() - 1, window.halo.max, -window.halo.min}) > window.rows) return std::nullopt;
    if ((window.wraps || !halo) && window.rows != root_window.rows) return std::nullopt;
    return suits_tiles(steps_[step], window) ? std::optional(window) : std::nullopt;
  }

  // A contraction needs long tiles, and every thread packs its whole rhs; so it must keep a larger array out of memory.
  // With a halo, its chunks and so its rounding would depend on the threads.
  static bool suits_tiles(const Step& step, const RowWindow& window) {
    if (step.kind != Step::Kind::Contraction) return true;
    const int64_t shared = shared_rhs_bytes(step, window.leading_dims);
    const int64_t largest = std::max(step.node->types[0].bytes(), step.views[0].stored.type().bytes());
    const bool cuts_matrices = shared > 0 || step.sums_rows(window.leading_dims);
    return window.halo == Range() && !window.wraps &&
           window.rows >= kLeastRows * (cuts_matrices ? kLeastPackedRows : 1) &&
           largest >= 4 * std::max(costs::kCachedBytes, shared);
  }

  static Index row_of(const Use& use, int64_t rows) {
    const Dims& dims = use.value.dims();
    Point at = *use.at;
    for (size_t d = 0; d < dims.size(); ++d) at[d] = clamp(at[d], {0, dims[d] - 1});
    return flatten(at, std::span(dims).first(count_leading_dims(dims, rows).value_or(0)));
  }

  Index own_row(int step, const RowWindow& window) const {
    const auto leading = std::span(steps_[step].nest.domain).first(window.leading_dims);
    return flatten(every_point(leading), leading);
  }

  int64_t choose_tile_rows(const Cluster& cluster, int64_t rows) const {
    int64_t row_bytes = 1, internal_bytes = 1, packed_run = 0;
    for (const auto& [s, window] : cluster.members) {
      const Step& step = steps_[s];
      if (step.kind == Step::Kind::Nest)
        row_bytes = std::max(row_bytes, product(step.nest.domain) / window.rows * step.nest.widest_element);
      else if (shared_rhs_bytes(step, window.leading_dims) > 0)
        packed_run = step.nest.domain[window.leading_dims - 1];
    }
    for (const auto& [value, step] : cluster.internal) internal_bytes += value.type().bytes() / rows;
    if (cluster.period > 0) packed_run = cluster.period;
    if (packed_run == 0) {
      const int64_t fitting =
          std::min({kTileBytes / 2 / row_bytes, 2 * kTileBytes / internal_bytes, rows / kLeastRows});
      return static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(fitting, 1)));
    }
    const int64_t best =
        std::clamp(std::min(kMostScratchBytes / 2 / row_bytes, rows / kLeastRows), kLeastPackedRows, kBestPackedRows);
    for (int64_t size = best + best / 2; 3 * size >= 2 * best; --size)
      if (packed_run % size == 0) return size;
    return best;
  }

  // Rings keep their rows from tile to tile. The other slots are reused within a tile.
  void place_slots(Step& tiles, const Cluster& cluster) {
    std::vector<Allocation> allocations;
    for (const auto& [value, step] : cluster.internal) {
      const RowWindow& window = cluster.members.at(step);
      const int64_t held = tiles.tile_rows + window.halo.count() - 1;
      const bool is_ring = window.halo != Range() || window.wraps;
      schedule_.homes[value.id()] = Home::Tile;
      TileSlot& slot = schedule_.tile_slots[value.id()] = {0, window.rows, is_ring ? ring_size(held, window) : 0};
      const Range lifetime = is_ring
                                 ? Range{0, INT64_MAX}
                                 : Range{step, readers_[value.id()].empty() ? step : readers_[value.id()].back().first};
      allocations.push_back(
          {std::max(held, slot.ring_rows) * (value.type().bytes() / window.rows), lifetime, &slot.offset});
    }
    tiles.scratch_bytes = pack_arena(allocations);
  }

  Step make_step(int root, const Cluster& cluster) {
    Step tiles{Step::Kind::Tiles, steps_[root].node};
    tiles.tile_rows = choose_tile_rows(cluster, cluster.members.at(root).rows);
    place_slots(tiles, cluster);
    for (const auto& [step, window] : cluster.members) {
      position_[step] = root;
      steps_[step].window = window;
      steps_[step].window.tile_rows = tiles.tile_rows;
      steps_[step].window.period = cluster.period;
      for (const Use& use : steps_[step].reads)
        if (!cluster.members.contains(writer_[use.value.id()])) tiles.reads.push_back({use.value});
      tiles.members.push_back(std::move(steps_[step]));
    }
    return tiles;
  }

  Schedule& schedule_;
  std::vector<Step>& steps_;
  std::vector<int> writer_, overwriter_;                   // By value id.
  std::vector<std::vector<std::pair<int, Use>>> readers_;  // By value id; the graph's end is one past the last step.
  Dims position_;                                          // By step: that of its cluster.
};

}  // namespace

void tile(Schedule& schedule) {
  for (Step& step : schedule.steps) std::ranges::for_each(step.regions, tile);
  const auto is_large = [](Value value) { return value.type().bytes() > costs::kCachedBytes; };
  if (std::ranges::any_of(schedule.values, is_large)) Tiler(schedule).run();
}

}  // namespace treadle
