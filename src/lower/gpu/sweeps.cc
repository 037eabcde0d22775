// Matrix products. A block computes a tile of each, and hands the elements to the readers where they are, in registers.
// If the readers reduce, the block keeps its lines and sweeps along them tile by tile; a product that reads the tiles
// gets them back through shared memory.
#include "plan/sweeps.h"

#include <bit>
#include <deque>

#include "lower/gpu/steps.h"
#include "lower/gpu/tile_product.h"
#include "lower/outputs.h"

namespace treadle {
namespace {

// A line is a row of the products and a place is a column; or the reverse, where rows are summed. `Inner` is a
// product's depth, or a column of the contraction that reads it.
enum Variable : uint8_t { Group, Line, Place, Inner, Spare };

constexpr int kSweptLines = 64, kSweptPlaces = 32;
constexpr int64_t kPanelBytes = 64, kAccessBytes = 16;
// The bytes of sums that a row of the reading contraction's tile may have.
constexpr int64_t kWidestRowBytes = 512;
// With fewer large tiles than this, small ones keep more of the GPU busy.
constexpr int64_t kLeastLargeTiles = 256;

int side_for(int64_t extent, int least, int64_t most) {
  return static_cast<int>(std::clamp<int64_t>(static_cast<int64_t>(std::bit_ceil<uint64_t>(extent)), least, most));
}

// A point of a contraction's domain, from a row-major position in each of some groups of its axes.
Point place_axes(const MatrixAxes& axes, std::initializer_list<std::pair<Dims, Index>> groups) {
  Point point(axes.domain.size());
  for (const auto& [members, position] : groups) {
    const Point digits = unflatten(position, pick(axes.domain, members));
    for (size_t i = 0; i < members.size(); ++i) point[members[i]] = digits[i];
  }
  return point;
}

Index with_variable(const Index& index, int variable, const Index& value) {
  return substitute(index, [&](const Atom& atom) {
    return atom.kind == Atom::Kind::Variable && atom.number == variable ? std::optional(value) : std::nullopt;
  });
}

// Whether each `run` values of the variable are neighbours in memory, and aligned to their size.
bool is_aligned_run(const Index& position, Variable variable, int64_t extent, int run) {
  if (extent % run != 0) return false;
  const Index within = Index::variable(Spare, {0, run - 1});
  const Index start =
      with_variable(position, variable, Index::variable(variable, {0, extent / run - 1}) * run + within) - within;
  return (start.variables() & only(Spare)) == 0 && start.constant() % run == 0 &&
         std::ranges::all_of(start.terms(), [&](const Term& term) { return term.coefficient % run == 0; });
}

class SweepKernel {
 public:
  SweepKernel(const Step& step, CommandList& list)
      : sweep_(step, list.schedule),
        strict_(list.program.options.strict),
        kernel_(list, kWarpsPerTile * list.program.options.machine.gpu->warp),
        builder_(kernel_.builder),
        lines_(sweep_.sums_rows ? sweep_.columns : sweep_.rows),
        places_(sweep_.sums_rows ? sweep_.rows : sweep_.columns),
        counter_(GpuKernel::counter_type(std::max(lines_, places_))) {
    kernel_.evaluator.accesses().ask_first([this](Value value, const Index&) { return product_element(value); });
  }

  void launch() {
    const bool reduces =
        sweep_.contraction || (!sweep_.nests.empty() && sweep_.nests[0]->nest.has(Output::Kind::Reduce));
    reduces ? launch_sweep() : launch_tiles();
  }

 private:
  // The first line or place of this block's tile, and how many it has.
  struct Stretch {
    kernel::Value first;
    int64_t size, extent;
  };

  Index variable(Variable which, int64_t extent) const { return Index::variable(which, {0, extent - 1}); }
  Index group() const { return variable(Group, sweep_.groups); }
  Index row() const { return variable(sweep_.sums_rows ? Place : Line, sweep_.rows); }
  Index column() const { return variable(sweep_.sums_rows ? Line : Place, sweep_.columns); }
  Index first_row() const { return group() * sweep_.rows; }
  Point point_in(const Dims& dims) const { return unflatten((first_row() + row()) * sweep_.columns + column(), dims); }

  ProductTypes types_of(const Step& product, bool is_transposed) const {
    return {product.views[is_transposed].stored.element(), product.views[!is_transposed].stored.element(),
            product.target.stored.element(), kernel_.gpu(), strict_};
  }

  // Returns whether there is such a line or place. If not, the variable is that of the first.
  kernel::Value move_to(Variable variable, const Stretch& stretch, kernel::Value offset) {
    const kernel::Value position = stretch.first + convert(offset, stretch.first.element());
    const kernel::Value exists = is_below(position, stretch.extent, stretch.size);
    kernel_.bind(variable, select(exists, position, 0));
    return exists;
  }

  Factor factor(Value stored, const Index& position, Variable across, const Stretch& stretch, Variable along,
                int64_t depth) {
    const auto stride = [&](Variable variable) {
      Point origin(Spare);
      const Index first = substitute(position, origin);
      origin[variable] = 1;
      const int64_t distance = std::abs((substitute(position, origin) - first).constant());
      return distance == 0 ? INT64_MAX : distance;
    };
    Factor factor{stored.element(), depth, stride(across) < stride(along)};
    const int64_t width = byte_width(stored.element());
    const auto [dense, extent] =
        factor.is_dense_across_lines ? std::pair(across, stretch.extent) : std::pair(along, depth);
    // No run is longer than the shallowest panel.
    const int64_t longest =
        std::min(kAccessBytes / width, kPanelBytes / byte_width(sweep_.products[0]->target.stored.element()));
    for (int run = static_cast<int>(longest); factor.run == 1 && run * width >= 4 && run > 1; run /= 2)
      if (is_aligned_run(position, dense, extent, run)) factor.run = run;
    factor.locate = [=, this, &stretch](kernel::Value line, kernel::Value k) {
      move_to(across, stretch, line);
      kernel_.bind(along, k);
      return kernel_.evaluator.accesses().element(stored, position);
    };
    return factor;
  }

  // The factor that has the lines, and the one that has the places. No group crosses from one matrix to the next.
  std::array<Factor, 2> factors_of(const Step& product) {
    const MatrixAxes axes(product);
    const int64_t depth = axes.count(axes.depth);
    const auto factor_at = [&](int side, const Index& row) {
      const Point point = place_axes(
          axes, {{joined(axes.batch, axes.rows), row}, {axes.columns, column()}, {axes.depth, variable(Inner, depth)}});
      const bool has_lines = (side == 1) == sweep_.sums_rows;
      return factor(product.views[side].stored, substitute(product.views[side].position, point),
                    has_lines ? Line : Place, has_lines ? line_stretch_ : place_stretch_, Inner, depth);
    };
    std::array factors{factor_at(0, first_row() + row()), factor_at(1, first_row())};
    if (sweep_.sums_rows) std::swap(factors[0], factors[1]);
    return factors;
  }

  kernel::Value product_element(Value value) const {
    for (size_t p = 0; p < products_.size(); ++p)
      if (sweep_.products[p]->node == value.node) return elements_[p];
    return {};
  }

  // Visits this thread's elements of the products, with the variables at each.
  void for_each_element(
      const std::function<void(int i, int j, kernel::Value has_line, kernel::Value has_place)>& visit) {
    for (int i = 0; i < products_[0].row_count(); ++i) {
      for (int j = 0; j < products_[0].column_count(); ++j) {
        elements_.clear();
        for (const TileProduct& product : products_) elements_.push_back(product.at(i, j));
        const kernel::Value has_line = move_to(Line, line_stretch_, products_[0].row(i));
        visit(i, j, has_line, move_to(Place, place_stretch_, products_[0].column(j)));
      }
    }
  }

  // The block's number gives its group, its lines, and which of `parts` it has of them.
  kernel::Value find_block(int lines, int64_t parts) {
    blocks_ = sweep_.groups * ceil_div(lines_, lines) * parts;
    const auto [rest, part] = quotient_and_remainder(kernel_.block(), parts);
    const auto [group, tile] = quotient_and_remainder(rest, ceil_div(lines_, lines));
    kernel_.bind(Group, group);
    line_stretch_ = {convert(tile, counter_) * lines, lines, lines_};
    return convert(part, counter_);
  }

  // One tile for each block, stored as it is or through a nest.
  void launch_tiles() {
    const Step& step = *sweep_.products[0];
    const ProductTypes types = types_of(step, false);
    const bool is_large =
        types.result != ElementType::F64 && sweep_.groups * (lines_ / 128) * ceil_div(places_, 64) >= kLeastLargeTiles;
    const TileProduct::Shape shape{side_for(lines_, 32, is_large ? 128 : 64), side_for(places_, 32, 64), 2};
    place_stretch_ = {find_block(shape.rows, ceil_div(places_, shape.columns)) * shape.columns, shape.columns, places_};
    const auto [lhs, rhs] = factors_of(step);
    products_.emplace_back(kernel_, shape, types, kPanelBytes / byte_width(types.lhs)).multiply(lhs, rhs);

    const Nest* nest = sweep_.nests.empty() ? nullptr : &sweep_.nests[0]->nest;
    if (nest)
      for (const Output& output : nest->outputs) kernel_.evaluator.compute_here(output.value);
    for_each_element([&](int, int, kernel::Value has_line, kernel::Value has_place) {
      builder_.if_then(has_line & has_place, [&] {
        if (nest) return Outputs(*nest, kernel_.evaluator).emit({{point_in(nest->domain)}});
        const Value result = step.target.stored;
        kernel_.evaluator.accesses().store(result, std::array{Write{point_in(result.dims()), elements_[0]}});
      });
    });
    kernel_.launch("product", blocks_);
  }

  void launch_sweep() {
    kernel::Value part = open_contraction();
    const bool keeps_lines = open_products();
    std::vector<std::vector<Outputs>> totals(sweep_.nests.size());  // For each row of this thread.
    const Team team = products_[0].row_team();
    for (size_t n = 0; n < totals.size(); ++n)
      for (int i = 0; i < products_[0].row_count(); ++i)
        totals[n]
            .emplace_back(sweep_.nests[n]->nest, kernel_.evaluator)
            .open_shared_accumulators(1, equal(team.member(), 0));

    const kernel::Value zero = builder_.integer(counter_, 0);
    builder_.for_range(zero, zero + places_, kSweptPlaces, [&](kernel::Value first) {
      place_stretch_ = {first, kSweptPlaces, places_};
      if (reader_) reader_->rhs().fill(contraction_rhs(), first);
      compute_products(keeps_lines);
      for_each_element([&](int i, int j, kernel::Value, kernel::Value has_place) {
        if (reader_) {
          const Value lhs = without_reshapes(sweep_.contraction->views[0].stored);
          reader_->lhs().set(products_[0].row(i), products_[0].column(j),
                             kernel_.evaluator.at(lhs, point_in(lhs.dims())), lhs.element(), has_place);
        }
        for (size_t n = 0; n < totals.size(); ++n)
          builder_.if_then(has_place, [&] { totals[n][i].emit({{point_in(sweep_.nests[n]->nest.domain)}}); });
      });
      if (reader_) {
        builder_.barrier();
        reader_->multiply();
      }
      builder_.barrier();
    });

    kernel_.bind(Place, zero);
    for (size_t n = 0; n < totals.size(); ++n) {
      for (int i = 0; i < products_[0].row_count(); ++i) {
        totals[n][i].combine_accumulators(
            [&](const Graph& reducer, kernel::Values values) { return team.reduce(reducer, std::move(values)); });
        builder_.if_then(move_to(Line, line_stretch_, products_[0].row(i)) & equal(team.member(), 0) & equal(part, 0),
                         [&] { totals[n][i].close_accumulators({{point_in(sweep_.nests[n]->nest.domain)}}); });
      }
    }
    if (reader_) store_contraction();
    kernel_.launch("sweep", blocks_);
  }

  // Returns which part of the contraction's columns this block has.
  kernel::Value open_contraction() {
    if (!sweep_.contraction) return find_block(kSweptLines, 1);
    const MatrixAxes axes(*sweep_.contraction);
    const ProductTypes types = types_of(*sweep_.contraction, false);
    const int64_t columns = axes.count(axes.columns), width = byte_width(types.result);
    const int side = side_for(columns, 16, kWidestRowBytes / width / (width > 4 ? 2 : 1));
    const kernel::Value part = find_block(kSweptLines, ceil_div(columns, side));
    inner_stretch_ = {part * side, side, columns};
    reader_.emplace(kernel_, TileProduct::Shape{kSweptLines, side, kWarpsPerTile}, types, kSweptPlaces);
    shared_bytes_ = Panel::bytes(types.lhs, kSweptLines + side, kSweptPlaces);
    return part;
  }

  // Returns whether the whole depth fits in shared memory, so that the lines' factors have been copied once for all.
  bool open_products() {
    const auto whole_depth = [&](const Step& product) {
      const MatrixAxes axes(product);
      return round_up(axes.count(axes.depth), types_of(product, false).step());
    };
    for (const Step* product : sweep_.products)
      shared_bytes_ += Panel::bytes(types_of(*product, false).lhs, kSweptLines + kSweptPlaces, whole_depth(*product));
    const bool fits = shared_bytes_ <= std::min<int64_t>(kernel_.gpu().shared_bytes, 64 << 10);
    for (const Step* product : sweep_.products) {
      const ProductTypes types = types_of(*product, sweep_.sums_rows);
      products_.emplace_back(kernel_, TileProduct::Shape{kSweptLines, kSweptPlaces, kWarpsPerTile}, types,
                             fits ? whole_depth(*product) : kPanelBytes / byte_width(types.lhs));
      place_stretch_.extent = places_;
      if (fits) products_.back().lhs().fill(factors_of(*product)[0], kernel_.number(0));
    }
    return fits;
  }

  void compute_products(bool keeps_lines) {
    for (size_t p = 0; p < products_.size(); ++p) {
      const auto [lhs, rhs] = factors_of(*sweep_.products[p]);
      products_[p].clear();
      keeps_lines ? products_[p].rhs().fill(rhs, kernel_.number(0)) : products_[p].multiply(lhs, rhs);
    }
    if (!keeps_lines) return;
    builder_.barrier();
    for (TileProduct& product : products_) product.multiply();
  }

  Point contraction_point(const Index& line, const Index& place) const {
    const MatrixAxes axes(*sweep_.contraction);
    const std::pair columns(axes.columns, variable(Inner, inner_stretch_.extent));
    if (sweep_.sums_rows)
      return place_axes(axes, {{axes.batch, group()}, {axes.rows, line}, columns, {axes.depth, place}});
    return place_axes(axes, {{joined(axes.batch, axes.rows), first_row() + line}, columns, {axes.depth, place}});
  }

  Factor contraction_rhs() {
    const View& rhs = sweep_.contraction->views[1];
    return factor(rhs.stored, substitute(rhs.position, contraction_point(0, variable(Place, places_))), Inner,
                  inner_stretch_, Place, places_);
  }

  void store_contraction() {
    const View& target = sweep_.contraction->target;
    const Index position = substitute(target.position, contraction_point(variable(Line, lines_), 0));
    for (int i = 0; i < reader_->row_count(); ++i) {
      for (int j = 0; j < reader_->column_count(); ++j) {
        const kernel::Value has_line = move_to(Line, line_stretch_, reader_->row(i));
        builder_.if_then(has_line & move_to(Inner, inner_stretch_, reader_->column(j)), [&] {
          builder_.store(kernel_.evaluator.accesses().element(target.stored, position), reader_->at(i, j));
        });
      }
    }
  }

  Sweep sweep_;
  bool strict_;
  GpuKernel kernel_;
  kernel::Builder& builder_;
  int64_t lines_, places_;
  ElementType counter_;
  int64_t blocks_ = 0, shared_bytes_ = 0;
  Stretch line_stretch_{}, place_stretch_{}, inner_stretch_{};
  std::deque<TileProduct> products_;
  kernel::Values elements_;  // Of those, at the point that is being visited.
  std::optional<TileProduct> reader_;
};

}  // namespace

void add_sweep(const Step& step, CommandList& list) { SweepKernel(step, list).launch(); }

}  // namespace treadle
