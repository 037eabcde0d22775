#include "lower/shuffles.h"

namespace treadle {
namespace {

// Lane i of the result is lane source(i) of the operands laid end to end.
kernel::Value shuffle(const kernel::Values& operands, const auto& source) {
  std::vector<int64_t> lanes(operands[0].lanes());
  for (int64_t lane = 0; lane < std::ssize(lanes); ++lane) lanes[lane] = source(lane);
  return operands[0].builder->shuffle(operands, std::move(lanes));
}

}  // namespace

kernel::Value reversed(kernel::Value vector) {
  return vector ? shuffle({vector}, [&](int64_t lane) { return vector.lanes() - 1 - lane; }) : vector;
}

kernel::Value spread(kernel::Value mask, int64_t stride, int64_t part) {
  return mask ? shuffle({mask}, [&](int64_t lane) { return (part * mask.lanes() + lane) / stride; }) : mask;
}

kernel::Value deinterleave(kernel::Values vectors, int64_t member) {
  for (; vectors.size() % 2 == 0; member /= 2) {
    kernel::Values halved;
    for (size_t i = 0; i < vectors.size(); i += 2)
      halved.push_back(shuffle({vectors[i], vectors[i + 1]}, [&](int64_t lane) { return 2 * lane + member % 2; }));
    vectors = std::move(halved);
  }
  if (vectors.size() == 1) return vectors[0];
  return shuffle(vectors, [&](int64_t lane) { return lane * std::ssize(vectors) + member; });
}

kernel::Values interleave(const kernel::Values& members) {
  const int64_t count = std::ssize(members), lanes = members[0].lanes();
  if (count == 1) return members;
  const auto part_of = [&](const kernel::Values& group, int64_t part) {
    const int64_t stride = std::ssize(group), first = part * lanes;
    return shuffle(group, [&](int64_t lane) { return (first + lane) % stride * lanes + (first + lane) / stride; });
  };
  kernel::Values parts;
  if (count % 2 != 0) {
    for (int64_t part = 0; part < count; ++part) parts.push_back(part_of(members, part));
    return parts;
  }
  std::array<kernel::Values, 2> alternate;
  for (int64_t m = 0; m < count; ++m) alternate[m % 2].push_back(members[m]);
  const kernel::Values even = interleave(alternate[0]), odd = interleave(alternate[1]);
  for (int64_t part = 0; part < count; ++part) parts.push_back(part_of({even[part / 2], odd[part / 2]}, part % 2));
  return parts;
}

}  // namespace treadle
