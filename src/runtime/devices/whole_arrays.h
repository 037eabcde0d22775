// Running a program for several devices on arrays that the host holds whole.
#pragma once

#include "runtime/executable.h"

namespace treadle {

// The name, and the types that the host sees.
Signature on_whole_arrays(const Signature& program);

// Runs on Team::in_launched_processes, and puts the results together in the process of device 0; the others get none.
// Results that are not parts of a whole are those of device 0.
std::vector<Tensor> run_on_devices(const Executable& program, std::span<const Tensor> arguments);
// As PreparedRun::time, with all the devices in this process.
std::vector<double> time_on_devices(const Executable& program, std::span<const Tensor> arguments);

}  // namespace treadle
