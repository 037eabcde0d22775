// `explain` and `bench`, which give the same report with a different text.
#include "cli/program.h"
#include "cli/timing.h"
#include "report/report.h"
#include "support/files.h"

namespace treadle::cli {
namespace {

class Report : public Command {
 public:
  explicit Report(bool is_bench) : is_bench_(is_bench) {}

  void declare(Flags& flags) override {
    program_.declare(flags);
    flags.flag("--json", "Print JSON", [&] { json_ = true; });
    flags.text("--html", "Write a report with charts to this file", html_);
    if (is_bench_)
      flags.text("--trace", "Write one run to this file, as a trace for Perfetto", trace_);
    else
      flags.flag("--no-run", "With --html, do not run the program to time its kernels", [&] { may_run_ = false; });
  }

  ExitStatus run() override {
    const bool runs = is_bench_ || (!html_.empty() && may_run_);
    if (runs) program_.use_random_inputs();
    return program_.load([&](const Module& module) {
      const Explanation explanation = runs ? measure(module) : explain(module, program_.settings());
      if (!trace_.empty() && explanation.spans.empty())
        throw Unsupported("--trace needs a program with kernels that runs on one device of the target cpu");
      if (!html_.empty()) write_file(html_, report::html(explanation));
      if (!trace_.empty()) write_file(trace_, report::trace_events(explanation));
      if (html_ != "-" && trace_ != "-")
        write_file("-", (json_ ? report::json : is_bench_ ? report::times_text : report::plan_text)(explanation));
      return ExitStatus::Success;
    });
  }

 private:
  // `explain` still has much to say about a program that cannot run here.
  Explanation measure(const Module& module) {
    try {
      return time_program(program_, module);
    } catch (const Error& error) {
      if (is_bench_ || error.kind() == ErrorKind::Bug || error.kind() == ErrorKind::Cancelled) throw;
      Explanation explanation = explain(module, program_.settings());
      fmt::print(stderr, "treadle: warning: the report has no times, since the program did not run: {}\n",
                 error.what());
      return explanation;
    }
  }

  Program program_;
  bool is_bench_, json_ = false, may_run_ = true;
  std::string html_, trace_;
};

}  // namespace

std::unique_ptr<Command> explain_command() { return std::make_unique<Report>(false); }
std::unique_ptr<Command> bench_command() { return std::make_unique<Report>(true); }

}  // namespace treadle::cli
