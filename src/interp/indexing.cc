// Gather and scatter. Both pair windows of an array with windows of another tensor: the result, or the updates.
#include "interp/positions.h"
#include "interp/scalar_region.h"

namespace treadle::interp {
namespace {

enum class OutOfBounds : uint8_t { Clamp, Skip };

// Calls visit(position in the array, position in the other tensor) for each pair, in the order of the indices.
void for_each_pair(const op::IndexingDims& indexing, const Tensor& array, const Tensor& indices, const Tensor& other,
                   OutOfBounds out_of_bounds, const std::function<void(int64_t, int64_t)>& visit) {
  if (array.type().size() == 0) return;
  const Dims& array_dims = array.type().dims;
  const Dims array_window_dims = other_dims(array.type().rank(), indexing.collapsed_dims, indexing.array_batch_dims);
  const Dims window = pick(other.type().dims, indexing.window_dims);
  Dims last_start = array_dims;
  for (int64_t& last : last_start) --last;
  for (size_t i = 0; i < window.size(); ++i) last_start[array_window_dims[i]] -= window[i] - 1;

  const View whole_array = View::of(array);
  const Dims array_offsets = whole_array.along(array_window_dims).positions(window);
  const Dims other_offsets = View::of(other).along(indexing.window_dims).positions(window);

  const Dims batch_dims = other_dims(indices.type().rank(), Dims{indexing.index_vector_dim});
  const View index_vectors = View::of(indices).along(batch_dims);
  const View other_windows = View::of(other).along(other_dims(other.type().rank(), indexing.window_dims));
  const int64_t component_stride =
      indexing.index_vector_dim < indices.type().rank() ? View::of(indices).strides[indexing.index_vector_dim] : 0;

  Dims start(array_dims.size());
  for_each_index(pick(indices.type().dims, batch_dims), [&](const Dims& batch) {
    for (int64_t i = 0; i < std::ssize(indexing.index_map); ++i) {
      const int64_t d = indexing.index_map[i];
      const int64_t index = index_at(indices, index_vectors(batch) + i * component_stride);
      start[d] = std::clamp<int64_t>(index, 0, last_start[d]);
      if (start[d] != index && out_of_bounds == OutOfBounds::Skip) return;
    }
    for (size_t i = 0; i < indexing.array_batch_dims.size(); ++i) {
      const int64_t d = indexing.index_batch_dims[i];
      start[indexing.array_batch_dims[i]] = batch[d < indexing.index_vector_dim ? d : d - 1];
    }
    const int64_t array_start = whole_array(start);
    const int64_t other_start = other_windows(batch);
    for (size_t i = 0; i < array_offsets.size(); ++i)
      visit(array_start + array_offsets[i], other_start + other_offsets[i]);
  });
}

}  // namespace

Tensor evaluate(const op::Gather& gather, const Inputs& inputs) {
  const Tensor result(inputs.result_type());
  const Elements sources(inputs[0]);
  const Elements targets(result);
  for_each_pair(gather.indexing, inputs[0], inputs[1], result, OutOfBounds::Clamp,
                [&](int64_t from, int64_t to) { targets.set(to, sources[from]); });
  return result;
}

Tensors evaluate(const op::Scatter& scatter, const Inputs& inputs) {
  const size_t count = inputs.node.types.size();
  Tensors results;
  for (size_t i = 0; i < count; ++i) results.push_back(copy_of(inputs[i]));
  const std::vector<Elements> targets(results.begin(), results.end());
  const std::vector<Elements> updates(inputs.operands.end() - std::ssize(results), inputs.operands.end());

  ScalarRegion combine(inputs, 0);
  std::vector<Element> arguments(2 * count);
  for_each_pair(scatter.indexing, inputs[0], inputs[count], inputs.operands.back(), OutOfBounds::Skip,
                [&](int64_t to, int64_t from) {
                  for (size_t i = 0; i < count; ++i) {
                    arguments[i] = targets[i][to];
                    arguments[count + i] = updates[i][from];
                  }
                  const std::span<const Element> combined = combine(arguments);
                  for (size_t i = 0; i < count; ++i) targets[i].set(to, combined[i]);
                });
  return results;
}

}  // namespace treadle::interp
