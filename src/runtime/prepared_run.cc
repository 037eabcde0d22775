#include "runtime/prepared_run.h"

#include <utility>

#include "runtime/device.h"
#include "runtime/memory.h"
#include "runtime/memory_check.h"
#include "support/stopwatch.h"

namespace treadle {

PreparedRun::PreparedRun(const Executable& executable, std::span<const Tensor> arguments)
    : executable_(executable),
      originals_(arguments),
      device_(executable.device()),
      inputs_(arguments.begin(), arguments.end()) {
  const Signature& signature = executable.signature();
  check_arguments(signature, arguments);
  require_memory(signature, device_);

  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (signature.is_donated(i) || !device_.is_cpu()) {
      inputs_[i] = {signature.arguments[i], device_.allocate(signature.arguments[i].bytes())};
      upload(i);
    }
    arguments_.push_back(inputs_[i].data());
  }
  for (const TensorType& type : signature.results) {
    const std::optional<int> home = signature.home_of_result(outputs_.size());
    outputs_.push_back(home ? inputs_[*home].viewed_as(type) : Tensor(type, device_.allocate(type.bytes())));
    results_.push_back(outputs_.back().data());
  }
}

void PreparedRun::upload(size_t argument) {
  const Tensor& original = originals_[argument];
  device_.copy(inputs_[argument].data(), original.data(), original.type().bytes(), Device::Direction::FromHost);
}

void PreparedRun::restore_donated() {
  if (!std::exchange(has_run_, false)) return;
  for (size_t i = 0; i < inputs_.size(); ++i)
    if (executable_.signature().is_donated(i)) upload(i);
}

void PreparedRun::run(const CallContext& context) {
  restore_donated();
  has_run_ = true;
  executable_.run(arguments_, results_, context);
}

std::vector<double> PreparedRun::time() {
  constexpr double kLeastSeconds = 0.3;
  constexpr size_t kLeastRuns = 3, kMostRuns = 1000;
  std::vector<double> times;
  double total = 0;
  while (times.size() < kLeastRuns || (total < kLeastSeconds && times.size() < kMostRuns)) {
    restore_donated();
    const Stopwatch stopwatch;
    run();
    total += times.emplace_back(stopwatch.seconds());
  }
  std::ranges::sort(times);
  return times;
}

std::vector<Tensor> PreparedRun::results() const {
  if (device_.is_cpu()) return outputs_;
  std::vector<Tensor> fetched;
  for (const Tensor& output : outputs_) {
    fetched.push_back(allocate_tensor(output.type()));
    device_.copy(fetched.back().data(), output.data(), output.type().bytes(), Device::Direction::ToHost);
  }
  return fetched;
}

}  // namespace treadle
