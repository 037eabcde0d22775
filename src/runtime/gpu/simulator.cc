#include "runtime/gpu/simulator.h"

namespace treadle::gpu {

std::unique_ptr<Simulator> make_simulator(const Code& code) {
  throw Unsupported("this build cannot simulate the target {}", code.target);
}

}  // namespace treadle::gpu
