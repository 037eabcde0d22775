#pragma once

namespace treadle {

// Several lambdas as one visitor.
template <typename... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

}  // namespace treadle
