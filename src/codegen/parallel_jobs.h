#pragma once

#include <atomic>

#include "runtime/thread_pool.h"
#include "support/interrupt.h"

namespace treadle {

// Jobs are of uneven length, so each thread takes the next one as it gets free. An interrupt is noticed between jobs.
inline void run_jobs(int64_t count, FunctionRef<void(int64_t)> job) {
  std::atomic<int64_t> next = 0;
  const Interruptible* whole = Interruptible::current();
  parallel_for(count, 1, [&](int64_t, int64_t) {
    for (int64_t i = next++; i < count; i = next++) {
      throw_if_interrupted(whole);
      job(i);
    }
  });
}

}  // namespace treadle
