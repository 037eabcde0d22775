// The warps take strips of the result in turn.
#include "triton/matrix_cores.h"

#include "kernel/matrix_layout.h"

namespace treadle::triton {
namespace {

using enum ElementType;

constexpr int64_t kRows = kernel::MatrixLayout::kRows, kDepthBytes = kernel::MatrixLayout::kDepthBytes;
constexpr int64_t kMostInStrip = 4;  // Instructions that share what they read of b.

class Warp {
 public:
  Warp(kernel::Builder& builder, const Product& product)
      : builder_(builder),
        product_(product),
        layout_(builder),
        last_(product.result.type.dims.size() - 1),
        width_(byte_width(product.a.type.element)) {}

  // The strip of `count` instructions down from `corner`.
  void multiply(const Point& corner, int64_t count) {
    std::vector<kernel::Local> sums;
    for (int64_t i = 0; i < count; ++i) {
      Values addends;
      for (int lane = 0; lane < 4; ++lane) addends.push_back(product_.addend(place_of_sum(corner, i, lane)));
      sums.push_back(builder_.local(builder_.shuffle(addends, {0, 1, 2, 3})));
    }
    const Value zero = builder_.integer(S32, 0);
    builder_.for_range(zero, zero + product_.a.type.dims[last_], kDepthBytes / width_, [&](Value first) {
      const Value k = first + layout_.quarter() * (8 / width_), b = words_of_column(corner, k);
      for (int64_t i = 0; i < count; ++i) {
        const Value a = layout_.rows([&](Value row) { return words_of_row(corner, row + i * kRows, k); });
        sums[i].set(layout_.multiply(product_.a.type.element, product_.b.type.element, a, b, sums[i].get()));
      }
    });
    for (int64_t i = 0; i < count; ++i)
      for (int lane = 0; lane < 4; ++lane)
        product_.result.write(place_of_sum(corner, i, lane), builder_.shuffle({sums[i].get()}, {lane}));
  }

 private:
  Point at(Point corner, Value row, Value column) const {
    corner[last_ - 1] = row;
    corner[last_] = column;
    return corner;
  }

  Point place_of_sum(const Point& corner, int64_t instruction, int lane) const {
    const Value row = corner[last_ - 1] + instruction * kRows, column = corner[last_];
    return at(corner, row + layout_.row_of_sum(lane), column + layout_.column_of_sum(lane));
  }

  Value words_of_row(const Point& corner, Value row, Value k) {
    const Tile& a = product_.a;
    const Value position = a.start + flatten(builder_, at(corner, corner[last_ - 1] + row, k), a.type.dims);
    return builder_.load(U32, {a.address, (position >> (width_ == 1 ? 3 : 2)) * 2}, 2);
  }

  Value words_of_column(const Point& corner, Value k) {
    Values words(2, builder_.integer(U32, 0));
    for (int64_t byte = 0; byte < 8; byte += width_) {
      const Value element = product_.b.read(at(corner, k + byte / width_, corner[last_] + layout_.line()));
      words[byte / 4] = words[byte / 4] | convert(element, U32) << byte % 4 * 8;
    }
    return builder_.shuffle(words, {0, 1});
  }

  kernel::Builder& builder_;
  const Product& product_;
  kernel::MatrixLayout layout_;
  size_t last_;
  int64_t width_;
};

}  // namespace

bool suits_matrix_cores(const Product& product, const kernel::Gpu& gpu) {
  const ElementType a = product.a.type.element, b = product.b.type.element;
  const Dims& dims = product.result.type.dims;
  return !product.strict && ((a == b && (a == F16 || a == BF16)) || (gpu.has_native(a) && gpu.has_native(b))) &&
         product.result.type.element == F32 && dims[dims.size() - 2] >= kRows && dims.back() >= gpu.warp / 4 &&
         product.a.type.dims.back() * byte_width(a) >= kDepthBytes;
}

void multiply_on_matrix_cores(kernel::Builder& builder, const Product& product, int64_t threads) {
  const int64_t warp = builder.machine().gpu->warp, columns = warp / 4, warps = threads / warp;
  Dims strips = product.result.type.dims;
  const size_t last = strips.size() - 1;
  const int64_t each = product.result.type.size() / (kRows * columns) / warps;
  const int64_t count = std::clamp<int64_t>(each, 1, std::min(strips[last - 1] / kRows, kMostInStrip));
  strips[last - 1] /= count * kRows;
  strips[last] /= columns;
  const Value own = builder.argument(kernel::Argument::Thread) / warp;
  builder.for_range(own, like(own, treadle::product(strips)), warps, [&](Value strip) {
    Point corner = unflatten(strip, strips);
    corner[last - 1] = corner[last - 1] * (count * kRows);
    corner[last] = corner[last] * columns;
    Warp(builder, product).multiply(corner, count);
  });
}

}  // namespace treadle::triton
