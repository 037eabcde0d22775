// On a GPU a program runs on one block. Neighbouring threads take neighbouring elements, and tiles are in shared
// memory, or in the block's part of a workspace once that is full.
#include <map>

#include "kernel/math/conversion.h"
#include "triton/matrix_cores.h"

namespace treadle::triton {
namespace {

using enum ElementType;
using kernel::Argument;

constexpr int64_t kMostThreads = 256, kElementsPerThread = 4;
// Enough to fill any GPU. Each block runs programs until none is left, which bounds the workspace.
constexpr int64_t kMostBlocks = 2048;
constexpr int64_t kTileAlignment = 16;

class GpuTeam final : public Team {
 public:
  GpuTeam(kernel::Builder& builder, int64_t programs, int64_t largest_tensor, int workspace)
      : builder_(builder),
        programs_(programs),
        blocks_(std::min(programs, kMostBlocks)),
        threads_(std::clamp<int64_t>(largest_tensor / kElementsPerThread, builder.machine().gpu->warp, kMostThreads)),
        workspace_(workspace) {}

  Value argument(int position) override { return builder_.parameter(position); }

  void for_each_program(FunctionRef<void(Value)> body) override {
    if (programs_ == blocks_) return body(block());
    builder_.for_range(block(), builder_.integer(S64, programs_), blocks_, body);
  }

  Tile allocate(const TensorType& type) override {
    const int64_t bytes = round_up(type.bytes(), kTileAlignment);
    const auto freed = freed_.find(bytes);
    const Value address = freed == freed_.end() ? new_memory(bytes) : freed_.extract(freed).mapped();
    live_.emplace_back(bytes, address);
    return {type, address, number(0)};
  }

  void in_scope(FunctionRef<void()> body) override {
    const size_t before = live_.size();
    body();
    for (; live_.size() > before; live_.pop_back())
      if (builder_.depth(live_.back().second) == 0) freed_.insert(live_.back());
  }

  void for_each(const Dims& dims, FunctionRef<void(const Point&)> body, bool /*allows_vectors*/ = true) override {
    const int64_t size = product(dims);
    const Value thread = builder_.argument(Argument::Thread);
    if (size < threads_)
      builder_.if_then(thread < size, [&] { body(unflatten(thread, dims)); });
    else
      builder_.for_range(number(0), number(size), threads_,
                         [&](Value first) { body(unflatten(first + thread, dims)); });
    wait();
  }

  void wait() override { builder_.barrier(); }

  // Where there are fewer results than threads, several threads take a share of each, and the shares are then reduced.
  void reduce(const Reduction& reduction) override {
    constexpr int64_t kLeastShare = 8;
    const int64_t axis = reduction.axis, count = reduction.dims[axis];
    const int64_t shares = std::min(threads_ / (product(reduction.dims) / count), count / kLeastShare);
    if (shares <= 1) {
      return for_each(reduction.results[0].type.dims, [&](const Point& point) {
        Point first = point;
        first.insert(first.begin() + axis, number(0));
        write(reduction.results, point, reduction.fold(builder_, first, count, 1));
      });
    }
    in_scope([&] {
      Dims dims = reduction.dims;
      dims[axis] = shares;
      std::vector<Tile> partial;
      for (const Tile& result : reduction.results) partial.push_back(allocate({result.type.element, dims}));
      for_each(dims, [&](const Point& point) {
        write(partial, point, reduction.fold(builder_, point, count / shares, shares));
      });
      const auto read = [&](const Point& point) {
        Values values;
        for (const Tile& tile : partial) values.push_back(tile.read(point));
        return values;
      };
      reduce({dims, axis, read, reduction.combine, reduction.results});
    });
  }

  void multiply(const Product& product) override {
    if (suits_matrix_cores(product, *builder_.machine().gpu)) {
      multiply_on_matrix_cores(builder_, product, threads_);
      return wait();
    }
    const ElementType element = product.result.type.element;
    const size_t last = product.result.type.dims.size() - 1;
    const auto factor = [&](const Tile& tile, Point point, size_t axis, Value k) {
      point[axis] = k;
      return kernel::math::convert_element(tile.read(point), tile.type.element, element);
    };
    for_each(product.result.type.dims, [&](const Point& point) {
      const kernel::Local sum = builder_.local(product.addend(point));
      builder_.for_range(number(0), number(product.a.type.dims[last]), 1, [&](Value k) {
        const Value a = factor(product.a, point, last, k), b = factor(product.b, point, last - 1, k);
        sum.set(is(element, kFloat) ? fma(a, b, sum.get()) : a * b + sum.get());
      });
      product.result.write(point, sum.get());
    });
  }

  Footprint footprint() const override {
    return {.units = blocks_, .threads = static_cast<int>(threads_), .workspace_bytes = workspace_bytes_};
  }

 private:
  Value number(int64_t value) { return builder_.integer(S32, value); }
  Value block() { return convert(builder_.argument(Argument::Block), S64); }

  static void write(std::span<const Tile> tiles, const Point& point, const Values& values) {
    for (size_t k = 0; k < values.size(); ++k) tiles[k].write(point, values[k]);
  }

  Value new_memory(int64_t bytes) {
    if (shared_bytes_ + bytes <= builder_.machine().gpu->shared_bytes) {
      shared_bytes_ += bytes;
      return builder_.shared(bytes);
    }
    const Value offset = block() * bytes + workspace_bytes_;
    workspace_bytes_ += blocks_ * bytes;
    return argument(workspace_) + bitcast(offset, kernel::kAddress);
  }

  kernel::Builder& builder_;
  int64_t programs_, blocks_, threads_;
  int workspace_;
  int64_t shared_bytes_ = 0, workspace_bytes_ = 0;
  // Addresses, by the bytes behind them.
  std::vector<std::pair<int64_t, Value>> live_;
  std::multimap<int64_t, Value> freed_;
};

}  // namespace

std::unique_ptr<Team> make_gpu_team(kernel::Builder& builder, int64_t programs, int64_t largest_tensor, int workspace) {
  return std::make_unique<GpuTeam>(builder, programs, largest_tensor, workspace);
}

}  // namespace treadle::triton
