#include "cli/run_flags.h"

#include <filesystem>

#include "cli/npy.h"
#include "cli/values.h"
#include "import/number_text.h"
#include "runtime/thread_pool.h"
#include "support/files.h"

namespace treadle::cli {
namespace {

void set_threads(const std::string& text) {
  const int count = to_number<int>(text).value_or(0);
  if (count < 1) throw InvalidInput("--threads is '{}'; give a positive number", text);
  set_thread_count(count);
}

double parse_tolerance(const std::string& text) {
  const double tolerance = to_number<double>(text).value_or(-1);
  if (!(tolerance >= 0)) throw InvalidInput("--tolerance is '{}'; give a number such as 1e-4", text);
  return tolerance;
}

void print_result(size_t position, const Tensor& result, int64_t limit) {
  write_file("-", fmt::format("result[{}]: {}\n", position, format_value(result, limit)));
}

}  // namespace

void declare_threads(Flags& flags) {
  flags.value("--threads", "How many threads to use; by default, one per core", set_threads);
}

void declare_inputs(Flags& flags, std::vector<std::string>& texts) {
  flags.values("--input", "The next argument: 2x3xf32=1,2,3,4,5,6, a type alone, @a.npy or @all.npz", texts);
}

void declare_tolerance(Flags& flags, std::optional<double>& tolerance) {
  flags.value("--tolerance", "The error that a comparison allows, relative to a result's largest value",
              [&](const std::string& text) { tolerance = parse_tolerance(text); });
}

void Outputs::declare(Flags& flags) {
  flags.values("--output", "For the next result: - prints it all, @a.npy saves it, +a.npy appends it, '' drops it",
               outputs_);
}

void Outputs::check(size_t results) const {
  if (outputs_.size() > results)
    throw InvalidInput("the program has {} results, but there are {} --output flags", results, outputs_.size());
  for (const std::string& output : outputs_)
    if (!output.empty() && output != "-" && (output.size() < 2 || output.find_first_of("@+") != 0))
      throw InvalidInput("--output is '{}'; give -, @FILE.npy, +FILE.npy or ''", output);
}

void Outputs::deliver(std::span<const Tensor> results) const {
  for (size_t i = 0; i < results.size(); ++i) deliver(i, results[i]);
}

void Outputs::deliver(size_t position, const Tensor& result) const {
  constexpr int64_t kElementsShown = 32;
  if (position >= outputs_.size()) return print_result(position, result, kElementsShown);
  const std::string& output = outputs_[position];
  if (output.empty()) return;
  if (output == "-") return print_result(position, result, INT64_MAX);
  const std::string path = output.substr(1);
  std::error_code missing;
  const bool appends = output[0] == '+' && std::filesystem::exists(path, missing);
  write_file(path, (appends ? read_file(path) : "") + to_npy(result));
}

}  // namespace treadle::cli
