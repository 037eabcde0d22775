#include "index/index.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "support/error.h"
#include "support/hash.h"
#include "support/tensor_type.h"

namespace treadle {

struct Index::Sum {
  std::vector<Term> terms;
  Range range;
  VariableSet variables = 0, nonlinear_variables = 0;
  uint64_t hash = 0;
};

namespace {

using Kind = Atom::Kind;

// a * b + c, and so small that two of them can be added unchecked.
int64_t multiply_add(int64_t a, int64_t b, int64_t c = 0) {
  constexpr int64_t kLargest = int64_t{1} << 61;
  const __int128 exact = __int128{a} * b + c;
  if (exact < -kLargest || exact > kLargest)
    throw ResourceExhausted("the program's sizes, strides and paddings together give an index beyond 2^61");
  return static_cast<int64_t>(exact);
}

Index make_atom(Kind kind, int64_t number, Range range, Point operands) {
  if (range.min == range.max) return range.min;
  const VariableSet variables = kind == Kind::Variable ? only(static_cast<int>(number)) : variables_of(operands);
  uint64_t hash = hash_of(operands);
  for (int64_t field : {static_cast<int64_t>(kind), number, range.min, range.max}) hash = hash_combine(hash, field);
  return Index(Term{1, std::make_shared<Atom>(Atom{kind, number, range, std::move(operands), variables, hash})});
}

bool precedes(const Atom& a, const Atom& b) {
  return std::tie(a.kind, a.number, a.hash) < std::tie(b.kind, b.number, b.hash);
}

// The atom of an index that is one atom of this kind, with coefficient 1, plus a constant.
const Atom* lone_atom(const Index& index, Kind kind) {
  const std::span<const Term> terms = index.terms();
  return terms.size() == 1 && terms[0].coefficient == 1 && terms[0].atom->kind == kind ? terms[0].atom.get() : nullptr;
}

// index = factor * multiples + rest
struct Split {
  Index multiples, rest;
};

// Moves into `multiples` every term that the factor divides, and as much of the constant as leaves the least value
// of the rest in [0, factor).
Split split_multiples(const Index& index, int64_t factor) {
  Split split{0, index.constant()};
  for (const Term& term : index.terms()) {
    if (term.coefficient % factor == 0)
      split.multiples = split.multiples + Index(Term{term.coefficient / factor, term.atom});
    else
      split.rest = split.rest + Index(term);
  }
  const int64_t periods = floor_div(split.rest.range().min, factor);
  return {split.multiples + periods, split.rest - periods * factor};
}

// A factor of the divisor that separates the index into high and low digits, as 4 does in (4i + j) / 12 for j < 4.
std::optional<int64_t> digit_boundary(const Index& index, int64_t divisor) {
  for (const Term& term : index.terms()) {
    const int64_t factor = std::gcd(term.coefficient, divisor);
    if (factor > 1 && split_multiples(index, factor).rest.range().max < factor) return factor;
  }
  return std::nullopt;
}

// Modulo 4, 2 * (x % 6) is 2 * x.
Index without_inner_remainders(const Index& index, int64_t divisor) {
  Index result = index;
  for (const Term& term : index.terms())
    if (term.atom->kind == Kind::Remainder && term.coefficient * term.atom->number % divisor == 0)
      result = result - Index(term) + term.atom->operands[0] * term.coefficient;
  return result;
}

Index rebuild_atom(const Atom& atom, Point operands) {
  switch (atom.kind) {
    case Kind::Variable: return Index::variable(static_cast<int>(atom.number), atom.range);
    case Kind::Quotient: return operands[0] / atom.number;
    case Kind::Remainder: return operands[0] % atom.number;
    case Kind::Clamp: return clamp(operands[0], atom.range);
    case Kind::Lookup: return Index::lookup(static_cast<int>(atom.number), std::move(operands), atom.range);
  }
  return 0;
}

std::string to_string(const Atom& atom) {
  std::vector<std::string> operands;
  for (const Index& operand : atom.operands) operands.push_back(to_string(operand));
  switch (atom.kind) {
    case Kind::Variable: return fmt::format("i{}", atom.number);
    case Kind::Quotient: return fmt::format("({})/{}", operands[0], atom.number);
    case Kind::Remainder: return fmt::format("({})%{}", operands[0], atom.number);
    case Kind::Clamp: return fmt::format("clamp({}, {}, {})", operands[0], atom.range.min, atom.range.max);
    case Kind::Lookup: return fmt::format("v{}[{}]", atom.number, fmt::join(operands, ", "));
  }
  return {};
}

}  // namespace

Index::Index(const Term& term) : Index(0, {term}) {}

Index::Index(int64_t constant, std::vector<Term> terms) : constant_(constant) {
  if (terms.empty()) return;
  auto sum = std::make_shared<Sum>();
  for (const auto& [coefficient, atom] : terms) {
    sum->range.min = multiply_add(coefficient, coefficient > 0 ? atom->range.min : atom->range.max, sum->range.min);
    sum->range.max = multiply_add(coefficient, coefficient > 0 ? atom->range.max : atom->range.min, sum->range.max);
    sum->variables |= atom->variables;
    if (atom->kind != Kind::Variable) sum->nonlinear_variables |= atom->variables;
    sum->hash = hash_combine(hash_combine(sum->hash, atom->hash), coefficient);
  }
  sum->terms = std::move(terms);
  sum_ = std::move(sum);
}

Index Index::variable(int id, Range range) { return make_atom(Kind::Variable, id, range, {}); }

Index Index::lookup(int table, Point at, Range range) { return make_atom(Kind::Lookup, table, range, std::move(at)); }

std::span<const Term> Index::terms() const { return sum_ ? sum_->terms : std::span<const Term>(); }

Range Index::range() const {
  return sum_ ? Range{constant_ + sum_->range.min, constant_ + sum_->range.max} : Range{constant_, constant_};
}

VariableSet Index::variables() const { return sum_ ? sum_->variables : 0; }

VariableSet Index::nonlinear_variables() const { return sum_ ? sum_->nonlinear_variables : 0; }

int64_t Index::stride(int variable) const {
  for (const Term& term : terms())
    if (term.atom->kind == Kind::Variable && term.atom->number == variable) return term.coefficient;
  return 0;
}

int64_t Index::weight() const {
  int64_t count = 0;
  for_each_atom(*this, [&](const Atom&) { ++count; });
  return count;
}

uint64_t Index::hash() const { return hash_combine(sum_ ? sum_->hash : 1, constant_); }

bool operator==(const Atom& a, const Atom& b) {
  return &a == &b || (a.hash == b.hash && a.kind == b.kind && a.number == b.number && a.range == b.range &&
                      a.operands == b.operands);
}

bool operator==(const Index& a, const Index& b) {
  const auto same = [](const Term& x, const Term& y) { return x.coefficient == y.coefficient && *x.atom == *y.atom; };
  return a.constant_ == b.constant_ && (a.sum_ == b.sum_ || std::ranges::equal(a.terms(), b.terms(), same));
}

Index operator+(const Index& a, const Index& b) {
  if (a.is_constant() || b.is_constant()) {
    Index result = a.is_constant() ? b : a;
    result.constant_ = multiply_add(a.constant_, 1, b.constant_);
    return result;
  }
  std::vector<Term> terms(a.terms().begin(), a.terms().end());
  for (const Term& term : b.terms()) {
    auto place = std::ranges::find_if(terms, [&](const Term& other) { return !precedes(*other.atom, *term.atom); });
    if (place == terms.end() || *place->atom != *term.atom)
      terms.insert(place, term);
    else if (place->coefficient == -term.coefficient)
      terms.erase(place);
    else
      place->coefficient += term.coefficient;
  }
  return Index(multiply_add(a.constant_, 1, b.constant_), std::move(terms)).with_remainders_recombined();
}

// c * (x / c) + x % c is x, and c * (x / c % n) + x % c is x % (c * n).
Index Index::with_remainders_recombined() const {
  for (const Term& low : terms()) {
    if (low.atom->kind != Kind::Remainder) continue;
    const Index& whole = low.atom->operands[0];
    const int64_t divisor = low.atom->number;
    for (const Term& high : terms()) {
      const Kind kind = high.atom->kind;
      if (high.coefficient != low.coefficient * divisor || (kind != Kind::Quotient && kind != Kind::Remainder))
        continue;
      const bool wraps = kind == Kind::Remainder;
      const Index digits = wraps ? whole / divisor % high.atom->number : whole / divisor;
      const Index offset = digits - Index(Term{1, high.atom});
      if (!offset.is_constant()) continue;

      std::vector<Term> others;
      for (const Term& term : terms())
        if (&term != &low && &term != &high) others.push_back(term);
      const Index combined = wraps ? whole % (divisor * high.atom->number) : whole;
      return Index(constant_ - offset.constant() * high.coefficient, std::move(others)) + combined * low.coefficient;
    }
  }
  return *this;
}

Index operator*(const Index& a, int64_t factor) {
  if (factor == 1) return a;
  if (factor == 0) return 0;
  std::vector<Term> terms(a.terms().begin(), a.terms().end());
  for (Term& term : terms) term.coefficient = multiply_add(term.coefficient, factor);
  return {multiply_add(a.constant_, factor), std::move(terms)};
}

Index operator/(const Index& index, int64_t divisor) {
  if (divisor == 1) return index;
  const auto [multiples, rest] = split_multiples(index, divisor);
  if (rest.range().max < divisor) return multiples;
  if (const auto factor = digit_boundary(rest, divisor))
    return multiples + split_multiples(rest, *factor).multiples / (divisor / *factor);
  for (const Term& term : rest.terms()) {
    const Atom& inner = *term.atom;
    if (inner.kind == Kind::Quotient && term.coefficient == 1)
      return multiples +
             (inner.operands[0] + (rest - Index(term)) * inner.number) / multiply_add(inner.number, divisor);
  }
  if (const Atom* inner = lone_atom(rest, Kind::Remainder);
      inner && rest.constant() == 0 && inner->number % divisor == 0)
    return multiples + inner->operands[0] / divisor % (inner->number / divisor);
  return multiples + make_atom(Kind::Quotient, divisor, {0, rest.range().max / divisor}, {rest});
}

Index operator%(const Index& index, int64_t divisor) {
  if (divisor == 1) return 0;
  Index plain = split_multiples(index, divisor).rest;
  if (plain.range().max < divisor) return plain;
  Index rest = split_multiples(without_inner_remainders(plain, divisor), divisor).rest;
  if (rest.range().max < divisor) return rest;
  if (const auto factor = digit_boundary(rest, divisor)) {
    const auto [high, low] = split_multiples(rest, *factor);
    return high % (divisor / *factor) * *factor + low;
  }
  return make_atom(Kind::Remainder, divisor, {0, divisor - 1}, {rest});
}

Index clamp(const Index& index, Range limits) {
  const Range range = index.range();
  if (limits.contains(range)) return index;
  const Range reached{std::clamp(range.min, limits.min, limits.max), std::clamp(range.max, limits.min, limits.max)};
  if (const Atom* inner = lone_atom(index, Kind::Clamp)) return clamp(inner->operands[0] + index.constant(), reached);
  return make_atom(Kind::Clamp, 0, reached, {index});
}

Index substitute(const Index& index, const std::function<std::optional<Index>(const Atom&)>& replacement) {
  Index result = index.constant();
  for (const auto& [coefficient, atom] : index.terms()) {
    std::optional<Index> value = replacement(*atom);
    if (!value) {
      Point operands;
      for (const Index& operand : atom->operands) operands.push_back(substitute(operand, replacement));
      value = operands == atom->operands ? Index(Term{1, atom}) : rebuild_atom(*atom, std::move(operands));
    }
    result = result + *value * coefficient;
  }
  return result;
}

Index substitute(const Index& index, const Point& values) {
  return substitute(index, [&](const Atom& atom) {
    return atom.kind == Kind::Variable ? std::optional(values[atom.number]) : std::nullopt;
  });
}

Point substitute(const Point& point, const Point& values) {
  Point result;
  result.reserve(point.size());
  for (const Index& index : point) result.push_back(substitute(index, values));
  return result;
}

void for_each_atom(const Index& index, const std::function<void(const Atom&)>& visit) {
  for (const Term& term : index.terms()) {
    for (const Index& operand : term.atom->operands) for_each_atom(operand, visit);
    visit(*term.atom);
  }
}

Point every_point(std::span<const int64_t> dims) {
  Point point;
  point.reserve(dims.size());
  int count = 0;
  for (int64_t dim : dims) point.push_back(dim == 1 ? Index(0) : Index::variable(count++, {0, dim - 1}));
  return point;
}

Index flatten(const Point& point, std::span<const int64_t> dims) {
  Index position;
  for (size_t d = 0; d < dims.size(); ++d) position = position * dims[d] + point[d];
  return position;
}

Point unflatten(const Index& position, std::span<const int64_t> dims) {
  Point point(dims.size());
  const int64_t size = product(dims);
  int64_t stride = 1;
  for (size_t d = dims.size(); d-- > 0; stride *= dims[d]) {
    if (dims[d] == 1) continue;
    point[d] = stride * dims[d] == size ? position / stride : position / stride % dims[d];
  }
  return point;
}

Point reshape(const Point& point, std::span<const int64_t> from, std::span<const int64_t> to) {
  Point result;
  // Takes the shortest runs of dims whose sizes agree, one pair at a time.
  for (size_t i = 0, j = 0; j < to.size();) {
    const size_t first = j;
    Index position;
    int64_t taken = 1, wanted = to[j++];
    while (taken != wanted) {
      if (taken > wanted) {
        wanted *= to[j++];
        continue;
      }
      if (from[i] != 1) position = position * from[i] + point[i];
      taken *= from[i++];
    }
    std::ranges::move(unflatten(position, to.subspan(first, j - first)), std::back_inserter(result));
  }
  return result;
}

VariableSet variables_of(const Point& point) {
  VariableSet variables = 0;
  for (const Index& index : point) variables |= index.variables();
  return variables;
}

uint64_t hash_of(const Point& point) {
  uint64_t hash = point.size();
  for (const Index& index : point) hash = hash_combine(hash, index.hash());
  return hash;
}

std::string to_string(const Index& index) {
  std::vector<std::string> parts;
  for (const auto& [coefficient, atom] : index.terms())
    parts.push_back(coefficient == 1 ? to_string(*atom) : fmt::format("{}*{}", coefficient, to_string(*atom)));
  if (parts.empty() || index.constant() != 0) parts.push_back(std::to_string(index.constant()));
  return fmt::format("{}", fmt::join(parts, " + "));
}

std::vector<Piece> pieces_of(const Atom& atom) {
  std::vector<Piece> pieces;
  if (atom.kind != Kind::Clamp && atom.kind != Kind::Remainder) return pieces;
  const Index& operand = atom.operands[0];
  const Range range = operand.range();
  if (atom.kind == Kind::Clamp) {
    if (range.min < atom.range.min) pieces.push_back({{operand, {range.min, atom.range.min - 1}}, atom.range.min});
    pieces.push_back({{operand, atom.range}, operand});
    if (range.max > atom.range.max) pieces.push_back({{operand, {atom.range.max + 1, range.max}}, atom.range.max});
  } else if (range.max / atom.number <= 2) {
    for (int64_t start = 0; start <= range.max; start += atom.number)
      pieces.push_back({{operand, {start, start + atom.number - 1}}, operand - start});
  }
  return pieces;
}

}  // namespace treadle
