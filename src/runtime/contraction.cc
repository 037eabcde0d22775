#include "runtime/contraction.h"

#include <cstring>

#include "support/tensor.h"

namespace treadle {
namespace {

using Offsets = std::array<int64_t, 3>;

std::vector<Offsets> offsets(std::initializer_list<const std::vector<ContractionLoop>*> nests) {
  std::vector<Offsets> all = {{}};
  for (const auto* nest : nests) {
    for (const ContractionLoop& loop : *nest) {
      std::vector<Offsets> next;
      for (auto [l, r, o] : all) {
        for (int64_t i = 0; i < loop.extent; ++i) {
          next.push_back({l + i * loop.lhs_stride, r + i * loop.rhs_stride, o + i * loop.result_stride});
        }
      }
      all = std::move(next);
    }
  }
  return all;
}

double read(ElementType type, const void* data, int64_t position) {
  if (type == ElementType::F32) return static_cast<const float*>(data)[position];
  if (type == ElementType::F64) return static_cast<const double*>(data)[position];
  uint64_t bits = 0;
  std::memcpy(&bits, static_cast<const std::byte*>(data) + position * byte_width(type), byte_width(type));
  return decode_float(type, bits);
}

}  // namespace

void contract(const Contraction& c, const void* lhs, const void* rhs, void* result) {
  const std::vector<Offsets> depth = offsets({&c.depth});
  for (auto [l, r, o] : offsets({&c.batch, &c.rows, &c.columns})) {
    double sum = 0;
    for (const Offsets& k : depth) sum += read(c.lhs, lhs, l + k[0]) * read(c.rhs, rhs, r + k[1]);
    if (c.result == ElementType::F32) {
      static_cast<float*>(result)[o] = static_cast<float>(sum);
    } else {
      static_cast<double*>(result)[o] = sum;
    }
  }
}

}  // namespace treadle
