#include "runtime/gemm/kernels.h"

#include <algorithm>

#include "runtime/simd.h"

#pragma clang fp contract(on)

namespace treadle::gemm {
namespace {

using simd::Vector;

// Element types as they are read: `Stored` is an element in memory, and `widen` converts a vector of them.

template <typename Float>
struct Native {
  using Stored = Float;
  template <typename T, int kLanes>
  TREADLE_SIMD static Vector<T, kLanes> widen(Vector<Stored, kLanes> stored, const T*) {
    return __builtin_convertvector(stored, Vector<T, kLanes>);
  }
};

struct BFloat16 {
  using Stored = uint16_t;
  template <typename T, int kLanes>
  TREADLE_SIMD static Vector<T, kLanes> widen(Vector<Stored, kLanes> stored, const T*) {
    const auto bits = __builtin_convertvector(stored, Vector<uint32_t, kLanes>) << 16;
    return __builtin_convertvector(__builtin_bit_cast(Vector<float, kLanes>, bits), Vector<T, kLanes>);
  }
};

struct Byte {
  using Stored = uint8_t;
  template <typename T, int kLanes>
  TREADLE_SIMD static Vector<T, kLanes> widen(Vector<Stored, kLanes> stored, const T* values) {
    Vector<T, kLanes> wide;
    for (int i = 0; i < kLanes; ++i) wide[i] = values[stored[i]];
    return wide;
  }
};

template <typename T, int kLanes, typename Source>
struct Reader {
  using Stored = Source::Stored;
  using Wide = Vector<T, kLanes>;

  const Stored* data;
  const T* byte_values;

  TREADLE_SIMD Reader(const void* data, const T* byte_values)
      : data(static_cast<const Stored*>(data)), byte_values(byte_values) {}

  TREADLE_SIMD Wide whole(int64_t offset) const { return widen(simd::load<kLanes>(data + offset)); }
  TREADLE_SIMD Wide first(int64_t offset, int64_t count) const {
    return widen(simd::load_first<kLanes>(data + offset, count));
  }
  TREADLE_SIMD Wide gather(int64_t offset, Offsets more) const {
    Stored elements[kLanes] = {};
    for (size_t i = 0; i < more.size(); ++i) elements[i] = data[offset + more[i]];
    return widen(simd::load<kLanes>(elements));
  }
  // Into the second-level cache.
  TREADLE_SIMD void prefetch(int64_t offset, int64_t count) const {
    for (int64_t i = 0; i < count; i += kCacheLine / sizeof(Stored)) __builtin_prefetch(data + offset + i, 0, 2);
  }
  TREADLE_SIMD Wide widen(Vector<Stored, kLanes> stored) const {
    return Source::template widen<T, kLanes>(stored, byte_values);
  }
};

template <typename T, int kLanes, typename Source, int kRows, int kVectors, bool kStreams>
TREADLE_SIMD void multiply_tile(const Tile<T>& tile) {
  using Wide = Vector<T, kLanes>;
  const T* lhs[kRows];
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    lhs[i] = tile.lhs[i];
#pragma unroll
    for (int j = 0; j < kVectors * kLanes; j += kCacheLine / sizeof(T))
      __builtin_prefetch(tile.result + tile.result_rows[i] + j);
  }

  Wide sums[kRows][kVectors] = {};
  Reader<T, kLanes, Source> rhs(tile.rhs, nullptr);
  const int64_t rhs_stride = tile.rhs_stride;
#pragma nounroll
  for (const int64_t offset : tile.depth) {
    Wide row[kVectors];
#pragma unroll
    for (int j = 0; j < kVectors; ++j) row[j] = rhs.whole(j * kLanes);
    if constexpr (kStreams) rhs.prefetch(kStreamedDepth * rhs_stride, kVectors * kLanes);
    rhs.data += rhs_stride;
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const Wide factor = lhs[i][offset];
#pragma unroll
      for (int j = 0; j < kVectors; ++j) sums[i][j] += factor * row[j];
    }
  }

  const bool accumulate = tile.accumulate;
  const int64_t last_lanes = tile.columns - (kVectors - 1) * kLanes;
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    T* to = tile.result + tile.result_rows[i];
#pragma unroll
    for (int j = 0; j < kVectors; ++j, to += kLanes) {
      if (j < kVectors - 1 || last_lanes == kLanes) {
        simd::store(to, accumulate ? simd::load<kLanes>(to) + sums[i][j] : sums[i][j]);
      } else {
        simd::store_first(to, accumulate ? simd::load_first<kLanes>(to, last_lanes) + sums[i][j] : sums[i][j],
                          last_lanes);
      }
    }
  }
}

// Reads each line from end to end. The hardware's prefetcher does not see the jumps between lines coming.
template <typename T, int kLanes, typename Source>
TREADLE_SIMD void pack_contiguous(const Pack<T> pack) {
  const Reader<T, kLanes, Source> from(pack.from, pack.byte_values);
  constexpr size_t kLinesAhead = 8;
  const int64_t count = std::ssize(pack.across);
  const int64_t panel_size = std::ssize(pack.lines) * pack.width;
  T* line = pack.to;
  for (size_t i = 0; i < pack.lines.size(); ++i) {
    const int64_t start = pack.lines[i] + pack.across[0];
    const int64_t upcoming = pack.lines[std::min(i + kLinesAhead, pack.lines.size() - 1)] + pack.across[0];
    T* panel = line;
    int64_t j = 0;
    int64_t lane = 0;
    for (; j + kLanes <= count; j += kLanes) {
      from.prefetch(upcoming + j, 1);
      simd::store(panel + lane, from.whole(start + j));
      lane += kLanes;
      if (lane == pack.width) {
        lane = 0;
        panel += panel_size;
      }
    }
    if (j < count) simd::store(panel + lane, from.first(start + j, count - j));
    line += pack.width;
  }
}

// Packs one vector of every line.
template <typename T, int kLanes, typename Source>
TREADLE_SIMD void pack_strip(const Pack<T> pack, T* to, Offsets across) {
  const Reader<T, kLanes, Source> from(pack.from, pack.byte_values);
  const bool contiguous = is_contiguous(across);
  for (size_t i = 0; i < pack.lines.size();) {
    if (contiguous) {
      simd::store(to + i * pack.width, from.first(pack.lines[i] + across[0], across.size()));
      ++i;
    } else if (i + kLanes <= pack.lines.size() && is_contiguous(pack.lines.subspan(i, kLanes))) {
      Vector<T, kLanes> block[kLanes] = {};
#pragma unroll
      for (int j = 0; j < kLanes; ++j) {
        if (j < across.size()) block[j] = from.whole(pack.lines[i] + across[j]);
      }
      simd::transpose(block);
#pragma unroll
      for (int j = 0; j < kLanes; ++j) simd::store(to + (i + j) * pack.width, block[j]);
      i += kLanes;
    } else {
      for (const size_t end = std::min(i + kLanes, pack.lines.size()); i < end; ++i) {
        simd::store(to + i * pack.width, from.gather(pack.lines[i], across));
      }
    }
  }
}

template <typename T, int kLanes, typename Source>
TREADLE_SIMD void pack_panels(const Pack<T>& pack) {
  if (is_contiguous(pack.across)) return pack_contiguous<T, kLanes, Source>(pack);
  for (size_t j = 0; j < pack.across.size(); j += kLanes) {
    pack_strip<T, kLanes, Source>(pack, pack.to + j / pack.width * pack.lines.size() * pack.width + j % pack.width,
                                  pack.across.subspan(j, std::min<size_t>(kLanes, pack.across.size() - j)));
  }
}

template <typename T, int kLanes, typename Source>
TREADLE_SIMD void dot_rows(const Dots<T>& dots) {
  using Wide = Vector<T, kLanes>;
  const Reader<T, kLanes, Source> lhs(dots.lhs, dots.byte_values);
  Wide sums[kDotRows] = {};
  int64_t k = 0;
  for (; k + kLanes <= dots.depth; k += kLanes) {
    const Wide factor = simd::load<kLanes>(dots.rhs + k);
#pragma unroll
    for (int i = 0; i < kDotRows; ++i) sums[i] += lhs.whole(dots.rows[i] + k) * factor;
  }
#pragma unroll
  for (int i = 0; i < kDotRows; ++i) {
    if (k < dots.depth) sums[i] += lhs.first(dots.rows[i] + k, dots.depth - k) * simd::load<kLanes>(dots.rhs + k);
    dots.sums[i] = simd::sum(sums[i]);
  }
}

template <typename T, int kBytes>
struct KernelTable {
  static constexpr int kLanes = kBytes / sizeof(T);
  static constexpr int kVectors = kBytes == 64 ? 4 : 2;  // The sums take three quarters of the registers.

  template <typename Source, int kWidth, bool kStreams>
  static consteval std::array<TileKernel<T>, kTileRows> tiles() {
    return []<int... kRow>(std::integer_sequence<int, kRow...>) consteval {
      return std::array{simd::compiled<kBytes, multiply_tile<T, kLanes, Source, kRow + 1, kWidth, kStreams>>()...};
    }(std::make_integer_sequence<int, kTileRows>());
  }

  template <typename Source, bool kHasTiles>
  static consteval OperandKernels<T> operand() {
    OperandKernels<T> kernels{simd::compiled<kBytes, pack_panels<T, kLanes, Source>>(),
                              simd::compiled<kBytes, dot_rows<T, kLanes, Source>>()};
    if constexpr (kHasTiles) kernels.streamed_tiles = tiles<Source, kVectors, true>();
    return kernels;
  }

  static consteval Kernels<T> make() {
    constexpr bool kIsFloat = std::is_same_v<T, float>;
    Kernels<T> kernels{.lanes = kLanes,
                       .tile_vectors = kVectors,
                       .same = operand<Native<T>, true>(),
                       .f32 = operand<Native<float>, false>(),
                       .bf16 = operand<BFloat16, kIsFloat>(),
                       .f16 = operand<Native<_Float16>, kIsFloat && kBytes != 16>(),
                       .byte = operand<Byte, false>()};
    [&]<int... kWidth>(std::integer_sequence<int, kWidth...>) consteval {
      kernels.tiles = {tiles<Native<T>, kWidth + 1, false>()...};
    }(std::make_integer_sequence<int, kVectors>());
    return kernels;
  }
};

}  // namespace

template <typename T>
const Kernels<T>& kernels() {
  return *simd::dispatch([]<int kBytes>() {
    static constexpr Kernels<T> kTable = KernelTable<T, kBytes>::make();
    return &kTable;
  });
}

template const Kernels<float>& kernels();
template const Kernels<double>& kernels();

}  // namespace treadle::gemm
