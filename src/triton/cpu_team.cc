// On the CPU a program runs on one thread, with its tiles in that thread's scratch memory, and vectors along the last
// axis of each tensor.
#include "triton/team.h"

namespace treadle::triton {
namespace {

using enum ElementType;
using kernel::Argument;

constexpr int64_t kTileAlignment = 64;
// A product keeps this many rows of sums in registers, and makes so many steps of the depth in each trip.
constexpr int64_t kProductRows = 4, kUnrolledDepth = 4;

// The last one that is longer than 1, or -1.
int64_t vector_axis(const Dims& dims) {
  int64_t axis = std::ssize(dims) - 1;
  while (axis >= 0 && dims[axis] == 1) --axis;
  return axis;
}

class CpuTeam final : public Team {
 public:
  CpuTeam(kernel::Builder& builder, int64_t programs) : builder_(builder), programs_(programs) {}

  Value argument(int position) override {
    return builder_.read(kernel::kAddress, {builder_.argument(Argument::Buffers), builder_.integer(S64, 0), position});
  }

  void for_each_program(FunctionRef<void(Value)> body) override {
    builder_.for_range(builder_.argument(Argument::Begin), builder_.argument(Argument::End), 1, [&](Value program) {
      body(program);
      builder_.return_if_stopped();
    });
  }

  Tile allocate(const TensorType& type) override {
    const Value address = builder_.argument(Argument::Scratch) + used_;
    used_ += round_up(type.bytes(), kTileAlignment);
    most_used_ = std::max(most_used_, used_);
    return {type, address, number(0)};
  }

  void in_scope(FunctionRef<void()> body) override {
    const int64_t before = used_;
    body();
    used_ = before;
  }

  void for_each(const Dims& dims, FunctionRef<void(const Point&)> body, bool allows_vectors) override {
    const int64_t axis = allows_vectors ? vector_axis(dims) : -1;
    Dims steps(dims.size(), 1);
    if (axis >= 0) steps[axis] = std::min(dims[axis], usual_lanes());
    nest(dims, steps, {}, [&](Point point) {
      if (axis >= 0) point[axis] = point[axis] + builder_.lane(S32, static_cast<int>(steps[axis]));
      body(point);
    });
  }

  void wait() override {}

  void reduce(const Reduction& reduction) override {
    const int64_t axis = reduction.axis, count = reduction.dims[axis];
    const int64_t lanes = axis == vector_axis(reduction.dims) ? std::min(count, usual_lanes()) : 1;
    const auto reduce_at = [&](const Point& point) {
      Point first = point;
      first.insert(first.begin() + axis, lanes > 1 ? builder_.lane(S32, static_cast<int>(lanes)) : number(0));
      Values totals = reduction.fold(builder_, first, count / lanes, lanes);
      for (int64_t half = lanes / 2; half > 0; half /= 2)
        totals = reduction.combine(part(totals, 0, half), part(totals, half, half));
      for (size_t k = 0; k < totals.size(); ++k) reduction.results[k].write(point, totals[k]);
    };
    for_each(reduction.results[0].type.dims, reduce_at, lanes == 1);
  }

  // Columns are outermost, so that their part of b stays in the nearest cache.
  void multiply(const Product& product) override {
    const Dims& dims = product.result.type.dims;
    const int64_t rank = std::ssize(dims), columns = dims[rank - 1];
    const int64_t lanes = std::min(columns, builder_.machine().vector_bytes / byte_width(product.result.type.element));
    const int64_t vectors = std::min<int64_t>(columns / lanes, builder_.machine().has_mask_registers ? 4 : 2);
    const int64_t rows = std::min(dims[rank - 2], kProductRows);
    Dims extents = dims, steps(rank - 2, 1);
    std::swap(extents[rank - 2], extents[rank - 1]);
    nest(extents, joined(steps, Dims{vectors * lanes, rows}), {}, [&](Point corner) {
      std::swap(corner[rank - 2], corner[rank - 1]);
      multiply_block(product, corner, rows, vectors, static_cast<int>(lanes));
    });
  }

  Footprint footprint() const override { return {.units = programs_, .scratch_bytes = most_used_}; }

 private:
  Value number(int64_t value) { return builder_.integer(S32, value); }
  // Two registers at a time hide latencies, and halve what is spent on masks.
  int64_t usual_lanes() const { return 2 * builder_.machine().vector_bytes / byte_width(F32); }

  void nest(const Dims& dims, const Dims& steps, const Point& outer, FunctionRef<void(Point)> body) {
    if (outer.size() == dims.size()) return body(outer);
    builder_.for_range(number(0), number(dims[outer.size()]), steps[outer.size()], [&](Value position) {
      Point point = outer;
      point.push_back(position);
      nest(dims, steps, point, body);
    });
  }

  Values part(Values vectors, int64_t first, int64_t count) {
    Dims lanes = sequence(count);
    for (int64_t& lane : lanes) lane += first;
    for (Value& vector : vectors) vector = builder_.shuffle({vector}, lanes);
    return vectors;
  }

  Value address_of(const Tile& tile, Point point, int64_t axis_at_zero) {
    point[axis_at_zero] = number(0);
    const Value position = tile.start + flatten(builder_, point, tile.type.dims);
    return tile.address + convert(position, kernel::kAddress) * byte_width(tile.type.element);
  }

  void multiply_block(const Product& product, const Point& corner, int64_t rows, int64_t vectors, int lanes) {
    const ElementType element = product.result.type.element;
    const int64_t last = std::ssize(corner) - 1, depth = product.a.type.dims[last], columns = product.b.type.dims[last];
    std::vector<Point> points;
    std::vector<kernel::Local> sums;
    for (int64_t i = 0; i < rows * vectors; ++i) {
      Point& point = points.emplace_back(corner);
      point[last - 1] = corner[last - 1] + i / vectors;
      point[last] = corner[last] + i % vectors * lanes + builder_.lane(S32, lanes);
      sums.push_back(builder_.local(builder_.splat(product.addend(point), lanes)));
    }
    const Value a = address_of(product.a, corner, last), b = address_of(product.b, corner, last - 1);
    const bool fuses = is(element, kFloat) && builder_.machine().has_fma;
    const int64_t unrolled = std::min(depth, kUnrolledDepth);
    builder_.for_range(builder_.integer(S64, 0), builder_.integer(S64, depth), unrolled, [&](Value k) {
      for (int64_t step = 0; step < unrolled; ++step) {
        Values right;
        for (int64_t v = 0; v < vectors; ++v)
          right.push_back(builder_.load(element, {b, k * columns, step * columns + v * lanes}, lanes));
        for (int64_t row = 0; row < rows; ++row) {
          const Value left = builder_.load(element, {a, k, row * depth + step});
          for (int64_t v = 0; v < vectors; ++v) {
            const kernel::Local& sum = sums[row * vectors + v];
            sum.set(fuses ? fma(left, right[v], sum.get()) : left * right[v] + sum.get());
          }
        }
      }
    });
    for (size_t i = 0; i < sums.size(); ++i) product.result.write(points[i], sums[i].get());
  }

  kernel::Builder& builder_;
  int64_t programs_;
  int64_t used_ = 0, most_used_ = 0;  // Bytes of scratch.
};

}  // namespace

std::unique_ptr<Team> make_cpu_team(kernel::Builder& builder, int64_t programs) {
  return std::make_unique<CpuTeam>(builder, programs);
}

}  // namespace treadle::triton
