#include "runtime/executable.h"

#include "runtime/device.h"
#include "runtime/prepared_run.h"

namespace treadle {

Device& Executable::device() const { return Device::cpu(); }

void check_arguments(const Signature& signature, std::span<const Tensor> arguments) {
  if (arguments.size() != signature.arguments.size()) {
    throw InvalidInput("{} takes {} arguments ({}), but got {}", signature.name, signature.arguments.size(),
                       fmt::join(signature.arguments, ", "), arguments.size());
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].type() != signature.arguments[i]) {
      throw InvalidInput("argument {} of {} must be {}, but is {}", i, signature.name, signature.arguments[i],
                         arguments[i].type());
    }
  }
}

std::vector<Tensor> run(const Executable& executable, std::span<const Tensor> arguments, const CallContext& context) {
  PreparedRun prepared(executable, arguments);
  prepared.run(context);
  return prepared.results();
}

}  // namespace treadle
