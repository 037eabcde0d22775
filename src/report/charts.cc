#include "report/charts.h"

#include <cmath>

#include "report/figures.h"
#include "runtime/memory.h"
#include "runtime/memory_check.h"
#include "runtime/thread_pool.h"
#include "support/stopwatch.h"

namespace treadle::report {
namespace {

constexpr double kWidth = 900, kHeight = 340, kLeft = 80, kRight = kWidth - 30, kTop = 15, kBottom = kHeight - 45;

struct Axis {
  double low, high;
  bool is_logarithmic;

  double fraction(double value) const {
    return is_logarithmic ? std::log(value / low) / std::log(high / low) : (value - low) / (high - low);
  }

  // Powers of ten, or about five multiples of a round step.
  std::vector<double> ticks(double base) const {
    const double unit = std::pow(base, std::floor(std::log(high / 4) / std::log(base)));
    const double step = high / unit > 25 ? 5 * unit : high / unit > 8 ? 2 * unit : unit;
    std::vector<double> all{low};
    while ((is_logarithmic ? all.back() * 10 : all.back() + step) <= high * 1.001)
      all.push_back(is_logarithmic ? all.back() * 10 : all.back() + step);
    return all;
  }
};

Axis decades(double low, double high) {
  return {std::pow(10, std::floor(std::log10(low))), std::pow(10, std::floor(std::log10(high)) + 1), true};
}

class Chart {
 public:
  Chart(Axis across, Axis up) : across_(across), up_(up) {}

  double x(double value) const { return kLeft + (kRight - kLeft) * across_.fraction(value); }
  double y(double value) const { return kBottom - (kBottom - kTop) * up_.fraction(value); }

  Markup draw(std::string_view across_name, std::string_view up_name, bool is_bytes, const Markup& marks) const {
    Markup frame;
    for (double tick : across_.ticks(10))
      frame += Markup(
          R"(<path class="grid" d="M{0:.1f} {1}V{2}"/><text x="{0:.1f}" y="{3}" text-anchor="middle">{4:g}</text>)",
          x(tick), kTop, kBottom, kBottom + 16, tick);
    for (double tick : up_.ticks(is_bytes ? 2 : 10))
      frame += Markup(
          R"(<path class="grid" d="M{1} {0:.1f}H{2}"/><text x="{3}" y="{0:.1f}" dy="4" text-anchor="end">{4}</text>)",
          y(tick), kLeft, kRight, kLeft - 6, is_bytes ? format_bytes(tick) : fmt::format("{:g}", tick));
    return Markup(R"svg(<svg viewBox="0 0 {} {}" role="img">{}<text x="{}" y="{}" text-anchor="middle">{}</text>)svg"
                  R"svg(<text transform="translate(14 {}) rotate(-90)" text-anchor="middle">{}</text>{}</svg>)svg",
                  kWidth, kHeight, frame, (kLeft + kRight) / 2, kHeight - 8, across_name, (kTop + kBottom) / 2, up_name,
                  marks);
  }

 private:
  Axis across_, up_;
};

double best_seconds(FunctionRef<void()> work) {
  double best = INFINITY;
  for (int round = 0; round < 5; ++round) {
    const Stopwatch stopwatch;
    work();
    best = std::min(best, stopwatch.seconds());
  }
  return best;
}

// In 10^9 a second: the bytes that a large copy reads and writes, and the operations of a product of f32 matrices.
std::pair<double, double> measure_limits() {
  constexpr int64_t kBytes = 64 << 20, kSide = 512;
  const Block from = allocate(kBytes), to = allocate(kBytes);
  std::fill_n(from.get(), kBytes, std::byte{0});
  const Contraction product{ElementType::F32,           ElementType::F32,   ElementType::F32,      {},
                            {{kSide, kSide, 0, kSide}}, {{kSide, 0, 1, 1}}, {{kSide, 1, kSide, 0}}};
  return {2e-9 * kBytes / best_seconds([&] { parallel_copy(to.get(), from.get(), kBytes); }),
          2e-9 * kSide * kSide * kSide / best_seconds([&] { contract(product, {from.get(), from.get(), to.get()}); })};
}

}  // namespace

Markup roofline(const Explanation& explanation) {
  struct Dot {
    const StepExplanation& step;
    double intensity, gigaflops;
  };
  std::vector<Dot> dots;
  for (const StepExplanation& step : explanation.steps)
    if (const Speed speed(step, explanation); speed.gigaflops > 0 && speed.gigabytes > 0)
      dots.push_back({step, step.flops / step.bytes, speed.gigaflops});
  if (dots.empty()) return Markup("<p>No kernel does a known amount of floating-point work.</p>");

  const auto [bandwidth, peak] = measure_limits();
  const double ridge = peak / bandwidth;
  Axis across{ridge / 10, ridge * 2}, up{peak, peak};
  for (const Dot& dot : dots) {
    across = {std::min(across.low, dot.intensity), std::max(across.high, dot.intensity)};
    up = {std::min(up.low, dot.gigaflops), std::max(up.high, dot.gigaflops)};
  }
  across = decades(across.low, across.high);
  const Chart chart(across, decades(std::min(up.low, across.low * bandwidth), up.high));
  Markup marks(R"(<path class="line" d="M{:.1f} {:.1f}L{:.1f} {:.1f}H{}"/>)", kLeft, chart.y(across.low * bandwidth),
               chart.x(ridge), chart.y(peak), kRight);
  for (const auto& [step, intensity, gigaflops] : dots)
    marks += Markup(R"(<circle cx="{:.1f}" cy="{:.1f}" r="{:.1f}"><title>{} {}: {:.1f}% of the time</title></circle>)",
                    chart.x(intensity), chart.y(gigaflops), 3 + 14 * std::sqrt(step.share), title_of(step),
                    to_string(step.location), step.share * 100);
  return Markup(
      "{}<p>The line is what this machine just did: {:.0f} GB/s in a large copy, and {:.0f} GFLOP/s in a product of "
      "f32 matrices. "
      "A kernel whose arrays are in cache can lie above it. An op such as exp counts as one. Larger dots take more of "
      "the time.</p>",
      chart.draw("operations per byte", "GFLOP/s", false, marks), bandwidth, peak);
}

Markup memory_chart(const Explanation& explanation) {
  constexpr double kLeastWidth = 0.5;
  const bool is_timed = !explanation.spans.empty();
  const double end = is_timed ? explanation.median_seconds() * 1e3 : static_cast<double>(explanation.steps.size());
  std::vector<std::pair<double, int64_t>> levels;  // From when on, and how many bytes.
  levels.reserve(is_timed ? explanation.spans.size() : explanation.steps.size());
  for (const StepSpan& span : explanation.spans)
    levels.emplace_back(span.start * end, explanation.steps[span.step].live_bytes);
  if (!is_timed)
    for (const StepExplanation& step : explanation.steps) levels.emplace_back(levels.size(), step.live_bytes);
  if (levels.empty() || end == 0) return Markup("<p>The program computes nothing.</p>");
  std::ranges::sort(levels);

  const auto total = [&](int64_t live) { return static_cast<double>(explanation.argument_bytes + live); };
  const int64_t peak = std::ranges::max(std::views::values(levels));
  const Chart chart({0, end, false}, {0, std::max(total(peak), 16.0) * 1.1, false});
  Markup outline("M{} {}", kLeft, kBottom);
  // Levels that are too close to tell apart show as their highest.
  for (size_t i = 0; i < levels.size();) {
    const double x = chart.x(levels[i].first);
    int64_t highest = 0;
    for (; i < levels.size() && chart.x(levels[i].first) < x + kLeastWidth; ++i)
      highest = std::max(highest, levels[i].second);
    outline += Markup("H{:.1f}V{:.1f}", x, chart.y(total(highest)));
  }
  const Markup marks(R"(<path class="area" d="{}H{}V{}Z"/><path class="line" stroke-dasharray="5" d="M{} {:.1f}H{}"/>)",
                     outline, kRight, kBottom, kLeft, chart.y(total(0)), kRight);
  return Markup("{}<p>The peak is {}. Below the dashed line are the arguments; above it, temporaries and results.</p>",
                chart.draw(is_timed ? "ms" : "steps, in order", "", true, marks), format_bytes(total(peak)));
}

}  // namespace treadle::report
