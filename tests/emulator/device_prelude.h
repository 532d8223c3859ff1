// CUDA's built-ins for a host compiler. This text goes in front of every module's source, so it
// includes nothing: one standard header would take longer to compile than the kernels do.
#pragma once

#define __global__
#define __device__
#define __host__
#define __shared__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

struct dim3 {
  unsigned x, y, z;
};

// The driver's stand-in defines these, except for the math library's.
extern "C" {
extern dim3 threadIdx, blockIdx, blockDim, gridDim;

int __syncthreads_or(int predicate);
void __syncthreads();
void __syncwarp(unsigned mask = ~0u);
int __any_sync(unsigned mask, int predicate);
unsigned long long emulator_shuffle_xor(unsigned mask, unsigned long long bits, int distance);
/// PTX's mma.sync.aligned.m16n8k16.row.col, with float32 sums, on one thread's registers.
void mma_m16n8k16(float* c, const unsigned* a, const unsigned* b, bool is_bfloat);

#define MATH(name, ...)                       \
  float name##f(__VA_ARGS__(float)) noexcept; \
  double name(__VA_ARGS__(double)) noexcept
#define ONE(T) T
#define TWO(T) T, T
#define THREE(T) T, T, T
MATH(acos, ONE);
MATH(asin, ONE);
MATH(atan, ONE);
MATH(ceil, ONE);
MATH(cos, ONE);
MATH(cosh, ONE);
MATH(erf, ONE);
MATH(erfc, ONE);
MATH(exp, ONE);
MATH(expm1, ONE);
MATH(fabs, ONE);
MATH(floor, ONE);
MATH(log, ONE);
MATH(log1p, ONE);
MATH(rint, ONE);
MATH(sin, ONE);
MATH(sinh, ONE);
MATH(sqrt, ONE);
MATH(tan, ONE);
MATH(tanh, ONE);
MATH(trunc, ONE);
MATH(atan2, TWO);
MATH(fmax, TWO);
MATH(fmin, TWO);
MATH(fmod, TWO);
MATH(pow, TWO);
MATH(fma, THREE);
#undef MATH
#undef ONE
#undef TWO
#undef THREE
}

namespace emulator {

/// Eight bytes that are read as any type: a kernel's parameter, or a value on its way between
/// lanes.
struct Bits {
  unsigned long long bits;

  template <typename T>
  __attribute__((no_sanitize_address)) static Bits of(T value) {
    Bits result{0};
    __builtin_memcpy(&result.bits, &value, sizeof(T));
    return result;
  }

  template <typename T>
  __attribute__((no_sanitize_address)) operator T() const {
    static_assert(sizeof(T) <= sizeof(bits));
    T value;
    __builtin_memcpy(&value, &bits, sizeof(T));
    return value;
  }
};

}  // namespace emulator

template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int distance) {
  return emulator::Bits{emulator_shuffle_xor(mask, emulator::Bits::of(value).bits, distance)};
}

template <typename T>
T __ldg(const T* address) {
  return *address;
}

/// Threads change places only where they synchronise, so every update is atomic.
inline unsigned long long atomicExch(unsigned long long* address, unsigned long long value) {
  const unsigned long long old = *address;
  *address = value;
  return old;
}

inline void __threadfence_system() {}
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
