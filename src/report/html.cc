#include "report/charts.h"
#include "report/figures.h"
#include "report/report.h"
#include "runtime/memory_check.h"

namespace treadle::report {
namespace {

constexpr char kPage[] = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{0}: Treadle report</title>
<style>
:root {{ color-scheme: light dark; --accent: #3b7dd8; --faint: #8884; }}
body {{ font: 14px/1.45 system-ui, sans-serif; max-width: 1100px; margin: 2em auto; padding: 0 1em; }}
h1, td {{ overflow-wrap: anywhere; }}
h2 {{ margin-top: 1.8em; }}
dl {{ display: flex; flex-wrap: wrap; gap: 1em 2.5em; }}
dt, small, p {{ opacity: 0.75; }}
dd {{ margin: 0; font-size: 1.4em; }}
table {{ border-collapse: collapse; width: 100%; }}
th, td {{ text-align: left; vertical-align: top; padding: 0.3em 0.6em; border-bottom: 1px solid var(--faint); }}
.number {{ text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums; }}
.bar {{ width: 9em; }}
.bar div {{ height: 1em; margin-top: 0.2em; background: var(--accent); }}
svg {{ width: 100%; max-width: 900px; font-size: 12px; fill: currentColor; }}
.grid {{ stroke: var(--faint); }}
.line {{ fill: none; stroke: currentColor; stroke-width: 1.5; }}
circle, .area {{ fill: var(--accent); fill-opacity: 0.55; stroke: var(--accent); }}
</style></head>
<body><h1>{0}</h1>
{1}</body></html>
)";

std::string bytes(int64_t count) { return format_bytes(static_cast<double>(count)); }
std::string duration(double seconds) {
  constexpr double kRoundsToOne = 0.9995;  // Three digits would show 999.6 ms as 1e+03.
  return seconds >= kRoundsToOne          ? fmt::format("{:.2f} s", seconds)
         : seconds >= kRoundsToOne * 1e-3 ? fmt::format("{:.3g} ms", seconds * 1e3)
                                          : fmt::format("{:.3g} µs", seconds * 1e6);
}

Markup text(const std::string& content) { return Markup("<td>{}</td>", content); }
Markup number(const std::string& content) { return Markup(R"(<td class="number">{}</td>)", content); }
Markup bar(double share) {
  return Markup(R"(<td class="number">{0:.1f}%</td><td class="bar"><div style="width: {0:.1f}%"></div></td>)",
                share * 100);
}

Markup source(const Location& location) {
  const std::string whole = to_string(location);
  return Markup(R"(<td title="{}">{}</td>)", whole, whole.substr(whole.rfind('/') + 1));
}

Markup row(std::initializer_list<Markup> cells) {
  Markup all;
  for (const Markup& cell : cells) all += cell;
  return Markup("<tr>{}</tr>\n", all);
}

// A heading that starts with '#' is over numbers.
Markup table(std::initializer_list<std::string_view> headings, const Markup& rows) {
  Markup head;
  for (std::string_view heading : headings)
    head += heading.starts_with('#') ? Markup(R"(<th class="number">{}</th>)", heading.substr(1))
                                     : Markup("<th>{}</th>", heading);
  return Markup("<table><tr>{}</tr>\n{}</table>", head, rows);
}

Markup summary(const Explanation& explanation) {
  const std::pair<const char*, std::string> facts[] = {
      {"Target",
       explanation.devices == 1 ? explanation.target : fmt::format("{} × {}", explanation.devices, explanation.target)},
      {"Compile", duration(explanation.compile_seconds())},
      {"Run", explanation.run_seconds.empty() ? "not run" : duration(explanation.median_seconds())},
      {"Kernels", std::to_string(explanation.kernels)},
      {"Arguments", bytes(explanation.argument_bytes)},
      {"Results", bytes(explanation.result_bytes)},
      {"Temporaries", bytes(explanation.temp_bytes)},
  };
  Markup list;
  for (const auto& [name, value] : facts) list += Markup("<div><dt>{}</dt><dd>{}</dd></div>", name, value);
  return Markup("<dl>{}</dl>\n", list);
}

// A loop's own time is what its kernels leave: its scalar code and its copies.
Markup kernels(const Explanation& explanation) {
  const bool is_timed = !explanation.spans.empty();
  std::vector<StepExplanation> steps = explanation.steps;
  std::vector<StepExplanation*> around;
  for (StepExplanation& step : steps) {
    around.resize(step.depth);
    if (!around.empty()) around.back()->share -= step.share;
    around.push_back(&step);
  }
  std::ranges::sort(steps, std::greater(),
                    [&](const StepExplanation& step) { return is_timed ? step.share : step.bytes * step.runs; });
  Markup rows;
  for (const StepExplanation& step : steps) {
    const Markup name("<td>{}<br><small>{}</small></td>", title_of(step), step.loops);
    const Speed speed(step, explanation);
    if (is_timed && step.share > 0)
      rows += row({name, source(step.location), number(duration(speed.seconds)), bar(step.share),
                   number(format_rate(speed.gigabytes)), number(format_rate(speed.gigaflops))});
    else if (!is_timed && step.bytes > 0)
      rows +=
          row({name, source(step.location), number(fmt::format("{}{}", step.runs, step.is_counted ? "" : " a trip")),
               number(format_bytes(step.bytes)), number(fmt::format("{:.3g}", step.flops))});
  }
  return is_timed ? table({"Kernel", "Source", "#Time", "#Share", "", "#GB/s", "#GFLOP/s"}, rows)
                  : table({"Kernel", "Source", "#Runs", "#Bytes", "#Operations"}, rows);
}

Markup communication(const Explanation& explanation) {
  if (explanation.collectives.empty()) return Markup("<p>Nothing is sent between devices.</p>");
  Markup rows, notes;
  for (const auto& [op, operand, location, received, runs] : explanation.collectives)
    rows += row({text(fmt::format("{} of {}", op, operand)), source(location), number(format_bytes(received)),
                 number(fmt::format("{}", runs))});
  for (const auto& [reader, location, whole, received] : explanation.gatherings)
    notes += Markup("<p>{} cannot take {} as it is split, so each device gathers {}. {}</p>", reader, whole,
                    bytes(received), to_string(location));
  return Markup("{}{}", table({"Collective", "Source", "#Each device receives", "#Runs"}, rows), notes);
}

Markup stages(const Explanation& explanation) {
  Markup rows;
  for (const auto& [name, seconds] : explanation.stages)
    rows += row({text(name), number(duration(seconds)), bar(seconds / explanation.compile_seconds())});
  return table({"Stage", "#Time", "#Share", ""}, rows);
}

Markup stored_values(const Explanation& explanation) {
  Markup rows;
  for (const StepExplanation& step : explanation.steps)
    for (const auto& [op, type, home, reason] : step.stores)
      rows += row({text(fmt::format("{} {}", op, type)), source(step.location), number(bytes(type.bytes())),
                   text(std::string(home)), text(std::string(reason))});
  return table({"Value", "Source", "#Size", "Kept in", "Because"}, rows);
}

}  // namespace

std::string html(const Explanation& explanation) {
  const bool is_timed = !explanation.spans.empty();
  Markup body = summary(explanation);
  const auto add = [&](std::string_view id, std::string_view title, const Markup& content) {
    body += Markup("<section id=\"{}\"><h2>{}</h2>\n{}</section>\n", id, title, content);
  };
  add("kernels", is_timed ? "Kernels by time" : "Kernels by the bytes that they move", kernels(explanation));
  add("roofline", "Roofline",
      is_timed ? roofline(explanation) : Markup("<p>Kernels are timed when a program runs on one CPU device.</p>"));
  add("memory", "Memory over time", memory_chart(explanation));
  add("communication", "Communication", communication(explanation));
  add("stages", "Compile time by stage", stages(explanation));
  add("stored", "Why each value is stored", stored_values(explanation));
  return Markup(kPage, explanation.name, body).text();
}

}  // namespace treadle::report
