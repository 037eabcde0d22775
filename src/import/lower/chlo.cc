// CHLO's elementwise ops.
#include <cmath>

#include "import/lower/rules.h"
#include "import/lower/special_functions.h"

namespace treadle::lower {
namespace {

using enum ElementType;

// Special functions are computed in double precision, so narrower results are almost always correctly rounded.
class Widened {
 public:
  Widened(const Site& site, int accepted) : site_(site), element_(site.operand(0).element()) {
    for (const Value operand : site.operands())
      site.require(is(element_, accepted) && operand.type() == site.operand(0).type(), "does not accept {}",
                   operand.type());
  }

  Array operator[](size_t operand) const { return site_.array(operand).as(is(element_, kComplex) ? C128 : F64); }
  double tolerance() const { return std::ldexp(1.0, -info(real_type(element_)).mantissa_bits - 10); }
  Values narrowed(Array result) const { return {result.as(element_)}; }

 private:
  const Site& site_;
  ElementType element_;
};

Rule elementary(const char* name, Array (*function)(Array)) {
  return {name, 1, [function](const Site& site) {
            const Widened x(site, kInexact);
            return x.narrowed(function(x[0]));
          }};
}

Rule series(const char* name, Array (*function)(Array, double)) {
  return {name, 1, [function](const Site& site) {
            const Widened x(site, kFloat);
            return x.narrowed(function(x[0], x.tolerance()));
          }};
}

Values zeta(const Site& site) {
  const Widened x(site, kFloat);
  return x.narrowed(special::zeta(x[0], x[1]));
}

Values polygamma(const Site& site) {
  const Widened x(site, kFloat);
  return x.narrowed(special::polygamma(x[0], x[1], x.tolerance()));
}

// Works on the bits alone, so that it steps through subnormals even where arithmetic flushes them.
Values next_after(const Site& site) {
  const Array from = site.array(0);
  const Array to = site.array(1);
  const int width = bit_width(from.element());
  site.require(is(from.element(), kFloat) && from.element() == to.element(), "does not accept {}", to.type());
  if (width == 6 || from.element() == F8E8M0FNU) site.unsupported(fmt::format("on {}", from.element()));
  const Array a = from.bitcast(integer_type(width, false));
  const Array b = to.bitcast(a.element());
  const Array sign_bit = a.like(uint64_t{1} << (width - 1));
  const Array a_size = a & (sign_bit - 1);
  const Array b_size = b & (sign_bit - 1);
  Array next = select((a_size > b_size) | ((a ^ b) >= sign_bit), a - 1, a + 1);
  if (info(from.element()).specials == FloatSpecials::NanNegativeZero) next = select(equal(next, sign_bit), 0, next);
  next = select(equal(a_size, 0), (b & sign_bit) | 1, next);
  next = select(equal(a, b) | equal((a_size | b_size), 0), b, next);
  return {select(not_equal(from, from) | not_equal(to, to), NAN, next.bitcast(from.element()))};
}

// The upper half of the double-width product.
Values multiply_high(const Site& site) {
  const Array a = site.array(0);
  const Array b = site.array(1);
  const ElementType element = a.element();
  site.require(is(element, kInteger) && b.element() == element, "does not accept {}", b.type());
  if (const int width = bit_width(element); width < 64) {
    const ElementType wide = integer_type(2 * width, is(element, kSigned));
    return {((a.as(wide) * b.as(wide)) >> width).as(element)};
  }
  const auto low = [](Array x) { return x & int64_t{UINT32_MAX}; };
  const Array middle = (a >> 32) * low(b) + ((low(a) * low(b)) >> 32);
  const Array high = (a >> 32) * (b >> 32) + (middle >> 32) + ((low(a) * (b >> 32) + low(middle)) >> 32);
  return {(is(element, kSigned) ? high - select(a < 0, b, 0) - select(b < 0, a, 0) : high)};
}

Values conjugate(const Site& site) {
  const Array z = site.array(0);
  return {is(z.element(), kComplex) ? complex(real(z), -imag(z)) : z};
}

Values square(const Site& site) {
  const Array z = site.array(0);
  if (!is(z.element(), kComplex)) return {(z * z)};
  const Array x = real(z);
  const Array y = imag(z);
  return {complex(select(equal(abs(x), abs(y)), 0 * sign(x * x), (x - y) * (x + y)), 2 * (x * y))};
}

// Some narrow types have no infinity to compare with.
Array with_infinity(const Site& site) {
  return bit_width(site.operand(0).element()) < 16 ? site.array(0).as(F32) : site.array(0);
}

// Operands broadcast as in NumPy, unless `broadcast_dimensions` places those of lower rank.
Values broadcast_operands(const Site& site) {
  const int rank = std::ranges::max(site.operands(), {}, &Value::rank).rank();
  const auto mapping_of = [&](Value value) {
    if (value.rank() < rank && site.attribute("broadcast_dimensions"))
      return site.integers("broadcast_dimensions", value.rank(), 0);
    return sequence(rank - value.rank(), rank);
  };
  Dims dims(rank, 1);
  for (const Value value : site.operands()) {
    const Dims mapping = mapping_of(value);
    for (int d = 0; d < value.rank(); ++d) {
      site.require(mapping[d] >= 0 && mapping[d] < rank, "has broadcast_dimensions {}", mapping);
      if (value.dims()[d] != 1) dims[mapping[d]] = value.dims()[d];
    }
  }
  Values operands;
  for (const Value value : site.operands())
    operands.push_back(site.builder().broadcast(value, dims, mapping_of(value)));
  return operands;
}

Rule broadcasting(std::string_view name, const std::string& plain, int arity = 2) {
  return {fmt::format("chlo.broadcast_{}", name), arity, [plain](const Site& site) {
            return apply_rule(plain, site.with(broadcast_operands(site), site.op().attributes));
          }};
}

}  // namespace

Rules chlo_rules() {
  using S = const Site&;
  Rules rules = {
      elementary("chlo.asin", special::asin),
      elementary("chlo.acos", special::acos),
      elementary("chlo.atan", special::atan),
      elementary("chlo.sinh", special::sinh),
      elementary("chlo.cosh", special::cosh),
      elementary("chlo.asinh", special::asinh),
      elementary("chlo.acosh", special::acosh),
      elementary("chlo.atanh", special::atanh),
      series("chlo.erfc", special::erfc),
      series("chlo.erf_inv", special::erf_inv),
      series("chlo.bessel_i1e", special::bessel_i1e),
      series("chlo.lgamma", special::lgamma),
      series("chlo.digamma", special::digamma),
      {"chlo.zeta", 2, zeta},
      {"chlo.polygamma", 2, polygamma},
      {"chlo.erf", 1, [](S site) { return apply_rule("erf", site); }},
      {"chlo.tan", 1, [](S site) { return apply_rule("tan", site); }},
      {"chlo.next_after", 2, next_after},
      {"chlo.mulhi", 2, multiply_high},
      {"chlo.conj", 1, conjugate},
      {"chlo.square", 1, square},
      {"chlo.is_inf", 1, [](S site) { return Values{equal(abs(with_infinity(site)), INFINITY)}; }},
      {"chlo.is_pos_inf", 1, [](S site) { return Values{equal(with_infinity(site), INFINITY)}; }},
      {"chlo.is_neg_inf", 1, [](S site) { return Values{equal(with_infinity(site), -INFINITY)}; }},
      {"chlo.constant", 0, [](S site) { return Values{constant(site)}; }},
      {"chlo.constant_like", 1,
       [](S site) { return Values{site.builder().broadcast(constant(site), site.operand(0).dims())}; }},
      broadcasting("select", "select", 3),
  };
  for (const char* name :
       {"add", "and", "atan2", "compare", "complex", "divide", "maximum", "minimum", "multiply", "or", "power",
        "remainder", "shift_left", "shift_right_arithmetic", "shift_right_logical", "subtract", "xor"})
    rules.push_back(broadcasting(name, name));
  for (const std::string name : {"next_after", "polygamma", "zeta"})
    rules.push_back(broadcasting(name, "chlo." + name));
  return rules;
}

}  // namespace treadle::lower
