#include "lower/gpu/tile_product.h"

namespace treadle {

ProductTypes::ProductTypes(ElementType stored_lhs, ElementType stored_rhs, ElementType result, const kernel::Gpu& gpu,
                           bool strict)
    : lhs(result), rhs(result), result(result) {
  using enum ElementType;
  // The matrix cores round their sums in a way of their own.
  if (strict || result != F32) return;
  // Both 16-bit types hold every narrower float but this one, whose least value is subnormal in bf16.
  const auto widens_to = [](ElementType wide, ElementType element) {
    return element == wide || (is(element, kFloat) && bit_width(element) <= 8 && element != F8E8M0FNU);
  };
  for (const ElementType wide : {BF16, F16})
    if (widens_to(wide, stored_lhs) && widens_to(wide, stored_rhs)) lhs = rhs = wide;
  if (gpu.has_native(stored_lhs) && gpu.has_native(stored_rhs)) std::tie(lhs, rhs) = std::pair(stored_lhs, stored_rhs);
}

TileProduct::TileProduct(GpuKernel& kernel, const Shape& shape, const ProductTypes& types, int64_t depth)
    : kernel_(kernel),
      builder_(kernel.builder),
      layout_(kernel.builder),
      types_(types),
      lhs_(kernel, types.lhs, shape.rows, depth),
      rhs_(kernel, types.rhs, shape.columns, depth) {
  const int warps_across = kWarpsPerTile / shape.warps_down;
  const int rows = shape.rows / shape.warps_down, columns = shape.columns / warps_across;
  const kernel::Value warp = quotient_and_remainder(kernel.thread(), kernel.gpu().warp).first;
  const auto [down, across] = quotient_and_remainder(warp, warps_across);
  first_row_ = down * rows;
  first_column_ = across * columns;

  sums_.resize(rows / layout_.lines());
  for (std::vector<kernel::Local>& row : sums_)
    for (int j = 0; j < columns / 4; ++j) row.push_back(builder_.local(builder_.constant_bits(types.result, 0)));
}

void TileProduct::clear() {
  for (const std::vector<kernel::Local>& row : sums_)
    for (const kernel::Local& sum : row) sum.set(builder_.constant_bits(types_.result, 0));
}

void TileProduct::multiply() {
  const int64_t width = byte_width(types_.lhs), bytes = lhs_.depth() * width, step = types_.step() * width;
  if (types_.uses_matrix_cores())
    for (int64_t byte = 0; byte < bytes; byte += step) multiply_on_matrix_cores(byte);
  else
    builder_.for_range(kernel_.number(0), kernel_.number(bytes), step,
                       [&](kernel::Value byte) { multiply_elements(byte); });
}

void TileProduct::multiply_on_matrix_cores(int64_t byte) {
  const int run = layout_.run(), lines = layout_.lines();
  const auto words = [&](const Panel& panel, kernel::Value line) {
    return panel.read(ElementType::U32, 2, line, layout_.quarter() * 8 + byte);
  };
  kernel::Values right;
  for (int j = 0; j < column_count(); j += run)
    right.push_back(words(rhs_, first_column_ + layout_.line() + j / run * lines));
  for (int i = 0; i < row_count(); i += kernel::MatrixLayout::kRows / lines) {
    const kernel::Value left =
        layout_.rows([&](kernel::Value row) { return words(lhs_, first_row_ + row + i * lines); });
    for (int j = 0; j < column_count(); j += run) {
      const auto sum = [&](int lane) { return sums_[i + lane / run][j + lane % run]; };
      const kernel::Value sums =
          layout_.multiply(types_.lhs, types_.rhs, left, right[j / run],
                           builder_.shuffle({sum(0).get(), sum(1).get(), sum(2).get(), sum(3).get()}, {0, 1, 2, 3}));
      for (int lane = 0; lane < 4; ++lane) sum(lane).set(builder_.shuffle({sums}, {lane}));
    }
  }
}

void TileProduct::multiply_elements(kernel::Value byte) {
  const int lanes = static_cast<int>(types_.step());
  kernel::Values left;
  for (int i = 0; i < row_count(); ++i) left.push_back(lhs_.read(types_.result, lanes, row(i), byte));
  for (int j = 0; j < column_count(); ++j) {
    const kernel::Value right = rhs_.read(types_.result, lanes, column(j), byte);
    for (int i = 0; i < row_count(); ++i) {
      kernel::Value sum = at(i, j);
      for (int k = 0; k < lanes; ++k) {
        const kernel::Value a = builder_.shuffle({left[i]}, {k}), b = builder_.shuffle({right}, {k});
        sum = is(types_.result, kFloat) ? fma(a, b, sum) : a * b + sum;
      }
      sums_[i][j].set(sum);
    }
  }
}

void TileProduct::multiply(const Factor& lhs, const Factor& rhs) {
  const int64_t step = lhs_.depth(), last = (lhs.depth - 1) / step * step;
  const kernel::Value zero = builder_.integer(GpuKernel::counter_type(lhs.depth), 0);
  struct Side {
    const Panel& panel;
    const Factor& factor;
    std::vector<kernel::Local> ahead;  // The next stretch, which is fetched while this one is multiplied.
  };
  std::array sides{Side{lhs_, lhs}, Side{rhs_, rhs}};
  for (auto& [panel, factor, ahead] : sides)
    if (last > 0 && panel.fits_registers(factor))
      for (kernel::Value words : panel.fetch(factor, zero)) ahead.push_back(builder_.local(words));

  builder_.for_range(zero, zero + lhs.depth, step, [&](kernel::Value first) {
    for (const auto& [panel, factor, ahead] : sides) {
      kernel::Values fetched;
      for (const kernel::Local& words : ahead) fetched.push_back(words.get());
      ahead.empty() ? panel.fill(factor, first) : panel.put(factor, first, fetched);
    }
    builder_.barrier();
    for (const auto& [panel, factor, ahead] : sides) {
      const kernel::Values fetched = ahead.empty() ? kernel::Values() : panel.fetch(factor, min(first + step, last));
      for (size_t i = 0; i < ahead.size(); ++i) ahead[i].set(fetched[i]);
    }
    multiply();
    builder_.barrier();
  });
}

}  // namespace treadle
