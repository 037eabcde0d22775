// Loads and stores of a graph's values, in the cheapest form that their indices allow.
#pragma once

#include "lower/indices.h"
#include "plan/schedule.h"

namespace treadle {

// The address of element `origin` of a stored value.
struct Place {
  kernel::Value address;
  int64_t origin = 0;
};
// `near` is an element that is about to be accessed, and so a good origin.
using Locate = std::function<Place(Value value, int64_t near)>;

struct Write {
  Point at;
  kernel::Value value;
};

class Accesses {
 public:
  // Whether a load may be moved past stores and calls, and shared.
  enum class Order : uint8_t { Free, Fixed };

  // The innermost loop, when it covers at most as many positions as there are lanes: variable = first + offset.
  struct Block {
    Index variable;
    int axis = 0;
    kernel::Value first, length, offset;
  };

  Accesses(kernel::Builder& builder, Indices& indices, const Schedule& schedule, Locate locate)
      : builder_(builder), indices_(indices), schedule_(schedule), locate_(std::move(locate)) {}

  // Gives the element at a position if it is held closer than in memory, and otherwise nothing.
  using Nearby = std::function<kernel::Value(Value value, const Index& position)>;
  void ask_first(Nearby nearby) { nearby_ = std::move(nearby); }

  // The position must lie inside the value.
  kernel::Access element(Value value, const Index& position);
  void within(const Block& block, const std::function<void()>& body);
  // Never reads outside the value, wherever `at` lies.
  kernel::Value load(Value value, Point at, Order order);
  // The writes are to different elements, or else they take effect in order.
  void store(Value value, std::span<const Write> writes);

 private:
  kernel::Access access(Value value, const LoweredIndex& position, kernel::Value mask);
  kernel::Value fetch(Value value, const kernel::Access& access, int lanes, Order order);
  void keep_nearby(Value value, Range positions, int64_t span, LoweredIndex& first);
  kernel::Value load_in_pieces(Value value, const Point& at, const Index& position, Order order);
  kernel::Value load_strided(Value value, const Index& position, LoweredIndex lowered, kernel::Value mask, Order order);
  kernel::Value load_transposed(Value value, const Index& position);
  void store_one(Value value, const LoweredIndex& position, kernel::Value stored);
  void store_interleaved(Value value, LoweredIndex position, const kernel::Values& members);
  // Where one member of each group is, in vector `part` of those that hold the groups.
  kernel::Value lanes_of_member(int64_t stride, int64_t member, int64_t part);

  kernel::Builder& builder_;
  Indices& indices_;
  const Schedule& schedule_;
  Locate locate_;
  Nearby nearby_;
  const Block* block_ = nullptr;
};

}  // namespace treadle
