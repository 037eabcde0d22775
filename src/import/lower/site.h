#pragma once

#include "graph/formula.h"
#include "import/lower/importer.h"

namespace treadle::lower {

using formula::Array;

// One op of the source program, as its rule sees it. What a rule asks for and the op lacks is reported as the
// program's error, so a rule need check only what the graph's shape rules will not.
class Site {
 public:
  Site(Importer& importer, const source::Op& op, Values operands)
      : importer_(importer),
        op_(op),
        attributes_(op.attributes),
        operands_(std::move(operands)),
        depth_(importer.depth()) {}
  // The same op, to be lowered as another.
  Site with(Values operands, source::Attribute attributes) const;

  Importer& importer() const { return importer_; }
  Builder& builder() const { return importer_.builder(); }
  const source::Op& op() const { return op_; }

  template <typename... Args>
  void require(bool holds, fmt::format_string<const Args&...> format, const Args&... args) const {
    if (!holds) fail(format, fmt::make_format_args(args...));
  }
  void require_dim(int64_t dim, Value value) const;
  [[noreturn]] void unsupported(std::string_view what) const;

  // Operands and results count the leaves of tuples.
  const Values& operands() const { return operands_; }
  Value operand(size_t position) const;
  Array array(size_t position) const { return {builder(), operand(position)}; }
  // An operand, from inside a region that is being closed.
  Value reach(Value value) const { return importer_.reach(value, depth_); }
  // The elements of a value that must be known before the program runs.
  Dims known(Value value) const;
  std::vector<TensorType> declared_results() const;
  // Sizes may be dynamic in the first, but not in the second.
  const TensorType& declared(size_t result = 0) const;
  const TensorType& static_result(size_t result = 0) const;

  // Without a fallback, an attribute must be there; but a list that is absent is empty.
  const source::Attribute& attribute(std::string_view name) const { return attributes_[name]; }
  Dims integers(std::string_view name) const;
  Dims integers(std::string_view name, size_t count, int64_t fallback) const;
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  // The attribute as a dim of `value`.
  int64_t dim(std::string_view name, Value value) const;
  double number(std::string_view name, std::optional<double> fallback = {}) const;
  bool flag(std::string_view name) const { return attribute(name).is_set(); }
  std::string_view text(std::string_view name) const;
  // The position of an enum's value among `names`.
  size_t choice(std::string_view name, std::initializer_list<std::string_view> names) const;

  const source::Block& block(size_t region) const;
  std::vector<TensorType> block_parameters(size_t region) const;
  // A region of an op that cannot pass captures on. Arguments convert to the element types that the block declares.
  Region region(size_t region, std::span<const TensorType> parameters) const;
  // The same for the function that a custom call names.
  Region called_region(std::span<const TensorType> parameters) const;
  std::string_view called_function() const;

 private:
  std::string name() const;
  [[noreturn]] void fail(fmt::string_view format, fmt::format_args args) const;
  Region without_captures(ClosedRegions closed) const;

  Importer& importer_;
  const source::Op& op_;
  source::Attribute attributes_;
  Values operands_;
  int depth_;
};

}  // namespace treadle::lower
