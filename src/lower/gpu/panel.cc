#include "lower/gpu/panel.h"

#include "kernel/math/conversion.h"
#include "kernel/math/elementwise.h"

namespace treadle {
namespace {

constexpr int64_t kMostFetchedUnits = 8, kCoalescedBytes = 64;

// A run is loaded as a vector of these.
ElementType word_of(const Factor& factor) {
  return factor.run > 1 && byte_width(factor.element) < 4 ? ElementType::U32 : kernel::register_type(factor.element);
}

kernel::Value element_of(const Factor& factor, kernel::Value words, int position) {
  const int bits = 8 * static_cast<int>(byte_width(factor.element)),
            per_word = static_cast<int>(byte_width(words.element())) * 8 / bits;
  const kernel::Value word = words.builder->shuffle({words}, {position / per_word});
  if (per_word == 1) return word;
  const kernel::Value part = convert(word >> position % per_word * bits, integer_type(bits, false));
  return factor.element == ElementType::Bool ? not_equal(part, 0)
                                             : bitcast(part, kernel::register_type(factor.element));
}

}  // namespace

Panel::Panel(GpuKernel& kernel, ElementType element, int lines, int64_t depth)
    : kernel_(kernel),
      element_(element),
      lines_(lines),
      depth_(depth),
      address_(kernel.builder.shared(bytes(element, lines, depth))) {}

kernel::Access Panel::at(ElementType word, kernel::Value line, kernel::Value byte) const {
  const int64_t width = byte_width(word);
  return {address_, line * (pitch(element_, depth_) / width) + quotient_and_remainder(byte, width).first};
}

kernel::Value Panel::read(ElementType word, int lanes, kernel::Value line, kernel::Value byte) const {
  return kernel_.builder.load(word, at(word, line, byte), lanes);
}

void Panel::set(kernel::Value line, kernel::Value k, kernel::Value value, ElementType from,
                kernel::Value is_inside) const {
  if (from != element_) value = kernel::math::convert_element(value, from, element_);
  kernel_.builder.store({address_, line * (pitch(element_, depth_) / byte_width(element_)) + k},
                        select(is_inside, value, 0));
}

// Neighbouring threads take neighbours in memory. Across lines they take few, since those meet in one bank here.
Panel::Unit Panel::unit(const Factor& factor, kernel::Value number) const {
  if (unit_count(factor) % kernel_.threads() != 0) number = min(number, unit_count(factor) - 1);
  if (!factor.is_dense_across_lines) {
    const auto [line, piece] = quotient_and_remainder(number, depth_ / factor.run);
    return {line, piece * factor.run};
  }
  const int64_t side_by_side = std::min<int64_t>(kCoalescedBytes / byte_width(factor.element), lines_) / factor.run;
  const auto [rest, within] = quotient_and_remainder(number, side_by_side);
  const auto [band, k] = quotient_and_remainder(rest, depth_);
  return {(band * side_by_side + within) * factor.run, k};
}

kernel::Value Panel::fetch(const Factor& factor, kernel::Value first, const Unit& unit) const {
  const kernel::Value k = first + convert(unit.k, first.element());
  kernel::Access access = factor.locate(unit.line, select(is_below(k, factor.depth, depth_), k, 0));
  const ElementType word = word_of(factor);
  const int64_t width = byte_width(factor.element);
  const kernel::Value offset = (convert(access.index, ElementType::S64) + access.displacement) * width;
  access = {access.address + bitcast(offset, kernel::kAddress), kernel_.number(0)};
  return kernel_.builder.load(word, access, static_cast<int>(factor.run * width / byte_width(word)));
}

void Panel::put(const Factor& factor, kernel::Value first, const Unit& unit, kernel::Value words) const {
  const kernel::Value is_inside = is_below(first + convert(unit.k, first.element()), factor.depth, depth_);
  if (!factor.is_dense_across_lines && factor.element == element_)
    return kernel_.builder.store(at(words.element(), unit.line, unit.k * byte_width(element_)),
                                 select(is_inside, words, 0));
  for (int i = 0; i < factor.run; ++i)
    set(unit.line + (factor.is_dense_across_lines ? i : 0), unit.k + (factor.is_dense_across_lines ? 0 : i),
        element_of(factor, words, i), factor.element, is_inside);
}

bool Panel::fits_registers(const Factor& factor) const {
  return unit_count(factor) <= kMostFetchedUnits * kernel_.threads();
}

kernel::Values Panel::fetch(const Factor& factor, kernel::Value first) const {
  kernel::Values fetched;
  for (int64_t number = 0; number < unit_count(factor); number += kernel_.threads())
    fetched.push_back(fetch(factor, first, unit(factor, kernel_.thread() + number)));
  return fetched;
}

void Panel::put(const Factor& factor, kernel::Value first, const kernel::Values& fetched) const {
  for (int64_t i = 0; i < std::ssize(fetched); ++i)
    put(factor, first, unit(factor, kernel_.thread() + i * kernel_.threads()), fetched[i]);
}

void Panel::fill(const Factor& factor, kernel::Value first) const {
  if (fits_registers(factor)) return put(factor, first, fetch(factor, first));
  kernel_.builder.for_range(kernel_.thread(), kernel_.number(unit_count(factor)), kernel_.threads(),
                            [&](kernel::Value number) {
                              const Unit each = unit(factor, number);
                              put(factor, first, each, fetch(factor, first, each));
                            });
}

}  // namespace treadle
