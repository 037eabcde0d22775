// Sorts words of 64 bits that hold a digit of the keys above an element's position. No two words are equal, so the
// order is stable whichever way they are sorted. Elements whose digits tie are then sorted by the next digit.
//
// If only a part of the order is wanted, a sample gives two keys that very likely enclose it, and only the elements
// between them are sorted.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "runtime/memory.h"
#include "runtime/routines/routines.h"
#include "runtime/routines/word_sorter.h"
#include "runtime/simd.h"
#include "runtime/thread_pool.h"

namespace treadle {
namespace {

constexpr int64_t kShortRowWordsPerTask = 1024;
constexpr int64_t kLeastSample = 16;
// For the first few of a short row, a pass for each is quicker than a sample.
constexpr int64_t kMostScans = 32, kMostScannedKeys = 16 << 10;
// In standard deviations of a rank in the sample. If the wanted part still escapes, the whole row is sorted.
constexpr double kMargin = 2.5;

// Finds the keys from `low` to `high` among some of a row's.
struct Filter {
  const void* keys;
  Word low, high;
  int64_t begin, end;
  Word* positions;
  int64_t found = 0, below = 0;
};

// Sets `high` so that at least `count` keys pass: to the least key, then the least above that, and so on.
template <typename Key>
TREADLE_SIMD void find_bound(Filter* filter, int64_t count) {
  const std::span keys(static_cast<const Key*>(filter->keys), filter->end);
  constexpr Key kLast = std::numeric_limits<Key>::max();
  for (Key floor = 0; count > 0 && filter->high != kLast; --count, floor = filter->high + 1) {
    Key distance = kLast - floor;
    for (const Key key : keys) distance = std::min<Key>(distance, key - floor);
    filter->high = floor + distance;
  }
}

template <typename Key>
TREADLE_SIMD void run_filter(Filter* filter) {
  constexpr int kLanes = 32;
  const auto lanes_where = [](auto holds) __attribute__((always_inline)) {
    return __builtin_bit_cast(uint32_t, __builtin_convertvector(holds, simd::Vector<bool, kLanes>));
  };
  const auto* keys = static_cast<const Key*>(filter->keys);
  const auto low = static_cast<Key>(filter->low), high = static_cast<Key>(filter->high);
  Word* next = filter->positions;
  int64_t below = 0, i = filter->begin;
  for (const int64_t end = filter->end; i + kLanes <= end; i += kLanes) {
    const auto these = simd::load<kLanes>(keys + i);
    const uint32_t are_below = lanes_where(these < low);
    below += std::popcount(are_below);
    for (uint32_t left = lanes_where(these <= high) & ~are_below; left != 0; left &= left - 1)
      *next++ = i + std::countr_zero(left);
  }
  for (; i < filter->end; ++i) {
    below += keys[i] < low;
    if (low <= keys[i] && keys[i] <= high) *next++ = i;
  }
  filter->found = next - filter->positions;
  filter->below = below;
}

// Calls `visit` with a value of a type that is `width` bytes wide.
void with_width(int64_t width, const auto& visit) {
  switch (width) {
    case 1: return visit(uint8_t());
    case 2: return visit(uint16_t());
    case 4: return visit(uint32_t());
    case 8: return visit(uint64_t());
    default: return visit(std::array<uint64_t, 2>());
  }
}

class Sort {
 public:
  explicit Sort(const CallSite& site)
      : site_(site),
        key_count_(site.integer("keys")),
        length_(site.operands[0].dims.back()),
        first_(site.integer("first")),
        wanted_(site.results[0].dims.back()),
        position_bits_(std::max<int>(std::bit_width<uint64_t>(std::max<int64_t>(length_, 1) - 1), 1)),
        position_mask_((Word{1} << position_bits_) - 1) {
    with_key_type(0, [&]<typename Key>(Key) {
      simd::dispatch([&]<int kBytes>() {
        filter_ = simd::compiled<kBytes, run_filter<Key>>();
        find_bound_ = simd::compiled<kBytes, find_bound<Key>>();
      });
    });
    const int64_t limit = first_ + wanted_;
    scans_for_bound_ = 4 * limit <= length_ && limit <= kMostScans && limit * length_ <= kMostScannedKeys;
    if (!scans_for_bound_ && length_ >= 4 * kLeastSample && 4 * wanted_ <= length_) plan_sample();
    const int room = 64 - position_bits_;
    for (size_t key = 0; key < key_count_; ++key) {
      for (int left = bit_width(site.operands[key].element); left > 0; left -= room) {
        digits_.push_back({key, std::max(left - room, 0), (Word{1} << std::min(left, room)) - 1});
      }
    }
  }

  void operator()(std::span<void* const> operands, std::span<void* const> results, const CallContext&) const {
    if (wanted_ == 0) return;
    const int64_t rows = site_.results[0].size() / wanted_;
    const auto sort_rows = [&](int64_t begin, int64_t end) {
      const Scratch scratch(2 * length_ * sizeof(Word));
      for (int64_t row = begin; row < end; ++row) {
        const Row work{operands, row, scratch.data<Word>(), scratch.data<Word>() + length_};
        const Word* words = order_wanted(work);
        for (size_t i = 0; i < results.size(); ++i) {
          const void* payload = key_count_ + i < operands.size() ? operands[key_count_ + i] : nullptr;
          deliver(words, row, payload, results[i], byte_width(site_.results[i].element));
        }
      }
    };
    const bool threads_share_each_row = rows < thread_count() && length_ >= 2 * kWordsPerTask;
    threads_share_each_row ? sort_rows(0, rows) : parallel_for(rows, kShortRowWordsPerTask / length_, sort_rows);
  }

 private:
  struct Digit {
    size_t key;
    int shift;
    Word mask;
  };

  struct Row {
    std::span<void* const> keys;
    int64_t number;
    Word *words, *spare;
  };

  // Words that agree in all the digits before `digit`.
  struct Tie {
    int64_t begin, end;
    size_t digit;
  };

  void with_key_type(size_t key, const auto& visit) const {
    with_width(byte_width(site_.operands[key].element), [&]<typename Key>(Key type) {
      if constexpr (std::is_integral_v<Key>) visit(type);
    });
  }

  // One position from each stretch of the row, at an offset that follows no pattern in the data.
  void plan_sample() {
    constexpr int64_t kLargestSample = 1 << 20;  // It is planned at compile time, which must not grow with the length.
    const int64_t count =
        std::clamp(static_cast<int64_t>(std::pow(length_, 2.0 / 3) / 2), kLeastSample, kLargestSample);
    const int64_t stretch = length_ / count;
    for (int64_t i = 0; i < count; ++i) sample_.push_back(i * stretch + (i * 0x9e3779b97f4a7c15 >> 32) % stretch);
    const auto rank = [&](int64_t position, double side) {
      const double share = static_cast<double>(position) / static_cast<double>(length_);
      const double expected = share * static_cast<double>(count);
      return std::lround(expected + side * (kMargin * std::sqrt(expected * (1 - share)) + 1.5) - 0.5);
    };
    low_rank_ = rank(first_, -1);
    high_rank_ = rank(first_ + wanted_, 1);
  }

  // Returns the words of the wanted part.
  const Word* order_wanted(const Row& row) const {
    if (scans_for_bound_ || !sample_.empty()) {
      const Filter all = find_candidates(row);
      if (all.below <= first_ && all.below + all.found >= first_ + wanted_) {
        order(row, all.found, true);
        return row.words + (first_ - all.below);
      }
    }
    order(row, length_, false);
    return row.words + first_;
  }

  Filter choose_bounds(const Row& row) const {
    Filter all{.end = length_, .positions = row.words};
    with_key_type(0, [&]<typename Key>(Key) {
      const Key* keys = static_cast<const Key*>(row.keys[0]) + row.number * length_;
      all.keys = keys;
      if (scans_for_bound_) return find_bound_(&all, first_ + wanted_);
      std::ranges::copy(sample_, row.words);
      order(row, std::ssize(sample_), true);
      all.low = low_rank_ >= 0 ? keys[row.words[low_rank_] & position_mask_] : 0;
      all.high = high_rank_ < std::ssize(sample_) ? keys[row.words[high_rank_] & position_mask_] : ~Word{0};
    });
    return all;
  }

  // Leaves their positions in the row's words.
  Filter find_candidates(const Row& row) const {
    Filter all = choose_bounds(row);
    constexpr int64_t kPiece = 4 * kWordsPerTask;
    if (length_ <= kPiece) return filter_(&all), all;

    std::vector<Filter> pieces;
    for (int64_t begin = 0; begin < length_; begin += kPiece)
      pieces.push_back({all.keys, all.low, all.high, begin, std::min(begin + kPiece, length_), row.spare + begin});
    parallel_for(std::ssize(pieces), 1, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) filter_(&pieces[i]);
    });
    for (const Filter& piece : pieces) {
      std::copy_n(piece.positions, piece.found, row.words + all.found);
      all.found += piece.found;
      all.below += piece.below;
    }
    return all;
  }

  // Sorts the positions that the words hold, or else those from 0 on.
  void order(const Row& row, int64_t count, bool has_positions) const {
    std::vector<Tie> ties;
    for (Tie tie{0, count, 0};; tie = ties.back(), ties.pop_back()) {
      Word* words = row.words + tie.begin;
      fill_digit(row, tie, has_positions || tie.digit > 0);
      sorter_.sort(words, row.spare + tie.begin, words, tie.end - tie.begin);
      if (tie.digit + 1 < digits_.size()) find_ties(row.words, tie, ties);
      if (ties.empty()) return;
    }
  }

  void fill_digit(const Row& row, Tie tie, bool has_positions) const {
    const Digit digit = digits_[tie.digit];
    with_key_type(digit.key, [&]<typename Key>(Key) {
      parallel_for(tie.end - tie.begin, kWordsPerTask, [&](int64_t begin, int64_t end) {
        const Key* keys = static_cast<const Key*>(row.keys[digit.key]) + row.number * length_;
        Word* __restrict words = row.words + tie.begin;
        const auto word = [digit, keys, bits = position_bits_](Word position) {
          return (Word{keys[position]} >> digit.shift & digit.mask) << bits | position;
        };
        if (has_positions) {
          for (int64_t i = begin; i < end; ++i) words[i] = word(words[i] & position_mask_);
        } else {
          for (int64_t i = begin; i < end; ++i) words[i] = word(i);
        }
      });
    });
  }

  void find_ties(const Word* words, Tie within, std::vector<Tie>& ties) const {
    const auto tied = [mask = position_mask_](Word a, Word b) { return (a ^ b) <= mask; };
    const Word* end = words + within.end;
    for (const Word* at = words + within.begin; (at = std::adjacent_find(at, end, tied)) != end;) {
      const Word* first = at;
      while (at != end && tied(*first, *at)) ++at;
      ties.push_back({first - words, at - words, within.digit + 1});
    }
  }

  // With no payload, the result takes the positions themselves.
  void deliver(const Word* words, int64_t row, const void* payload, void* result, int64_t width) const {
    with_width(width, [&]<typename Element>(Element) {
      parallel_for(wanted_, kWordsPerTask, [&, words](int64_t begin, int64_t end) {
        auto* target = static_cast<std::byte*>(result) + row * wanted_ * sizeof(Element);
        const auto fill = [=, mask = position_mask_](const auto& element_at) {
          for (int64_t i = begin; i < end; ++i) {
            const Element element = element_at(words[i] & mask);
            std::memcpy(target + i * sizeof element, &element, sizeof element);
          }
        };
        if constexpr (std::is_integral_v<Element>) {
          if (!payload) return fill([](Word position) { return static_cast<Element>(position); });
        }
        fill([source = static_cast<const std::byte*>(payload) + row * length_ * sizeof(Element)](Word position) {
          Element element;
          std::memcpy(&element, source + position * sizeof element, sizeof element);
          return element;
        });
      });
    });
  }

  const CallSite& site_;
  size_t key_count_;
  int64_t length_, first_, wanted_;
  int position_bits_;
  Word position_mask_;
  std::vector<Digit> digits_;
  WordSorter sorter_;
  void (*filter_)(Filter*) = nullptr;
  void (*find_bound_)(Filter*, int64_t) = nullptr;
  bool scans_for_bound_ = false;
  std::vector<Word> sample_;  // Positions; empty if none is taken.
  int64_t low_rank_ = 0, high_rank_ = 0;
};

bool is_valid(const CallSite& site) {
  const std::span operands(site.operands), results(site.results);
  const int64_t keys = site.integer("keys"), first = site.integer("first");
  if (keys < 1 || keys > std::ssize(operands) || results.empty() || results.size() < operands.size() - keys ||
      operands[0].rank() == 0 || results[0].rank() == 0)
    return false;
  Dims dims = operands[0].dims;
  if (first < 0 || first > dims.back() - results[0].dims.back()) return false;
  dims.back() = results[0].dims.back();
  const std::span payloads = operands.subspan(keys);
  return std::ranges::equal(payloads, results.first(payloads.size()), {}, &TensorType::element, &TensorType::element) &&
         std::ranges::all_of(results.subspan(payloads.size()),
                             [](const TensorType& type) { return is(type.element, kInteger); }) &&
         std::ranges::all_of(results, [&](const TensorType& type) { return type.dims == dims; }) &&
         std::ranges::all_of(operands, [&](const TensorType& type) { return type.dims == operands[0].dims; }) &&
         std::ranges::all_of(operands.first(keys),
                             [](const TensorType& key) { return is(key.element, kBool | kUnsigned); });
}

}  // namespace

void check_sort(const CallSite& site) {
  if (!is_valid(site)) {
    throw InvalidInput(site.location, "{} cannot turn {} into {}", site.target, site.operands, site.results);
  }
}

BoundCall bind_sort(const CallSite& site) {
  check_sort(site);
  return Sort(site);
}

}  // namespace treadle
