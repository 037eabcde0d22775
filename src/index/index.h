// Integer expressions over loop variables, in one normal form: a constant plus a sorted sum of coefficient x atom.
// Every expression knows its range, and construction uses ranges to remove divisions and clamps, so that a reshape
// followed by its inverse is the identity again, and equal positions compare equal.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace treadle {

// Both ends are included.
struct Range {
  int64_t min = 0, max = 0;

  bool contains(Range other) const { return min <= other.min && other.max <= max; }
  bool meets(Range other) const { return min <= other.max && other.min <= max; }
  int64_t count() const { return max - min + 1; }
  bool operator==(const Range&) const = default;
};

struct Atom;

struct Term {
  int64_t coefficient;
  std::shared_ptr<const Atom> atom;
};

// One bit per variable id.
using VariableSet = uint64_t;
inline constexpr int kMaxVariables = 64;
constexpr VariableSet only(int variable) { return VariableSet{1} << variable; }

class Index {
 public:
  Index(int64_t constant = 0) : constant_(constant) {}  // NOLINT(google-explicit-constructor)
  explicit Index(const Term& term);
  static Index variable(int id, Range range);
  // Element `at` of the integer array `table`, clamped to `range`.
  static Index lookup(int table, std::vector<Index> at, Range range);

  int64_t constant() const { return constant_; }
  std::span<const Term> terms() const;
  bool is_constant() const { return !sum_; }
  Range range() const;
  VariableSet variables() const;
  // The variables that occur inside a division, remainder, clamp or lookup.
  VariableSet nonlinear_variables() const;
  // The coefficient of the term that is just this variable.
  int64_t stride(int variable) const;
  uint64_t hash() const;
  // How many atoms it has, at any depth.
  int64_t weight() const;

  friend bool operator==(const Index& a, const Index& b);
  friend Index operator+(const Index& a, const Index& b);
  friend Index operator*(const Index& a, int64_t factor);
  friend Index operator-(const Index& a, const Index& b) { return a + b * -1; }

 private:
  struct Sum;
  Index(int64_t constant, std::vector<Term> terms);
  Index with_remainders_recombined() const;

  int64_t constant_ = 0;
  std::shared_ptr<const Sum> sum_;
};

// A position in an array: one index per dimension.
using Point = std::vector<Index>;

struct Atom {
  enum class Kind : uint8_t { Variable, Quotient, Remainder, Clamp, Lookup };

  Kind kind;
  int64_t number;  // The variable's id, the divisor, or the table.
  Range range;     // For a clamp or lookup, also the limits.
  Point operands;
  VariableSet variables;
  uint64_t hash;
};
bool operator==(const Atom& a, const Atom& b);

// The divisor is positive, and the quotient rounds down.
Index operator/(const Index& index, int64_t divisor);
Index operator%(const Index& index, int64_t divisor);
Index clamp(const Index& index, Range limits);

// Replaces the atoms, at any depth, for which `replacement` gives something.
Index substitute(const Index& index, const std::function<std::optional<Index>(const Atom&)>& replacement);
// Replaces variable i by values[i].
Index substitute(const Index& index, const Point& values);
Point substitute(const Point& point, const Point& values);
// Visits atoms at any depth, operands first.
void for_each_atom(const Index& index, const std::function<void(const Atom&)>& visit);

// The next variable, over [0, dim), for each dim; the constant 0 where the dim is 1 long.
Point every_point(std::span<const int64_t> dims);
// Between a point and its row-major position. The outermost dim is not wrapped.
Index flatten(const Point& point, std::span<const int64_t> dims);
Point unflatten(const Index& position, std::span<const int64_t> dims);
// The same element under other dims. Dims that both shapes have keep their indices, even ones out of range.
Point reshape(const Point& point, std::span<const int64_t> from, std::span<const int64_t> to);

VariableSet variables_of(const Point& point);
uint64_t hash_of(const Point& point);
std::string to_string(const Index& index);

// The condition that an index lies in a range.
struct Bound {
  Index index;
  Range range;

  bool always_holds() const { return range.contains(index.range()); }
  bool never_holds() const { return !range.meets(index.range()); }
};

// A clamp, or a remainder that wraps at most twice, is linear piece by piece.
struct Piece {
  Bound when;
  Index value;
};
// Disjoint, in increasing order, and covering the operand's range. Empty for any other atom.
std::vector<Piece> pieces_of(const Atom& atom);

}  // namespace treadle
