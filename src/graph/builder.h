#pragma once

#include <functional>

#include "graph/graph.h"

namespace treadle {

// Builds a graph node by node, checking each. The helpers return their operand when there is nothing to do.
class Builder {
 public:
  explicit Builder(Location location = {}) : location_(std::move(location)) {}
  virtual ~Builder() = default;

  // New nodes carry this location.
  const Location& location() const { return location_; }
  void set_location(Location location) { location_ = std::move(location); }

  // Every helper but `parameter` goes through here, so a subclass can rewrite nodes as they are made.
  virtual Values add(Operation operation, Values operands, std::vector<Region> regions);
  Value add(Operation operation, Values operands = {}) { return add(std::move(operation), std::move(operands), {})[0]; }
  // Drops unneeded nodes and renumbers the rest. Ids are dense before this, too.
  Region finish(Values results);

  Value parameter(TensorType type);
  Values parameters(std::span<const TensorType> types);
  Value constant(Tensor value);
  Value scalar(ElementType element, double value);
  Value integer(ElementType element, int64_t value);
  Value zero(ElementType element);  // All bits zero, in any type.
  Value zeros(const TensorType& type);
  Value splat(const TensorType& type, double value);
  Value iota(TensorType type, int64_t dim);

  // Operands of rank 0 are broadcast to the others' dims.
  Value apply(ScalarOp function, Values operands);
  Value convert(Value value, ElementType element);
  Value bitcast(Value value, ElementType element);
  Value select(Value condition, Value if_true, Value if_false);

  Value broadcast(Value value, Dims dims, Dims mapping = {});
  Value reshape(Value value, Dims dims);
  // Reshapes `dim` into two, of which the first is `outer` long.
  Value split_dim(Value value, int64_t dim, int64_t outer);
  // The `count` equal blocks along `dim`, stacked along a new first dim.
  Value stack_blocks(Value value, int64_t dim, int64_t count);
  Value transpose(Value value, Dims permutation);
  Value slice(Value value, Dims start, Dims limit);
  Value slice_along(Value value, int64_t dim, int64_t start, int64_t limit, int64_t stride = 1);
  Value pad(Value value, Value fill, Dims low, Dims high, Dims interior = {});
  Value concatenate(Values pieces, int64_t dim);
  Value dynamic_slice(Value value, const Values& start, Dims size);
  Value dynamic_update_slice(Value value, Value update, const Values& start);

  // Reduces with a binary function; `initial` has rank 0.
  Value reduce(Value value, Value initial, ScalarOp function, Dims dims);
  // Repeats the nodes of `graph` here, and returns its results.
  Values inline_graph(const Graph& graph, const Values& arguments);
  // Applies a region on scalars, made of constants and elementwise ops, to whole arrays of equal dims.
  Values map(const Graph& region, const Values& arguments);

 protected:
  // A checked node that is not yet part of the graph, and the step that makes it so.
  std::unique_ptr<Node> make_node(Operation operation, Values operands, std::vector<Region> regions) const;
  const Node& append(std::unique_ptr<Node> node);

 private:
  std::shared_ptr<Graph> graph_ = std::make_shared<Graph>();
  Location location_;
};

// The graph that `body` builds from parameters of the given types.
Region make_region(const Location& location, std::span<const TensorType> parameters,
                   const std::function<Values(Builder&, const Values&)>& body);
// Runs `body` while the first value of the state is below `limit`. Its arguments are the state and the invariants.
Values loop_below(Builder& builder, int64_t limit, Values state, const Values& invariants,
                  const std::function<Values(Builder&, const Values&)>& body);
// (a, b) -> function(a, b) on scalars.
Region binary_region(ScalarOp function, ElementType element);
// The function of a region that is just function(a, b), or function(b, a) if that is the same.
std::optional<ScalarOp> binary_function(const Graph& region);

}  // namespace treadle
