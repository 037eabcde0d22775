#pragma once

#include <cstdint>
#include <span>

namespace treadle {

// Gathers a strided array of elements `width` bytes wide into row-major order. Strides may be zero or negative.
void strided_copy(void* to, const void* from, std::span<const int64_t> dims, std::span<const int64_t> byte_strides,
                  int64_t width);

bool is_row_major(std::span<const int64_t> dims, std::span<const int64_t> byte_strides, int64_t width);

}  // namespace treadle
