// The generators of Salmon et al., "Parallel random numbers: as easy as 1, 2, 3", with their outputs laid out as XLA
// lays them out. The state is a key and then a counter. Types below 32 bits keep the low bits of a word each.
#include <bit>

#include "interp/evaluate.h"
#include "interp/positions.h"

namespace treadle::interp {
namespace {

using Counter = unsigned __int128;

uint64_t pair_of(uint32_t low, uint32_t high) { return low | uint64_t{high} << 32; }

uint64_t threefry(uint64_t key, uint64_t counter) {
  constexpr int kRotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
  const uint32_t keys[] = {uint32_t(key), uint32_t(key >> 32), uint32_t(key ^ key >> 32 ^ 0x1BD11BDA)};
  uint32_t a = uint32_t(counter) + keys[0];
  uint32_t b = uint32_t(counter >> 32) + keys[1];
  for (int round = 1; round <= 20; ++round) {
    a += b;
    b = std::rotl(b, kRotations[(round - 1) % 8]) ^ a;
    if (round % 4 != 0) continue;
    a += keys[round / 4 % 3];
    b += keys[(round / 4 + 1) % 3] + round / 4;
  }
  return pair_of(a, b);
}

Counter philox(uint64_t key, Counter counter) {
  std::array x{uint32_t(counter), uint32_t(counter >> 32), uint32_t(counter >> 64), uint32_t(counter >> 96)};
  for (uint32_t round = 0; round < 10; ++round) {
    const uint64_t first = x[0] * uint64_t{0xD2511F53};
    const uint64_t second = x[2] * uint64_t{0xCD9E8D57};
    x = {uint32_t(second >> 32) ^ x[1] ^ (uint32_t(key) + round * 0x9E3779B9), uint32_t(second),
         uint32_t(first >> 32) ^ x[3] ^ (uint32_t(key >> 32) + round * 0xBB67AE85), uint32_t(first)};
  }
  return pair_of(x[0], x[1]) | Counter{pair_of(x[2], x[3])} << 64;
}

// Each fills `bits` and returns the number of counter values that it used.

int64_t fill_with_philox(Tensor& bits, uint64_t key, Counter counter) {
  const int64_t per_block = bit_width(bits.type().element) == 64 ? 2 : 4;
  const int64_t size = bits.type().size();
  for (int64_t i = 0; i < size; ++i)
    bits.set_bits(i, uint64_t(philox(key, counter + i / per_block) >> (i % per_block * 128 / per_block)));
  return ceil_div(size, per_block);
}

int64_t fill_with_threefry(Tensor& bits, uint64_t key, uint64_t counter) {
  const int64_t size = bits.type().size();
  if (bit_width(bits.type().element) == 64 || size <= 1) {
    for (int64_t i = 0; i < size; ++i) bits.set_bits(i, threefry(key, counter + i));
    return size;
  }
  // The two words of a block are neighbours along the first even dim, or else the longest.
  Dims blocks = bits.type().dims;
  auto split = std::ranges::find_if(blocks, [](int64_t length) { return length % 2 == 0; });
  if (split == blocks.end()) split = std::ranges::max_element(blocks);
  const int64_t dim = split - blocks.begin();
  *split = ceil_div(*split, 2);
  const View block_number{row_major_strides(blocks)};
  int64_t position = 0;
  Dims block;
  for_each_index(bits.type().dims, [&](const Dims& index) {
    block = index;
    block[dim] /= 2;
    bits.set_bits(position++, threefry(key, counter + block_number(block)) >> (index[dim] % 2 * 32));
  });
  return product(blocks);
}

}  // namespace

Tensors evaluate(const op::RandomBits& random, const Inputs& inputs) {
  Tensor state = copy_of(inputs[0]);
  Tensor bits(random.type);
  const uint64_t key = state.bits(0);
  // Without a third word, the key doubles as the high half of Philox's counter.
  const bool has_high_half = random.philox && state.type().size() > 2;
  Counter counter = state.bits(1) | Counter{state.bits(has_high_half ? 2 : 0)} << 64;
  counter += random.philox ? fill_with_philox(bits, key, counter) : fill_with_threefry(bits, key, uint64_t(counter));
  state.set_bits(1, uint64_t(counter));
  if (has_high_half) state.set_bits(2, uint64_t(counter >> 64));
  return {state, bits};
}

}  // namespace treadle::interp
