// Those who run one program together: the lanes of a CPU's vectors, or the threads of a GPU's block. Everything that
// differs between the two is here.
#pragma once

#include <memory>

#include "kernel/builder.h"
#include "support/function_ref.h"
#include "support/tensor_type.h"

namespace treadle::triton {

using kernel::Value;
using kernel::Values;

// An S32 position along each axis. One may be a vector.
using Point = Values;

Value flatten(kernel::Builder& builder, const Point& point, const Dims& dims);
Point unflatten(Value position, const Dims& dims);

// A stored tensor, in row-major order from element `start` of `address`.
struct Tile {
  TensorType type;
  Value address, start;

  Value read(const Point& point) const;
  void write(const Point& point, Value value) const;
};

struct Reduction {
  Dims dims;
  int64_t axis;
  FunctionRef<Values(const Point&)> operands;
  FunctionRef<Values(const Values&, const Values&)> combine;
  std::span<const Tile> results;

  // Combines `count` elements along the axis, `step` apart, from `first` on. `each` sees the result after each.
  Values fold(kernel::Builder& builder, const Point& first, int64_t count, int64_t step,
              const std::function<void(const Point&, const Values&)>& each = {}) const;
};

// result = a b + addend. The factors may be narrower than the result.
struct Product {
  Tile a, b, result;
  FunctionRef<Value(const Point&)> addend;
  bool strict;  // Rules out matrix cores, which round their sums in a way of their own.
};

struct Footprint {
  int64_t units = 0;  // The CPU's units of work, or the GPU's blocks.
  int threads = 0;
  int64_t scratch_bytes = 0, workspace_bytes = 0;
};

class Team {
 public:
  virtual ~Team() = default;

  // The address of one of the kernel's arrays.
  virtual Value argument(int position) = 0;
  // `body` gets an S64 below the number of programs.
  virtual void for_each_program(FunctionRef<void(Value)> body) = 0;

  virtual Tile allocate(const TensorType& type) = 0;
  // Runs `body`, and then frees the tiles that it has allocated.
  virtual void in_scope(FunctionRef<void()> body) = 0;

  // Visits each point once, and then waits for the whole team.
  virtual void for_each(const Dims& dims, FunctionRef<void(const Point&)> body, bool allows_vectors = true) = 0;
  virtual void wait() = 0;
  virtual void reduce(const Reduction& reduction) = 0;
  virtual void multiply(const Product& product) = 0;

  virtual Footprint footprint() const = 0;
};

std::unique_ptr<Team> make_cpu_team(kernel::Builder& builder, int64_t programs);
// `workspace` is the position of that argument, which is used only for the tiles that shared memory cannot hold.
std::unique_ptr<Team> make_gpu_team(kernel::Builder& builder, int64_t programs, int64_t largest_tensor, int workspace);

}  // namespace treadle::triton
