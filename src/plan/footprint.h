// A nest's loops, with every index that its body forms. Loops are reshaped here without looking at the body again.
#pragma once

#include "plan/schedule.h"

namespace treadle {

struct Axis {
  int64_t extent;
  bool is_sequential = false;
  bool is_pinned = false;  // Keeps its extent, because the caller or the op counts along it.
};

// Variable a, over the whole of axis a, for each.
Point variables_along(std::span<const Axis> axes);

struct Touch {
  Index position;
  int64_t width;
  bool is_store;
  Value value;
};

// Variable i runs over axes[i].
struct Footprint {
  Footprint(const Step& step, const Schedule& schedule);

  // Puts `count` axes from `first` into one, or one into two.
  void merge(int first, int count);
  void split(int axis, int64_t inner_extent);
  void substitute(const Point& values);

  // Splits axes so that the divisions of reshapes go away, then merges those that everything walks alike.
  void simplify();
  // The longest stretch of an axis along which no guard changes; nor any clamp or wrap, if those count.
  Range longest_uniform_stretch(int axis, bool counts_edges) const;
  // How much memory it covers in all the loops.
  double bytes_of(const Touch& touch) const;

  std::vector<Axis> axes;
  Point domain_at;  // The nest's own variables.
  std::vector<Touch> touches;
  std::vector<Bound> guards;
  Point counted;

 private:
  bool split_at_a_division();
  bool can_merge(int outer) const;
};

}  // namespace treadle
