#include "lower/contractions.h"

namespace treadle {
namespace {

// The stride of each of the operand's dims in the memory that it views.
Dims strides_of(Value operand, const View& view) {
  Dims strides;
  int variable = 0;
  for (int64_t dim : operand.dims()) strides.push_back(dim == 1 ? 0 : view.position.stride(variable++));
  return strides;
}

}  // namespace

Contraction describe_contraction(const Step& step) {
  const op::Dot& dot = *step.node->as<op::Dot>();
  const Value lhs = step.node->operands[0], rhs = step.node->operands[1];
  const Dims left = strides_of(lhs, step.views[0]), right = strides_of(rhs, step.views[1]);
  const Dims result_strides = row_major_strides(step.node->types[0].dims);
  auto result = result_strides.begin();

  Contraction contraction{step.views[0].stored.element(), step.views[1].stored.element(), dot.result};
  for (size_t i = 0; i < dot.lhs_batch.size(); ++i)
    contraction.batch.push_back(
        {lhs.dims()[dot.lhs_batch[i]], left[dot.lhs_batch[i]], right[dot.rhs_batch[i]], *result++});
  for (int64_t d : other_dims(lhs.rank(), dot.lhs_batch, dot.lhs_contracting))
    contraction.rows.push_back({lhs.dims()[d], left[d], 0, *result++});
  for (int64_t d : other_dims(rhs.rank(), dot.rhs_batch, dot.rhs_contracting))
    contraction.columns.push_back({rhs.dims()[d], 0, right[d], *result++});
  for (size_t i = 0; i < dot.lhs_contracting.size(); ++i) {
    const int64_t l = dot.lhs_contracting[i], r = dot.rhs_contracting[i];
    contraction.depth.push_back({lhs.dims()[l], left[l], right[r], 0});
  }
  return contraction;
}

}  // namespace treadle
