// Sorts words of 64 bits that hold a digit of the keys above an element's position. No two words are equal, so the
// order is stable whichever way they are sorted. Elements whose digits tie are then sorted by the next digit.
#include <algorithm>
#include <bit>
#include <cstring>

#include "runtime/memory.h"
#include "runtime/routines/routines.h"
#include "runtime/simd.h"
#include "runtime/thread_pool.h"

namespace treadle {
namespace {

using Word = uint64_t;

constexpr int64_t kMaxRankedWords = 48;  // Ranking is quadratic, but has no branch to mispredict.
constexpr int64_t kWordsPerBucket = 8;
constexpr int kMaxRadixBits = 11;  // The buckets' next lines fit the second-level cache, and their pages the TLB.
constexpr int64_t kWordsPerTask = 16 << 10;
constexpr int64_t kShortRowWordsPerTask = 1024;

// Puts each word where the number of smaller words says.
template <int kLanes>
TREADLE_SIMD void rank_words(const Word* from, Word* to, int64_t count) {
  using Words = simd::Vector<Word, kLanes>;
  Word words[kMaxRankedWords];
  for (int64_t i = 0; i < count; i += kLanes) simd::store(words + i, simd::load_first<kLanes>(from + i, count - i));
  for (int64_t first = 0; first < count; first += kLanes) {
    const Words these = simd::load<kLanes>(words + first);
    simd::Vector<int64_t, kLanes> ranks = {};
    for (int64_t i = 0; i < count; ++i) ranks -= Words(words[i]) < these;
    int64_t places[kLanes];
    simd::store(places, ranks);
    for (int64_t lane = 0; lane < std::min<int64_t>(kLanes, count - first); ++lane)
      to[places[lane]] = words[first + lane];
  }
}

struct Survey {
  Word least, greatest;
  bool sorted;
};

TREADLE_SIMD void survey_words(const Word* words, int64_t count, Survey* survey) {
  Word least = words[0];
  Word greatest = words[0];
  int64_t descents = 0;
  for (int64_t i = 1; i < count; ++i) {
    least = std::min(least, words[i]);
    greatest = std::max(greatest, words[i]);
    descents += words[i] < words[i - 1];
  }
  *survey = {least, greatest, descents == 0};
}

// A most-significant-first radix sort, whose buckets divide the range that the words really span.
class WordSorter {
 public:
  WordSorter() {
    simd::dispatch([&]<int kBytes>() {
      rank_ = simd::compiled<kBytes, rank_words<kBytes / sizeof(Word)>>();
      survey_ = simd::compiled<kBytes, survey_words>();
    });
  }

  // `to` is either `words` or `spare`.
  void sort(Word* words, Word* spare, Word* to, int64_t count) const {
    if (count <= kMaxRankedWords) return rank_(words, to, count);
    Survey survey;
    survey_(words, count, &survey);
    if (survey.sorted) {
      if (to != words) std::copy_n(words, count, to);
      return;
    }
    const int bits = std::min<int>(std::bit_width<uint64_t>(count / kWordsPerBucket), kMaxRadixBits);
    const int shift = std::max(static_cast<int>(std::bit_width(survey.greatest - survey.least)) - bits, 0);
    const int64_t buckets = ((survey.greatest - survey.least) >> shift) + 1;
    const int64_t pieces = std::clamp<int64_t>(count / kWordsPerTask, 1, thread_count());
    const Scratch table(pieces * buckets * sizeof(int64_t));
    const int64_t* ends = distribute(words, spare, count, pieces, buckets, table.data<int64_t>(),
                                     [least = survey.least, shift](Word word) { return (word - least) >> shift; });

    // By words and not by buckets, which may be very uneven: a range takes the buckets that end in it.
    parallel_for(count, kWordsPerTask, [&](int64_t begin, int64_t end) {
      for (const int64_t* last = std::upper_bound(ends, ends + buckets, begin); last < ends + buckets && *last <= end;
           ++last) {
        const int64_t first = last == ends ? 0 : last[-1];
        if (*last > first) sort(spare + first, words + first, to + first, *last - first);
      }
    });
  }

 private:
  // Each piece of the words is counted and moved by one thread. Returns where each bucket ends.
  static const int64_t* distribute(const Word* from, Word* to, int64_t count, int64_t pieces, int64_t buckets,
                                   int64_t* table, const auto& bucket_of) {
    const auto for_each_word = [&](const auto& visit) {
      parallel_for(pieces, 1, [&](int64_t begin, int64_t end) {
        for (int64_t piece = begin; piece < end; ++piece) {
          int64_t* __restrict cursors = table + piece * buckets;
          const auto bucket = bucket_of;
          for (const Word word : std::span(from + count * piece / pieces, from + count * (piece + 1) / pieces)) {
            visit(word, cursors[bucket(word)]);
          }
        }
      });
    };
    std::fill_n(table, pieces * buckets, 0);
    for_each_word([](Word, int64_t& size) { ++size; });
    for (int64_t bucket = 0, total = 0; bucket < buckets; ++bucket) {
      for (int64_t piece = 0; piece < pieces; ++piece) total += std::exchange(table[piece * buckets + bucket], total);
    }
    for_each_word([to](Word word, int64_t& cursor) { to[cursor++] = word; });
    return table + (pieces - 1) * buckets;
  }

  void (*rank_)(const Word*, Word*, int64_t);
  void (*survey_)(const Word*, int64_t, Survey*);
};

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
        key_count_(site.operands.size() - site.results.size()),
        length_(site.results[0].dims.back()),
        position_bits_(std::max<int>(std::bit_width<uint64_t>(std::max<int64_t>(length_, 1) - 1), 1)),
        position_mask_((Word{1} << position_bits_) - 1) {
    const int room = 64 - position_bits_;
    for (size_t key = 0; key < key_count_; ++key) {
      for (int left = bit_width(site.operands[key].element); left > 0; left -= room) {
        digits_.push_back({key, std::max(left - room, 0), (Word{1} << std::min(left, room)) - 1});
      }
    }
  }

  void operator()(std::span<void* const> operands, std::span<void* const> results, const CallContext&) const {
    if (length_ == 0) return;
    const int64_t rows = site_.results[0].size() / length_;
    const auto sort_rows = [&](int64_t begin, int64_t end) {
      const Scratch scratch(2 * length_ * sizeof(Word));
      for (int64_t row = begin; row < end; ++row) {
        const Row work{operands, row * length_, scratch.data<Word>(), scratch.data<Word>() + length_};
        order(work);
        for (size_t i = 0; i < results.size(); ++i) {
          move_payload(work, operands[key_count_ + i], results[i], byte_width(site_.results[i].element));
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
    int64_t start;
    Word *words, *spare;
  };

  // Words that agree in all the digits before `digit`.
  struct Tie {
    int64_t begin, end;
    size_t digit;
  };

  void order(const Row& row) const {
    std::vector<Tie> ties;
    for (Tie tie{0, length_, 0};; tie = ties.back(), ties.pop_back()) {
      Word* words = row.words + tie.begin;
      fill_digit(row, tie);
      sorter_.sort(words, row.spare + tie.begin, words, tie.end - tie.begin);
      if (tie.digit + 1 < digits_.size()) find_ties(row.words, tie, ties);
      if (ties.empty()) return;
    }
  }

  void fill_digit(const Row& row, Tie tie) const {
    const Digit digit = digits_[tie.digit];
    with_width(byte_width(site_.operands[digit.key].element), [&]<typename Key>(Key) {
      if constexpr (std::is_integral_v<Key>) {
        parallel_for(tie.end - tie.begin, kWordsPerTask, [&](int64_t begin, int64_t end) {
          const Key* keys = static_cast<const Key*>(row.keys[digit.key]) + row.start;
          Word* __restrict words = row.words + tie.begin;
          const auto word = [digit, keys, bits = position_bits_](Word position) {
            return (Word{keys[position]} >> digit.shift & digit.mask) << bits | position;
          };
          if (tie.digit == 0) {
            for (int64_t i = begin; i < end; ++i) words[i] = word(i);
          } else {
            for (int64_t i = begin; i < end; ++i) words[i] = word(words[i] & position_mask_);
          }
        });
      }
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

  void move_payload(const Row& row, const void* from, void* to, int64_t width) const {
    with_width(width, [&]<typename Element>(Element) {
      parallel_for(length_, kWordsPerTask, [&](int64_t begin, int64_t end) {
        const auto* source = static_cast<const std::byte*>(from) + row.start * sizeof(Element);
        auto* target = static_cast<std::byte*>(to) + row.start * sizeof(Element);
        const Word* words = row.words;
        const Word mask = position_mask_;
        for (int64_t i = begin; i < end; ++i) {
          std::memcpy(target + i * sizeof(Element), source + (words[i] & mask) * sizeof(Element), sizeof(Element));
        }
      });
    });
  }

  const CallSite& site_;
  size_t key_count_;
  int64_t length_;
  int position_bits_;
  Word position_mask_;
  std::vector<Digit> digits_;
  WordSorter sorter_;
};

bool is_valid(const CallSite& site) {
  const std::span operands(site.operands);
  if (site.results.empty() || operands.size() <= site.results.size() || operands[0].rank() == 0) return false;
  return std::ranges::equal(operands.last(site.results.size()), site.results) &&
         std::ranges::all_of(operands, [&](const TensorType& type) { return type.dims == operands[0].dims; }) &&
         std::ranges::all_of(operands.first(operands.size() - site.results.size()),
                             [](const TensorType& key) { return is(key.element, kBool | kUnsigned); });
}

}  // namespace

BoundCall bind_sort(const CallSite& site) {
  if (!is_valid(site)) {
    throw InvalidInput(site.location, "{} cannot turn {} into {}", site.target, site.operands, site.results);
  }
  return Sort(site);
}

}  // namespace treadle
