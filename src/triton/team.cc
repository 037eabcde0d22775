#include "triton/team.h"

#include <bit>

#include "kernel/math/elementwise.h"
#include "triton/vector_access.h"

namespace treadle::triton {

Value flatten(kernel::Builder& builder, const Point& point, const Dims& dims) {
  const Dims strides = row_major_strides(dims);
  Value position = builder.integer(ElementType::S32, 0);
  for (size_t axis = 0; axis < dims.size(); ++axis) position = position + point[axis] * strides[axis];
  return position;
}

Point unflatten(Value position, const Dims& dims) {
  const Dims strides = row_major_strides(dims);
  const int64_t size = product(dims);
  Point point;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const Value above = position >> std::countr_zero<uint64_t>(strides[axis]);
    point.push_back(dims[axis] > 1 && dims[axis] * strides[axis] == size ? above : above & (dims[axis] - 1));
  }
  return point;
}

Value Tile::read(const Point& point) const {
  return load_lanes(kernel::register_type(type.element), {address, start + flatten(*start.builder, point, type.dims)});
}

void Tile::write(const Point& point, Value value) const {
  store_lanes({address, start + flatten(*start.builder, point, type.dims)}, value);
}

Values Reduction::fold(kernel::Builder& builder, const Point& first, int64_t count, int64_t step,
                       const std::function<void(const Point&, const Values&)>& each) const {
  const int lanes = std::ranges::max(first, {}, &Value::lanes).lanes();
  std::vector<kernel::Local> totals;
  const auto current = [&] {
    Values values;
    for (const kernel::Local& total : totals) values.push_back(total.get());
    return values;
  };
  for (const Value value : operands(first)) totals.push_back(builder.local(builder.splat(value, lanes)));
  if (each) each(first, current());
  builder.for_range(builder.integer(ElementType::S32, 1), builder.integer(ElementType::S32, count), 1, [&](Value i) {
    Point point = first;
    point[axis] = first[axis] + i * step;
    const Values next = combine(current(), operands(point));
    for (size_t k = 0; k < totals.size(); ++k) totals[k].set(next[k]);
    if (each) each(point, next);
  });
  return current();
}

}  // namespace treadle::triton
