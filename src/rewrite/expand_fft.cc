#include "rewrite/expansions.h"
#include "runtime/routines/routines.h"

namespace treadle {

Values expand(const op::Fft& fft, const Expansion& node) {
  const CallAttributes attributes = {{"inverse", Tensor::scalar(ElementType::Bool, fft.inverse)},
                                     {"rank", Tensor::scalar_bits(ElementType::S64, fft.length.size())}};
  return node.builder.add(op::CustomCall{kFftTarget, attributes, types_of(node.operands), node.types, node.types, {-1}},
                          node.operands, {});
}

}  // namespace treadle
