// Builds a Triton program, and checks each op's types. What is the same in every element is computed as a scalar.
#pragma once

#include "support/function_ref.h"
#include "triton/program.h"

namespace treadle::triton {

class Builder {
 public:
  Builder() : blocks_{&program_.body} {}
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Program finish() { return std::move(program_); }

  // New ops and errors carry this.
  Location location;

  template <typename... Args>
  void require(bool holds, fmt::format_string<const Args&...> format, const Args&... args) const {
    if (!holds) throw InvalidInput(location, format, args...);
  }

  TensorType type(Id value) const { return program_.types[value]; }
  ElementType element(Id value) const { return program_.types[value].element; }
  Dims dims(Id value) const { return program_.types[value].dims; }

  // Unchecked.
  Id add(Op op, const TensorType& type) { return add(std::move(op), std::vector{type})[0]; }
  Ids add(Op op, const std::vector<TensorType>& types);

  Id bits(ElementType element, uint64_t bits);
  Id number(ElementType element, double value);
  Id like(Id model, double value) { return number(element(model), value); }
  Id iota(const Dims& dims, int64_t axis);

  // Scalar operands are splatted.
  Id apply(ScalarOp function, Ids operands);
  Id convert(Id value, ElementType element);
  Id bitcast(Id value, ElementType element);
  Id library(std::string_view name, Ids operands);

  Id splat(Id value, const Dims& dims);
  Id view(Id value, const Dims& dims, Dims axes);
  // From sizes of 1, at the same rank.
  Id broadcast(Id value, const Dims& dims);
  Id insert_axis(Id value, int64_t axis, int64_t size = 1);
  Id transpose(Id value, const Dims& order);
  Id reshape(Id value, const Dims& dims);
  Id gather(Id values, Id positions, int64_t axis);
  // Two tensors along a new axis.
  Id stack(Id first, Id second, int64_t axis);

  // `pointers` moved by so many elements.
  Id advance(Id pointers, Id offsets, ElementType element);
  // A Load, Store or Atomic on elements of this type. A scalar mask or value is splatted.
  Ids access(Op op, ElementType element);
  Id dot(Id a, Id b, Id c);

  using Body = FunctionRef<Ids(const Ids& arguments)>;
  // A Reduce or a Scan.
  Ids combine(Op op, Body combiner);
  Ids branch(Id condition, Body if_true, Body if_false);
  Ids loop(Ids initial, Body body);

 private:
  Id new_value(const TensorType& type);
  std::vector<TensorType> types(const Ids& values) const;
  // Makes `op` the definition of a value that is already in use.
  void define(Id value, Op op);
  Block block(const std::vector<TensorType>& arguments, Body body);
  Id elementwise(Op op, ElementType result);
  void require_axis(Id value, int64_t axis) const;
  // The scalar that is in every element, if that is known.
  std::optional<Id> as_scalar(Id value) const;
  // The scalars that are added to `state` to make `next`, if that is all that happens to it.
  std::optional<Ids> uniform_steps(Id state, Id next) const;

  Program program_;
  std::vector<Block*> blocks_;
  bool is_in_combiner_ = false;
};

}  // namespace treadle::triton
