#include "cli/checks.h"
#include "cli/program.h"
#include "cli/run_flags.h"
#include "diagnose/first_departure.h"
#include "diagnose/first_nan.h"
#include "runtime/devices/whole_arrays.h"
#include "support/files.h"

namespace treadle::cli {
namespace {

class Run : public Command {
 public:
  void declare(Flags& flags) override {
    program_.declare(flags);
    outputs_.declare(flags);
    flags.flag("--compare", "Check the results against the interpreter's", [&] { compare_ = true; });
    flags.flag("--check-nans", "Name the op that makes the first NaN", [&] { check_nans_ = true; });
    declare_tolerance(flags, tolerance_);
  }

  ExitStatus run() override {
    return program_.load([&](const Module& module) {
      outputs_.check(module.main->results().size());
      if (check_nans_ && module.placement.devices > 1)
        throw Unsupported("the program is for {} devices, and --check-nans takes only one", module.placement.devices);
      const std::vector<Tensor> arguments = program_.arguments();
      const std::vector<Tensor> results = run_on_devices(*program_.executable(module), arguments);
      outputs_.deliver(results);
      if (check_nans_) check_nans(*module.main, arguments, results);
      if (compare_) compare(module, arguments, results);
      return ExitStatus::Success;
    });
  }

 private:
  void compare(const Module& module, const std::vector<Tensor>& arguments, const std::vector<Tensor>& results) const {
    const double tolerance = tolerance_.value_or(default_tolerance(*module.main));
    const std::vector<Tensor> expected = run_on_devices(*compile(module, {.target = "interpreter"}), arguments);
    if (results.size() < module.main->results().size()) return;  // Another process has them.
    const auto differ = [&](const Tensor& a, const Tensor& b) { return find_difference(a, b, tolerance); };
    const auto culprit = [&] {
      if (module.placement.devices > 1) return std::string();
      return '\n' + find_first_departure(*module.main, arguments, program_.settings(), differ);
    };
    for (size_t i = 0; i < results.size(); ++i)
      if (const std::optional<std::string> difference = differ(results[i], expected[i]))
        throw CheckFailed("result[{}] is not within {:.2g} of the interpreter's: {}{}", i, tolerance, *difference,
                          culprit());
    write_file("-", fmt::format("the results agree with the interpreter's, within {:.2g}\n", tolerance));
  }

  static void check_nans(const Graph& graph, const std::vector<Tensor>& arguments, const std::vector<Tensor>& results) {
    const std::optional<NanOrigin> origin = find_first_nan(graph, arguments);
    if (origin && origin->reaches_result) throw CheckFailed("{}", origin->description);
    for (size_t i = 0; i < results.size(); ++i)
      if (first_nan(results[i]))
        throw CheckFailed("result[{}] has a NaN, but none in the interpreter; --compare names the op", i);
    write_file("-", origin ? "no result has a NaN, although " + origin->description + "\n" : "no op makes a NaN\n");
  }

  Program program_;
  Outputs outputs_;
  bool compare_ = false, check_nans_ = false;
  std::optional<double> tolerance_;
};

}  // namespace

std::unique_ptr<Command> run_command() { return std::make_unique<Run>(); }

}  // namespace treadle::cli
