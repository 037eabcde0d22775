// The part of CUDA C++ that treadle.cuda_call offers without NVIDIA's headers. It comes before every source.
#pragma once

#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __forceinline__ inline __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))

#include <__clang_cuda_builtin_vars.h>

typedef __SIZE_TYPE__ size_t;

#define TREADLE_INLINE static __device__ __forceinline__

#define TREADLE_VECTORS(name, T)                                                     \
  struct __align__(2 * sizeof(T)) name##2 { T x, y; };                               \
  struct name##3 { T x, y, z; };                                                     \
  struct __align__(16) name##4 { T x, y, z, w; };                                    \
  TREADLE_INLINE name##2 make_##name##2(T x, T y) { return {x, y}; }                 \
  TREADLE_INLINE name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }         \
  TREADLE_INLINE name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
TREADLE_VECTORS(int, int)
TREADLE_VECTORS(uint, unsigned)
TREADLE_VECTORS(float, float)
TREADLE_VECTORS(double, double)

// Math: `exp` for both types, and `expf`.
#define TREADLE_MATH(name, parameters, arguments)                                   \
  extern "C" __device__ double __nv_##name parameters(double);                      \
  extern "C" __device__ float __nv_##name##f parameters(float);                     \
  TREADLE_INLINE double name parameters(double) { return __nv_##name arguments; }   \
  TREADLE_INLINE float name parameters(float) { return __nv_##name##f arguments; }  \
  TREADLE_INLINE float name##f parameters(float) { return __nv_##name##f arguments; }
#define TREADLE_ONE(T) (T x)
#define TREADLE_TWO(T) (T x, T y)
#define TREADLE_THREE(T) (T x, T y, T z)
#define TREADLE_UNARY(name) TREADLE_MATH(name, TREADLE_ONE, (x))
#define TREADLE_BINARY(name) TREADLE_MATH(name, TREADLE_TWO, (x, y))
TREADLE_UNARY(acos) TREADLE_UNARY(acosh) TREADLE_UNARY(asin) TREADLE_UNARY(asinh) TREADLE_UNARY(atan)
TREADLE_UNARY(atanh) TREADLE_UNARY(cbrt) TREADLE_UNARY(ceil) TREADLE_UNARY(cos) TREADLE_UNARY(cosh) TREADLE_UNARY(erf)
TREADLE_UNARY(exp) TREADLE_UNARY(exp10) TREADLE_UNARY(exp2) TREADLE_UNARY(expm1) TREADLE_UNARY(fabs)
TREADLE_UNARY(floor) TREADLE_UNARY(log) TREADLE_UNARY(log10) TREADLE_UNARY(log1p) TREADLE_UNARY(log2)
TREADLE_UNARY(rint) TREADLE_UNARY(round) TREADLE_UNARY(rsqrt) TREADLE_UNARY(sin) TREADLE_UNARY(sinh)
TREADLE_UNARY(sqrt) TREADLE_UNARY(tan) TREADLE_UNARY(tanh) TREADLE_UNARY(trunc)
TREADLE_BINARY(atan2) TREADLE_BINARY(copysign) TREADLE_BINARY(fdim) TREADLE_BINARY(fmax) TREADLE_BINARY(fmin)
TREADLE_BINARY(fmod) TREADLE_BINARY(hypot) TREADLE_BINARY(pow)
TREADLE_MATH(fma, TREADLE_THREE, (x, y, z))

#define __expf expf
#define __logf logf
#define __sinf sinf
#define __cosf cosf
#define __powf powf
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")

template <class T> TREADLE_INLINE bool isnan(T x) { return x != x; }
template <class T> TREADLE_INLINE bool isinf(T x) { return __builtin_isinf(x); }
template <class T> TREADLE_INLINE bool isfinite(T x) { return __builtin_isfinite(x); }
template <class T> TREADLE_INLINE T abs(T x) { return x <= 0 ? 0 - x : x; }
template <class A, class B> TREADLE_INLINE auto min(A a, B b) { return a < b || b != b ? a : b; }
template <class A, class B> TREADLE_INLINE auto max(A a, B b) { return a > b || b != b ? a : b; }

TREADLE_INLINE int __popc(unsigned x) { return __builtin_popcount(x); }
TREADLE_INLINE int __clz(int x) { return x == 0 ? 32 : __builtin_clz(x); }
TREADLE_INLINE int __ffs(int x) { return __builtin_ffs(x); }
TREADLE_INLINE int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
TREADLE_INLINE float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
template <class T> TREADLE_INLINE T __ldg(const T* address) { return *address; }

// Blocks and warps. __syncthreads is clang's own.
TREADLE_INLINE int __syncthreads_count(int vote) { return __nvvm_bar0_popc(vote); }
TREADLE_INLINE int __syncthreads_and(int vote) { return __nvvm_bar0_and(vote); }
TREADLE_INLINE int __syncthreads_or(int vote) { return __nvvm_bar0_or(vote); }
TREADLE_INLINE void __syncwarp(unsigned mask = ~0u) { __nvvm_bar_warp_sync(mask); }
TREADLE_INLINE void __threadfence() { __nvvm_membar_gl(); }
TREADLE_INLINE void __threadfence_block() { __nvvm_membar_cta(); }
TREADLE_INLINE unsigned __ballot_sync(unsigned mask, int vote) { return __nvvm_vote_ballot_sync(mask, vote); }
TREADLE_INLINE int __any_sync(unsigned mask, int vote) { return __nvvm_vote_any_sync(mask, vote); }
TREADLE_INLINE int __all_sync(unsigned mask, int vote) { return __nvvm_vote_all_sync(mask, vote); }

#define TREADLE_SHUFFLE(name, mode, bound)                                                              \
  template <class T>                                                                                    \
  TREADLE_INLINE T name(unsigned mask, T value, int lane, int width = 32) {                             \
    int words[(sizeof(T) + 3) / 4] = {};                                                                \
    __builtin_memcpy(words, &value, sizeof value);                                                      \
    for (int& word : words) word = __nvvm_shfl_sync_##mode##_i32(mask, word, lane, (32 - width) << 8 | bound); \
    __builtin_memcpy(&value, words, sizeof value);                                                      \
    return value;                                                                                       \
  }
TREADLE_SHUFFLE(__shfl_sync, idx, 31)
TREADLE_SHUFFLE(__shfl_up_sync, up, 0)
TREADLE_SHUFFLE(__shfl_down_sync, down, 31)
TREADLE_SHUFFLE(__shfl_xor_sync, bfly, 31)

#define TREADLE_ATOMIC(name, builtin) \
  template <class T, class V> TREADLE_INLINE T name(T* address, V value) { return builtin(address, T(value), __ATOMIC_RELAXED); }
TREADLE_ATOMIC(atomicAdd, __atomic_fetch_add)
TREADLE_ATOMIC(atomicSub, __atomic_fetch_sub)
TREADLE_ATOMIC(atomicMin, __atomic_fetch_min)
TREADLE_ATOMIC(atomicMax, __atomic_fetch_max)
TREADLE_ATOMIC(atomicAnd, __atomic_fetch_and)
TREADLE_ATOMIC(atomicOr, __atomic_fetch_or)
TREADLE_ATOMIC(atomicXor, __atomic_fetch_xor)

template <class T, class V>
TREADLE_INLINE T atomicExch(T* address, V value) {
  T given = value, old;
  __atomic_exchange(address, &given, &old, __ATOMIC_RELAXED);
  return old;
}

template <class T, class E, class V>
TREADLE_INLINE T atomicCAS(T* address, E expected, V value) {
  T old = expected;
  __atomic_compare_exchange_n(address, &old, T(value), false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return old;
}

extern "C" __device__ __attribute__((noreturn)) void __assertfail(const char*, const char*, unsigned, const char*, size_t);
#define assert(holds) ((holds) ? void() : __assertfail(#holds, __FILE__, __LINE__, __func__, 1))
TREADLE_INLINE void __trap() { __builtin_trap(); }
