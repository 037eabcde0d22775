#include "runtime/gpu/warp_instructions.h"

#include <bit>

namespace treadle::gpu {
namespace {

constexpr int kMostLanes = 64;

template <typename Visit>
void for_each_lane(uint64_t lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

// A lane that takes no part gives 0 on AMD's GPUs, and any value on NVIDIA's.
void exchange(const WarpRows& rows, uint64_t lanes) {
  uint32_t offered[kMostLanes] = {};
  for_each_lane(lanes, [&](int lane) { offered[lane] = rows.at(kOperands, lane); });
  for_each_lane(lanes,
                [&](int lane) { rows.at(kOperands, lane) = offered[rows.at(kOperands + 1, lane) % kMostLanes]; });
}

void ballot(const WarpRows& rows, uint64_t lanes) {
  uint64_t votes = 0;
  for_each_lane(lanes, [&](int lane) { votes |= uint64_t{rows.at(kOperands, lane)} << lane; });
  for_each_lane(lanes, [&](int lane) {
    rows.at(kOperands, lane) = votes;
    rows.at(kOperands + 1, lane) = votes >> 32;
  });
}

template <ElementType Type>
const float* decoded() {
  static const auto& numbers = *[] {
    auto* all = new std::vector<float>(size_t{1} << bit_width(Type));
    for (size_t bits = 0; bits < all->size(); ++bits) (*all)[bits] = static_cast<float>(decode_float(Type, bits));
    return all;
  }();
  return numbers.data();
}

// The number for each encoding.
const float* decoded(ElementType type) {
  using enum ElementType;
  switch (type) {
    case F16: return decoded<F16>();
    case BF16: return decoded<BF16>();
    case F8E4M3FN: return decoded<F8E4M3FN>();
    case F8E5M2: return decoded<F8E5M2>();
    case F8E4M3FNUZ: return decoded<F8E4M3FNUZ>();
    default: return decoded<F8E5M2FNUZ>();
  }
}

// A row of a or a column of b, and a word along its depth; or a row and a column of c.
struct Place {
  int line, along;
};

// Where each register of each lane belongs. The elements in a word follow each other along the depth, lowest first.
struct Layout {
  int lanes, a_words, b_words;
  Place (*a)(int lane, int word);
  Place (*b)(int lane, int word);
  Place (*c)(int lane, int word);
};

// mma.m16n8k16 and mma.m16n8k32, with `.row.col`.
constexpr Layout kMma{32,
                      4,
                      2,
                      [](int lane, int word) { return Place{lane / 4 + word % 2 * 8, lane % 4 + word / 2 * 4}; },
                      [](int lane, int word) { return Place{lane / 4, lane % 4 + word * 4}; },
                      [](int lane, int word) { return Place{lane / 4 + word / 2 * 8, lane % 4 * 2 + word % 2}; }};

// v_mfma_f32_16x16x16 and v_mfma_f32_16x16x32.
constexpr Layout kMfma{64,
                       2,
                       2,
                       [](int lane, int word) { return Place{lane % 16, lane / 16 * 2 + word}; },
                       [](int lane, int word) { return Place{lane % 16, lane / 16 * 2 + word}; },
                       [](int lane, int word) { return Place{lane / 16 * 4 + word, lane % 16}; }};

// Neither manual fixes the order or the precision of the sum. Here it is rounded once.
template <const Layout& kLayout>
void multiply(const WarpRows& rows) {
  constexpr int kAccumulators = 4, kLines = 16, kDeepest = 32;
  const auto a_type = static_cast<ElementType>(rows.at(kMembers, 0) >> 8);
  const auto b_type = static_cast<ElementType>(rows.at(kMembers, 0) & 0xff);
  const int width = bit_width(a_type), per_word = 32 / width;
  using Lines = float[kLines][kDeepest];
  const auto gather = [&](Lines& lines, const float* numbers, int first_row, int words, auto place_of) {
    for (int lane = 0; lane < kLayout.lanes; ++lane) {
      for (int word = 0; word < words; ++word) {
        const auto [line, along] = place_of(lane, word);
        uint32_t bits = rows.at(first_row + word, lane);
        for (int i = 0; i < per_word; ++i, bits >>= width)
          lines[line][along * per_word + i] = numbers[bits & ((1U << width) - 1)];
      }
    }
  };
  Lines a, b;
  gather(a, decoded(a_type), kOperands + kAccumulators, kLayout.a_words, kLayout.a);
  gather(b, decoded(b_type), kOperands + kAccumulators + kLayout.a_words, kLayout.b_words, kLayout.b);
  for (int lane = 0; lane < kLayout.lanes; ++lane) {
    for (int word = 0; word < kAccumulators; ++word) {
      const auto [row, column] = kLayout.c(lane, word);
      uint32_t& bits = rows.at(kOperands + word, lane);
      double sum = std::bit_cast<float>(bits);
      for (int k = 0; k < 8 * per_word; ++k) sum += double{a[row][k]} * b[column][k];
      bits = std::bit_cast<uint32_t>(static_cast<float>(sum));
    }
  }
}

}  // namespace

void execute(Wait instruction, const WarpRows& rows, uint64_t lanes) {
  switch (instruction) {
    case Wait::Exchange: return exchange(rows, lanes);
    case Wait::Ballot: return ballot(rows, lanes);
    case Wait::Mma: return multiply<kMma>(rows);
    default: return multiply<kMfma>(rows);
  }
}

}  // namespace treadle::gpu
