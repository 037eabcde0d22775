#pragma once

#include "interp/element.h"
#include "interp/evaluate.h"

namespace treadle::interp {

// A region on scalars, such as a reducer or a comparator, prepared for being called once per element.
class ScalarRegion {
 public:
  // The region at `position` in the node.
  ScalarRegion(const Inputs& inputs, int position);

  // The results last until the next call.
  std::span<const Element> operator()(std::span<const Element> arguments);

 private:
  struct Step {
    ScalarFunction function;
    std::array<int, 3> operands;
    int result;
  };

  void run_as_tensors(std::span<const Element> arguments);

  const Graph& region_;
  const RunRegion& run_region_;
  bool is_elementwise_ = true;  // Then `steps_` is all of it.
  std::vector<Step> steps_;
  std::vector<Element> values_, results_;
};

}  // namespace treadle::interp
