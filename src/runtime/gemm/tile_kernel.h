// The register tile, for the files that compile it.
#pragma once

#include "runtime/gemm/kernels.h"
#include "runtime/simd.h"

namespace treadle::gemm {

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

// The plain step of a tile. The others are in grouped_kernels.cc.
struct MultiplyAdd {
  static constexpr bool kHasInitialSums = false;

  template <typename Wide>
  TREADLE_SIMD static void add(Wide& sum, const Wide& lhs, const Wide& rhs) {
#pragma clang fp contract(on)
    sum += lhs * rhs;
  }
};

// The sums take three quarters of the registers.
consteval int tile_vectors(int vector_bytes) { return vector_bytes == 64 ? 4 : 2; }

template <typename T, int kLanes, int kRows, int kVectors>
TREADLE_SIMD void store_tile(const Tile<T>& tile, T* result, const Vector<T, kLanes> (&sums)[kRows][kVectors]) {
  const int64_t* rows = tile.result_rows;
  const int64_t last_lanes = tile.columns - (kVectors - 1) * kLanes;
  const bool accumulate = tile.accumulate;
  const auto for_each_vector = [&](auto visit) __attribute__((always_inline)) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      T* row = result + rows[i];
#pragma unroll
      for (int j = 0; j < kVectors; ++j) visit(row + j * kLanes, sums[i][j], j < kVectors - 1);
    }
  };
  if (last_lanes < kLanes) {
    for_each_vector([&](T* to, const auto& sum, bool is_whole) __attribute__((always_inline)) {
      if (is_whole) return simd::store(to, accumulate ? simd::load<kLanes>(to) + sum : sum);
      simd::store_first(to, accumulate ? simd::load_first<kLanes>(to, last_lanes) + sum : sum, last_lanes);
    });
  } else if (accumulate) {
    for_each_vector([](T* to, const auto& sum, bool)
                        __attribute__((always_inline)) { simd::store(to, simd::load<kLanes>(to) + sum); });
  } else {
    for_each_vector([](T* to, const auto& sum, bool) __attribute__((always_inline)) { simd::store(to, sum); });
  }
}

template <typename T, int kLanes, typename Source, int kRows, int kVectors, bool kStreams, typename Step = MultiplyAdd>
TREADLE_SIMD void multiply_tile(const Tile<T>& tile) {
  using Wide = Vector<T, kLanes>;
  const std::byte* lhs[kRows];
#pragma unroll
  for (int i = 0; i < kRows; ++i) lhs[i] = static_cast<const std::byte*>(tile.lhs[i]);
  const int64_t rhs_stride = tile.rhs_stride;
  // With 256-bit vectors a step is short enough for the loop's own instructions to show.
  constexpr int kStepsAtOnce = sizeof(Wide) == 32 && kRows >= 4 && !kStreams ? 4 : 1;

  for (int64_t repeat = 0; repeat < tile.repeats; ++repeat) {
    T* result = tile.result + repeat * kVectors * kLanes;
    Wide sums[kRows][kVectors] = {};
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
#pragma unroll
      for (int j = 0; j < kVectors; ++j) {
        if (!kStreams && j * kLanes * sizeof(T) % kCacheLine == 0)
          __builtin_prefetch(result + tile.result_rows[i] + j * kLanes);
        if constexpr (Step::kHasInitialSums) sums[i][j] = tile.initial_sums[i];
      }
    }
    Reader<T, kLanes, Source> rhs(tile.rhs, nullptr);
    rhs.data += repeat * tile.rhs_step;
#pragma unroll kStepsAtOnce
    for (const int64_t offset : tile.depth) {
      Wide row[kVectors];
#pragma unroll
      for (int j = 0; j < kVectors; ++j) row[j] = rhs.whole(j * kLanes);
      if constexpr (kStreams && kVectors == kMaxTileVectors)
        rhs.prefetch(kStreamedDepth * rhs_stride, kVectors * kLanes);
      rhs.data += rhs_stride;
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        T word;  // May be a pair of narrow elements, with their alignment.
        std::memcpy(&word, lhs[i] + offset * int64_t{sizeof(T)}, sizeof word);
        const Wide factor = word;
#pragma unroll
        for (int j = 0; j < kVectors; ++j) Step::add(sums[i][j], factor, row[j]);
      }
    }
    store_tile(tile, result, sums);
  }
}

}  // namespace treadle::gemm
