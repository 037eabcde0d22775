// The generators of Salmon et al., "Parallel random numbers: as easy as 1, 2, 3", with their outputs laid out as XLA
// lays them out. The state is a key and then a counter. Types below 32 bits keep the low bits of a word each.
#include "graph/formula.h"
#include "rewrite/expansions.h"

namespace treadle {
namespace {

using formula::Array;
using Arrays = std::vector<Array>;
using enum ElementType;

Array low_word(Array a) { return a.as(U32); }
Array high_word(Array a) { return (a >> 32).as(U32); }

Arrays threefry(Array key, Array counter) {
  constexpr int kRotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
  const Array keys[] = {low_word(key), high_word(key), low_word(key) ^ high_word(key) ^ 0x1BD11BDA};
  Array a = low_word(counter) + keys[0];
  Array b = high_word(counter) + keys[1];
  for (int round = 1; round <= 20; ++round) {
    const int rotation = kRotations[(round - 1) % 8];
    a = a + b;
    b = ((b << rotation) | (b >> (32 - rotation))) ^ a;
    if (round % 4 != 0) continue;
    a = a + keys[round / 4 % 3];
    b = b + (keys[(round / 4 + 1) % 3] + round / 4);
  }
  return {a, b};
}

Arrays philox(Array key, Array counter_low, Array counter_high) {
  Arrays x{low_word(counter_low), high_word(counter_low), low_word(counter_high), high_word(counter_high)};
  for (uint32_t round = 0; round < 10; ++round) {
    const Array first = x[0].as(U64) * 0xD2511F53;
    const Array second = x[2].as(U64) * 0xCD9E8D57;
    x = {high_word(second) ^ x[1] ^ (low_word(key) + round * 0x9E3779B9), low_word(second),
         high_word(first) ^ x[3] ^ (high_word(key) + round * 0xBB67AE85), low_word(first)};
  }
  return x;
}

Arrays paired(const Arrays& words) {
  Arrays pairs;
  for (size_t i = 0; i < words.size(); i += 2) pairs.push_back(words[i].as(U64) | (words[i + 1].as(U64) << 32));
  return pairs;
}

// Takes from each of `words` in turn along `dim`, up to `length`. They are flat, but stand for arrays of `blocks`.
Value interleaved(Builder& builder, const Arrays& words, Dims blocks, int64_t dim, int64_t length) {
  Dims spread = blocks;
  spread.insert(spread.begin() + dim + 1, 1);
  Values pieces;
  for (const Array word : words) pieces.push_back(builder.reshape(word, spread));
  blocks[dim] *= std::ssize(words);
  return builder.slice_along(builder.reshape(builder.concatenate(pieces, dim + 1), blocks), dim, 0, length);
}

// The two 32-bit words of a ThreeFry block are neighbours along the first even dim, or else the longest.
int64_t threefry_dim(const Dims& dims) {
  const auto even = std::ranges::find_if(dims, [](int64_t length) { return length % 2 == 0; });
  return (even != dims.end() ? even : std::ranges::max_element(dims)) - dims.begin();
}

}  // namespace

Values expand(const op::RandomBits& random_bits, const Expansion& node) {
  Builder& builder = node.builder;
  const TensorType& type = random_bits.type;
  const int width = bit_width(type.element);
  Arrays state;
  for (int64_t i = 0; i < node.types[0].size(); ++i)
    state.emplace_back(builder, builder.reshape(builder.slice(node.operands[0], {i}, {i + 1}), {}));

  const Dims dims = random_bits.philox || type.rank() == 0 ? Dims{type.size()} : type.dims;
  const int64_t dim = threefry_dim(dims);
  Dims blocks = dims;
  blocks[dim] = ceil_div(dims[dim], (random_bits.philox ? 128 : 64) / (width == 64 ? 64 : 32));
  const int64_t count = product(blocks);

  // Without a third word, the key doubles as the high half of Philox's counter.
  const auto high_half = [&](Array low) { return state[state.size() > 2 ? 2 : 0] + (low < state[1]).as(U64); };
  const Array counters = state[1] + Array(builder, builder.iota({U64, {count}}, 0));
  const Arrays words =
      random_bits.philox ? philox(state[0], counters, high_half(counters)) : threefry(state[0], counters);
  const Value bits =
      builder.reshape(interleaved(builder, width == 64 ? paired(words) : words, blocks, dim, dims[dim]), type.dims);

  const Array next_counter = state[1] + count;
  if (random_bits.philox && state.size() > 2) state[2] = high_half(next_counter);
  state[1] = next_counter;
  Values next_state;
  for (const Array word : state) next_state.push_back(builder.reshape(word, {1}));
  return {builder.concatenate(next_state, 0),
          builder.bitcast(builder.convert(bits, integer_type(width, false)), type.element)};
}

}  // namespace treadle
