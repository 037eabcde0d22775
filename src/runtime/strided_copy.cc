#include "runtime/strided_copy.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "runtime/thread_pool.h"
#include "support/tensor_type.h"

namespace treadle {
namespace {

constexpr int64_t kTile = 32;  // Both sides of a transposed tile stay in the first-level cache.
constexpr int64_t kBytesPerTask = 64 << 10;

struct Loop {
  int64_t extent = 1, from_stride = 0, to_stride = 0;
};

// A width of 0 is known only at run time.
template <int64_t kWidth>
void copy_strip(std::byte* to, const std::byte* from, Loop rows, Loop columns, int64_t width) {
  if (kWidth != 0) width = kWidth;
  for (int64_t first = 0; first < columns.extent; first += kTile) {
    const int64_t last = std::min(first + kTile, columns.extent);
    for (int64_t row = 0; row < rows.extent; ++row) {
      for (int64_t column = first; column < last; ++column) {
        std::memcpy(to + row * rows.to_stride + column * width,
                    from + row * rows.from_stride + column * columns.from_stride, width);
      }
    }
  }
}

auto strip_copier(int64_t width) {
  switch (width) {
    case 1: return copy_strip<1>;
    case 2: return copy_strip<2>;
    case 4: return copy_strip<4>;
    case 8: return copy_strip<8>;
    case 16: return copy_strip<16>;
    default: return copy_strip<0>;
  }
}

// Removes the loop that moves least in the source.
Loop take_densest(std::vector<Loop>& loops) {
  if (loops.empty()) return {};
  const auto densest = std::ranges::min_element(loops, {}, [](const Loop& loop) { return std::abs(loop.from_stride); });
  const Loop loop = *densest;
  loops.erase(densest);
  return loop;
}

}  // namespace

void strided_copy(void* to, const void* from, std::span<const int64_t> dims, std::span<const int64_t> byte_strides,
                  int64_t width) {
  if (product(dims) == 0) return;
  std::vector<Loop> loops;  // Innermost first. Those that are contiguous in the source only widen the element.
  int64_t bytes = width;
  for (size_t dim = dims.size(); dim-- > 0; bytes *= dims[dim]) {
    if (dims[dim] == 1) continue;
    if (loops.empty() && byte_strides[dim] == width) {
      width *= dims[dim];
    } else {
      loops.push_back({dims[dim], byte_strides[dim], bytes});
    }
  }
  if (loops.empty()) return parallel_copy(to, from, bytes);

  const Loop columns = loops.front();
  loops.erase(loops.begin());
  const Loop rows = take_densest(loops);
  const int64_t strips = ceil_div(rows.extent, kTile);
  const int64_t row_bytes = columns.extent * width;
  const int64_t grain = kBytesPerTask / (std::min(rows.extent, kTile) * row_bytes);
  const auto copy = strip_copier(width);
  parallel_for(bytes / row_bytes / rows.extent * strips, grain, [&](int64_t begin, int64_t end) {
    for (int64_t strip = begin; strip < end; ++strip) {
      const int64_t row = strip % strips * kTile;
      auto* target = static_cast<std::byte*>(to) + row * rows.to_stride;
      const auto* source = static_cast<const std::byte*>(from) + row * rows.from_stride;
      for (int64_t rest = strip / strips; const Loop& loop : loops) {
        target += rest % loop.extent * loop.to_stride;
        source += rest % loop.extent * loop.from_stride;
        rest /= loop.extent;
      }
      copy(target, source, {std::min(kTile, rows.extent - row), rows.from_stride, rows.to_stride}, columns, width);
    }
  });
}

bool is_row_major(std::span<const int64_t> dims, std::span<const int64_t> byte_strides, int64_t width) {
  for (size_t dim = dims.size(); dim-- > 0; width *= dims[dim]) {
    if (dims[dim] != 1 && byte_strides[dim] != width) return false;
  }
  return true;
}

}  // namespace treadle
