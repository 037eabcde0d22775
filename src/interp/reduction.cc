// The ops that call a region on the elements of windows or lines.
#include <list>

#include "graph/builder.h"
#include "interp/positions.h"
#include "interp/scalar_region.h"

namespace treadle::interp {
namespace {

Tensors empty_results(const Inputs& inputs) { return {inputs.node.types.begin(), inputs.node.types.end()}; }

// The order of a sum is open. A long one would gather too much error in order to be a fair reference, so it is rounded
// only at the end.
constexpr int64_t kLongestPlainSum = 256;

// Folds elements of N arrays with a node's reducer, and stores into its N results.
class Fold {
 public:
  Fold(const Inputs& inputs, std::span<const Tensor> arrays, int64_t length)
      : reducer_(inputs, 0),
        element_(inputs.result_type().element),
        is_long_sum_(length > kLongestPlainSum && is(element_, kInexact) &&
                     binary_function(*inputs.node.regions[0]) == ScalarOp::Add),
        results_(empty_results(inputs)),
        sources_(arrays.begin(), arrays.end()),
        targets_(results_.begin(), results_.end()),
        state_(2 * arrays.size()) {
    for (size_t i = 0; i < arrays.size(); ++i) initial_.push_back(Elements(inputs[arrays.size() + i])[0]);
  }

  void restart() {
    std::ranges::copy(initial_, state_.begin());
    if (is_long_sum_) sum_ = complex_of(element_, initial_[0]);
  }
  void include(int64_t position) {
    if (is_long_sum_) {
      sum_ += complex_of(element_, sources_[0][position]);
      return;
    }
    for (size_t i = 0; i < sources_.size(); ++i) state_[sources_.size() + i] = sources_[i][position];
    std::ranges::copy(reducer_(state_), state_.begin());
  }
  void store(int64_t position) {
    if (is_long_sum_) state_[0] = from_complex(element_, sum_);
    for (size_t i = 0; i < targets_.size(); ++i) targets_[i].set(position, state_[i]);
  }
  const Tensors& results() const { return results_; }

 private:
  ScalarRegion reducer_;
  ElementType element_;
  bool is_long_sum_;
  WideComplex sum_;
  Tensors results_;
  std::vector<Elements> sources_, targets_;
  std::vector<Element> initial_, state_;
};

std::span<const Tensor> arrays_of(const Inputs& inputs) { return {inputs.operands.data(), inputs.node.types.size()}; }

// Each result element folds the elements at `offsets` from its own start.
Tensors fold_windows(const Inputs& inputs, std::span<const Tensor> arrays, const View& starts, const Dims& offsets) {
  Fold fold(inputs, arrays, std::ssize(offsets));
  int64_t position = 0;
  for_each_index(inputs.result_type().dims, [&](const Dims& index) {
    const int64_t start = starts(index);
    fold.restart();
    for (const int64_t offset : offsets) fold.include(start + offset);
    fold.store(position++);
  });
  return fold.results();
}

}  // namespace

Tensors evaluate(const op::Reduce& reduce, const Inputs& inputs) {
  const View array = View::of(inputs[0]);
  Dims reduced = reduce.dims;
  std::ranges::sort(reduced);
  return fold_windows(inputs, arrays_of(inputs), array.along(other_dims(inputs[0].type().rank(), reduced)),
                      array.along(reduced).positions(pick(inputs[0].type().dims, reduced)));
}

Tensors evaluate(const op::ReduceWindow& reduce, const Inputs& inputs) {
  const size_t count = inputs.node.types.size();
  Tensors padded;
  for (size_t i = 0; i < count; ++i) padded.push_back(padded_for(reduce.window, inputs[i], inputs[count + i]));
  const View array = View::of(padded[0]);
  return fold_windows(inputs, padded, array.every(reduce.window.stride),
                      array.every(reduce.window.dilation).positions(reduce.window.size));
}

Tensors evaluate(const op::Cumulative& cumulative, const Inputs& inputs) {
  const Lines lines(inputs.result_type().dims, cumulative.dim);
  Fold fold(inputs, arrays_of(inputs), lines.length);
  for (const int64_t start : lines.starts) {
    fold.restart();
    for (int64_t i = 0; i < lines.length; ++i) {
      const int64_t position = start + (cumulative.reverse ? lines.length - 1 - i : i) * lines.stride;
      fold.include(position);
      fold.store(position);
    }
  }
  return fold.results();
}

Tensor evaluate(const op::SelectAndScatter& select_and_scatter, const Inputs& inputs) {
  const op::WindowShape& window = select_and_scatter.window;
  // Padding is never selected, so the windows slide over the operand's positions, padded with -1.
  const Tensor positions(inputs[0].type().with(ElementType::S64));
  for (int64_t i = 0, size = positions.type().size(); i < size; ++i) Elements(positions).set(i, {uint64_t(i)});
  const Tensor padded = padded_for(window, positions, Tensor::scalar(ElementType::S64, -1));
  const View starts = View::of(padded).every(window.stride);
  const Dims offsets = View::of(padded).every(window.dilation).positions(window.size);

  const Tensor result = filled(inputs.result_type().dims, inputs[2]);
  const Elements operand(inputs[0]);
  const Elements sources(inputs[1]);
  const Elements targets(result);
  ScalarRegion keeps_first(inputs, 0);
  ScalarRegion scatter(inputs, 1);
  int64_t source = 0;
  for_each_index(inputs[1].type().dims, [&](const Dims& index) {
    int64_t selected = -1;
    for (const int64_t offset : offsets) {
      const int64_t candidate = padded.integer(starts(index) + offset);
      if (candidate < 0) continue;
      if (selected < 0 || keeps_first(std::array{operand[selected], operand[candidate]})[0].bits == 0)
        selected = candidate;
    }
    if (selected >= 0) targets.set(selected, scatter(std::array{targets[selected], sources[source]})[0]);
    ++source;
  });
  return result;
}

Tensors evaluate(const op::Sort& sort, const Inputs& inputs) {
  const Tensors results = empty_results(inputs);
  const std::vector<Elements> sources(inputs.operands.begin(), inputs.operands.end());
  const std::vector<Elements> targets(results.begin(), results.end());
  ScalarRegion comparator(inputs, 0);
  std::vector<Element> arguments(2 * sources.size());
  const auto comes_before = [&](int64_t a, int64_t b) {
    for (size_t i = 0; i < sources.size(); ++i) {
      arguments[2 * i] = sources[i][a];
      arguments[2 * i + 1] = sources[i][b];
    }
    return comparator(arguments)[0].bits != 0;
  };

  const Lines lines(inputs.result_type().dims, sort.dim);
  for (const int64_t start : lines.starts) {
    std::list<int64_t> order;  // Its sort is stable, and stays in bounds whatever the comparator says.
    for (int64_t k = 0; k < lines.length; ++k) order.push_back(start + k * lines.stride);
    order.sort(comes_before);
    int64_t to = start;
    for (const int64_t from : order) {
      for (size_t i = 0; i < sources.size(); ++i) targets[i].set(to, sources[i][from]);
      to += lines.stride;
    }
  }
  return results;
}

}  // namespace treadle::interp
