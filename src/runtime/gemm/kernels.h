// The vector routines of the GEMM. They find elements through tables of offsets, which lets them follow any loop nest.
// `T` is the type of the result, in which all arithmetic is done.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "support/element_type.h"

namespace treadle::gemm {

using Offsets = std::span<const int64_t>;

inline bool is_contiguous(Offsets offsets) {
  int64_t differences = 0;
  for (size_t i = 1; i < offsets.size(); ++i) differences |= offsets[i] - offsets[i - 1] - 1;
  return differences == 0;
}

inline constexpr int kTileRows = 6, kMaxTileVectors = 4, kDotRows = 4;
inline constexpr int64_t kCacheLine = 64;
// A streamed tile is this deep, and prefetches the rhs of the tile below it.
inline constexpr int64_t kStreamedDepth = 16;

// result[i][j] = (accumulate ? result[i][j] : 0) + sum over k of lhs[i][depth[k]] * rhs[k * rhs_stride + j]
template <typename T>
struct Tile {
  const T* const* lhs;
  Offsets depth;
  const void* rhs;
  int64_t rhs_stride;
  T* result;
  const int64_t* result_rows;  // Offsets.
  int64_t columns;             // May end inside the last vector, but `rhs` is read to that vector's end.
  bool accumulate;
};

// Widens from[lines[i] + across[j]] into panels, at to[j / width * lines.size() * width + i * width + j % width].
// `width` is a whole number of vectors, and the last vector of each line is filled up with zeros.
template <typename T>
struct Pack {
  T* to;
  int64_t width;
  const void* from;
  Offsets lines, across;
  const T* byte_values;  // What each encoding of a one-byte type stands for.
};

// sums[i] = sum over k below `depth` of lhs[rows[i] + k] * rhs[k]. `rhs` is filled up to a whole vector with zeros.
template <typename T>
struct Dots {
  const void* lhs;
  std::array<int64_t, kDotRows> rows;
  const T* rhs;
  int64_t depth;
  T* sums;
  const T* byte_values;
};

template <typename T>
using TileKernel = void (*)(const Tile<T>&);

// The routines that read an operand in its own element type.
template <typename T>
struct OperandKernels {
  void (*pack)(const Pack<T>&);
  void (*dots)(const Dots<T>&);
  // By rows - 1: the widest tiles, with this operand as `rhs`. Null for the types that must be packed first.
  std::array<TileKernel<T>, kTileRows> streamed_tiles;
};

template <typename T>
struct Kernels {
  int64_t lanes, tile_vectors;
  std::array<std::array<TileKernel<T>, kTileRows>, kMaxTileVectors> tiles;  // By vectors - 1 and rows - 1.
  OperandKernels<T> same, f32, bf16, f16, byte;

  int64_t tile_columns() const { return lanes * tile_vectors; }
  const OperandKernels<T>& reading(ElementType element) const {
    if (byte_width(element) == sizeof(T)) return same;
    if (byte_width(element) == 2) return element == ElementType::BF16 ? bf16 : f16;
    return element == ElementType::F32 ? f32 : byte;
  }
};

// For the current instruction set. `T` is float or double.
template <typename T>
const Kernels<T>& kernels();

}  // namespace treadle::gemm
