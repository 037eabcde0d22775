// `treadle-run`, which runs a stored executable on a machine that has no compiler.
#include "cli/checks.h"
#include "cli/dispatch.h"
#include "cli/run_flags.h"
#include "cli/values.h"
#include "runtime/device.h"
#include "runtime/devices/whole_arrays.h"
#include "runtime/stored_format.h"
#include "support/files.h"

namespace treadle::cli {
namespace {

class Runner : public Command {
 public:
  void declare(Flags& flags) override {
    flags.text("FILE", "An executable from `treadle compile`", file_);
    declare_inputs(flags, inputs_);
    flags.flag("--random-inputs", "Make up values for arguments that have none", [&] { random_inputs_ = true; });
    outputs_.declare(flags);
    flags.values("--expect", "What the next result should be, written like an input", expected_);
    declare_tolerance(flags, tolerance_);
    flags.flag("--time", "Time repeated runs, with the arrays already on the device", [&] { is_timed_ = true; });
    declare_threads(flags);
  }

  ExitStatus run() override {
    const std::unique_ptr<Executable> executable = load_stored_code(read_file(file_));
    const Signature whole = on_whole_arrays(executable->signature());
    const std::vector<Tensor> arguments =
        complete_arguments(parse_inputs(inputs_, whole.arguments), whole.arguments, random_inputs_);
    const std::vector<Tensor> expected = parse_expected(whole.results);
    outputs_.check(whole.results.size());

    const std::vector<Tensor> results = run_on_devices(*executable, arguments);
    outputs_.deliver(results);
    if (!expected.empty() && !results.empty()) compare(whole, results, expected);
    if (is_timed_) {
      const std::vector<double> times = time_on_devices(*executable, arguments);
      write_file("-", fmt::format("run {:.4f} ms (median of {}; best {:.4f}) on {}\n", times[times.size() / 2] * 1e3,
                                  times.size(), times[0] * 1e3, executable->device().name()));
    }
    return ExitStatus::Success;
  }

 private:
  std::vector<Tensor> parse_expected(std::span<const TensorType> types) const {
    std::vector<Tensor> expected;
    for (const auto& [type, values] : parse_inputs(expected_, types, "--expect")) {
      const size_t position = expected.size();
      if (position == types.size()) throw InvalidInput("the program has {} results, but more are expected", position);
      if (type != types[position])
        throw InvalidInput("result[{}] is {}, but --expect gives {}", position, types[position], type);
      if (!values) throw InvalidInput("--expect gives only the type of result[{}]; add its values", position);
      expected.push_back(*values);
    }
    return expected;
  }

  void compare(const Signature& whole, std::span<const Tensor> results, std::span<const Tensor> expected) const {
    const double tolerance =
        tolerance_.value_or(std::max(default_tolerance(whole.arguments), default_tolerance(whole.results)));
    for (size_t i = 0; i < expected.size(); ++i)
      if (const std::optional<std::string> difference = find_difference(results[i], expected[i], tolerance))
        throw CheckFailed("result[{}] is not within {:.2g} of the expected one: {}", i, tolerance, *difference);
    write_file("-", fmt::format("{} of {} results are as expected, within {:.2g}\n", expected.size(), results.size(),
                                tolerance));
  }

  std::string file_;
  std::vector<std::string> inputs_, expected_;
  Outputs outputs_;
  std::optional<double> tolerance_;
  bool random_inputs_ = false, is_timed_ = false;
};

std::unique_ptr<Command> make_runner() { return std::make_unique<Runner>(); }

}  // namespace
}  // namespace treadle::cli

int main(int argc, char** argv) {
  using namespace treadle::cli;
  return dispatch({"treadle-run", "Runs, checks and times a compiled Treadle program.", make_runner}, {}, argc, argv);
}
