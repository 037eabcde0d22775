#include "runtime/gemm/nest.h"

#include <algorithm>

namespace treadle::gemm {
namespace {

bool continues(const ContractionLoop& outer, const ContractionLoop& inner) {
  return std::ranges::all_of(std::array{kLhs, kRhs, kResult},
                             [&](Stride array) { return outer.*array == inner.*array * inner.extent; });
}

}  // namespace

Nest::Nest(std::vector<ContractionLoop> loops, Stride array) {
  std::ranges::sort(loops, std::greater(),
                    [&](const ContractionLoop& loop) { return loop.*array == 0 ? INT64_MAX : std::abs(loop.*array); });
  for (ContractionLoop loop : loops) {
    if (loop.extent == 1) continue;
    size_ *= loop.extent;
    if (!loops_.empty() && continues(loops_.back(), loop)) {
      loop.extent *= loops_.back().extent;
      loops_.pop_back();
    }
    loops_.push_back(loop);
  }
  if (loops_.empty()) loops_.push_back({1, 1, 1, 1});
}

int64_t Nest::contiguous_steps(Stride array) const {
  int64_t steps = 1;
  for (auto loop = loops_.rbegin(); loop != loops_.rend() && (*loop).*array == steps; ++loop) steps *= loop->extent;
  return steps;
}

int64_t Nest::offset(Stride array, int64_t step) const {
  int64_t offset = 0;
  for (size_t i = loops_.size() - 1; i > 0; --i) {
    offset += step % loops_[i].extent * loops_[i].*array;
    step /= loops_[i].extent;
  }
  return offset + step * loops_[0].*array;
}

std::span<const int64_t> Nest::offsets(Stride array, int64_t first, std::span<int64_t> room) const {
  const int64_t stride = innermost().*array;
  int64_t run = innermost().extent - (is_one_loop() ? first : first % innermost().extent);
  for (int64_t i = 0; i < std::ssize(room); run = innermost().extent) {
    const int64_t end = std::min(i + run, std::ssize(room));
    for (int64_t next = offset(array, first + i); i < end; ++i, next += stride) room[i] = next;
  }
  return room;
}

Nest Nest::with_dense_result(int64_t stride) const {
  Nest dense = *this;
  for (auto loop = dense.loops_.rbegin(); loop != dense.loops_.rend(); stride *= loop++->extent) {
    loop->result_stride = stride;
  }
  return dense;
}

}  // namespace treadle::gemm
