// A thread's floating-point control register.
#pragma once

#include <cstdint>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace treadle {

class FloatMode {
 public:
  FloatMode() = default;

  static FloatMode current() { return FloatMode(read()); }
  // Rounds to nearest and traps nothing.
  static FloatMode standard(bool flush_subnormals) { return FloatMode(kIeee | (flush_subnormals ? kFlush : 0)); }

  void install() const {
    if (read() != bits_) write(bits_);  // Writing drains the pipeline.
  }

 private:
  explicit FloatMode(uint32_t bits) : bits_(bits) {}

#ifdef __x86_64__
  static constexpr uint32_t kIeee = 0x1f80, kFlush = 0x8040, kStatusFlags = 0x3f;
  static uint32_t read() { return _mm_getcsr() & ~kStatusFlags; }
  static void write(uint32_t bits) { _mm_setcsr(bits); }
#elif defined(__aarch64__)
  static constexpr uint32_t kIeee = 0, kFlush = 1 << 24;
  static uint32_t read() { return __builtin_arm_rsr64("fpcr"); }
  static void write(uint32_t bits) { __builtin_arm_wsr64("fpcr", bits); }
#else
#error "Treadle's runtime supports x86-64 and AArch64"
#endif

  uint32_t bits_ = kIeee;
};

class FloatModeScope {
 public:
  explicit FloatModeScope(FloatMode mode) { mode.install(); }
  FloatModeScope(const FloatModeScope&) = delete;
  ~FloatModeScope() { outer_.install(); }

  FloatMode outer() const { return outer_; }

 private:
  FloatMode outer_ = FloatMode::current();
};

}  // namespace treadle
