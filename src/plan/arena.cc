#include "plan/arena.h"

#include <algorithm>
#include <map>
#include <set>

#include "support/error.h"
#include "support/tensor_type.h"

namespace treadle {
namespace {

constexpr int64_t kLine = 64, kLargestArena = int64_t{1} << 61;

// Best fit, with neighbouring gaps merged.
class Heap {
 public:
  int64_t size() const { return size_; }

  int64_t allocate(int64_t bytes) {
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [room, offset] = *fit;
      remove(offset);
      if (room > bytes) insert(offset + bytes, room - bytes);
      return offset;
    }
    int64_t offset = size_;
    if (!gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_) {
      offset = gaps_.rbegin()->first;
      remove(offset);
    }
    size_ = offset + bytes;
    if (size_ > kLargestArena) throw ResourceExhausted("the program needs more than 2^61 bytes of temporary memory");
    return offset;
  }

  void free(int64_t offset, int64_t bytes) {
    if (gaps_.contains(offset + bytes)) bytes += remove(offset + bytes);
    if (const auto before = std::make_reverse_iterator(gaps_.lower_bound(offset));
        before != gaps_.rend() && before->first + before->second == offset) {
      offset = before->first;
      bytes += remove(offset);
    }
    insert(offset, bytes);
  }

 private:
  void insert(int64_t offset, int64_t bytes) {
    gaps_[offset] = bytes;
    by_size_.emplace(bytes, offset);
  }

  int64_t remove(int64_t offset) {
    const int64_t bytes = gaps_.extract(offset).mapped();
    by_size_.erase({bytes, offset});
    return bytes;
  }

  std::map<int64_t, int64_t> gaps_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t size_ = 0;
};

}  // namespace

int64_t padded_size(int64_t bytes) {
  bytes = round_up(std::clamp<int64_t>(bytes, 1, kLargestArena + 1), kLine);
  return bytes % 2048 == 0 ? bytes + 5 * kLine : bytes;
}

int64_t pack_arena(std::span<Allocation> allocations) {
  std::ranges::stable_sort(allocations, {}, [](const Allocation& a) { return std::pair(a.lifetime.min, -a.bytes); });
  Heap heap;
  std::multimap<int64_t, const Allocation*> alive;
  for (const Allocation& allocation : allocations) {
    while (!alive.empty() && alive.begin()->first < allocation.lifetime.min) {
      const Allocation* dead = alive.extract(alive.begin()).mapped();
      heap.free(*dead->offset, padded_size(dead->bytes));
    }
    *allocation.offset = heap.allocate(padded_size(allocation.bytes));
    alive.emplace(allocation.lifetime.max, &allocation);
  }
  return heap.size();
}

}  // namespace treadle
