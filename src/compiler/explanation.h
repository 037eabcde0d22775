// What the compiler made of a program, for `treadle explain` and `treadle bench`.
#pragma once

#include <string>
#include <vector>

#include "compiler/communication.h"
#include "compiler/settings.h"
#include "compiler/trace.h"
#include "shard/partition.h"

namespace treadle {

struct Compilation;
struct Profile;

struct StepExplanation {
  struct Stored {
    std::string op;
    TensorType type;
    std::string_view home, reason;
  };

  std::string_view kind;
  int depth = 0;  // Of loops, branches and tiles around it.
  Location location;
  std::string loops;
  std::vector<Stored> stores;
  int64_t fused_ops = 0, copies = 0;
  // For one time that it runs. A loop of unknown length counts as one trip in `runs`.
  double bytes = 0, flops = 0, runs = 1;
  bool is_counted = true;  // Whether `runs` is exact.
  int64_t live_bytes = 0;  // Of temporaries and results, when it starts.
  double share = 0;        // Of the time of a run, if it has been timed.
};

// One time that a step ran, in shares of the time of a run.
struct StepSpan {
  size_t step;
  double start, end;
};

struct Explanation {
  std::string name, target;

  std::vector<StepExplanation> steps;
  // Nests, contractions and calls; a tiled step counts once.
  int64_t kernels = 0, kernels_in_loops = 0, functions = 0;
  int64_t copies = 0, copies_in_loops = 0;
  int64_t argument_bytes = 0, result_bytes = 0, temp_bytes = 0, scratch_bytes = 0;
  // All else is per device.
  int64_t devices = 1;
  std::vector<Collective> collectives;
  std::vector<Gathering> gatherings;

  std::vector<StageTime> stages;
  std::vector<double> run_seconds;  // Of each run so far, shortest first.
  std::vector<StepSpan> spans;      // Of the last run; if it had very many, those that ended first.

  double compile_seconds() const;
  double median_seconds() const { return run_seconds.empty() ? 0 : run_seconds[run_seconds.size() / 2]; }
};

Explanation explain(const Module& module, const Settings& settings);
Explanation explain(const Compilation& compilation, const std::vector<StageTime>& stages,
                    const Profile* profile = nullptr);

}  // namespace treadle
