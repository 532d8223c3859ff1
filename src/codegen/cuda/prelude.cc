#include "codegen/cuda/prelude.h"

#include <dmlc/logging.h>

#include <algorithm>
#include <string_view>

namespace tulle::codegen::cuda {
namespace {

struct Helper {
  std::string_view name;  ///< Without the prefix.
  std::string_view definition;
};

// Each stands alone. Outside __CUDA_ARCH__, they are plain C++ without undefined behaviour.
constexpr Helper kHelpers[] = {
    {"shared", R"(
extern __shared__ __align__(16) unsigned char tulle_shared[];
)"},
    {"pack", R"(
template <typename T, int N>
struct alignas(sizeof(T) * N) tulle_pack {
  T lane[N];
};
)"},
    {"store", R"(
// NVRTC keeps a store to global memory in one piece only if that is a single integer.
template <typename Word, typename Pack>
static __device__ __forceinline__ void tulle_store(Pack* address, Pack value) {
#ifdef __CUDA_ARCH__
  Word word;
  memcpy(&word, &value, sizeof(Word));
  *(Word*)address = word;
#else
  *address = value;
#endif
}
)"},
    {"add", R"(
template <typename T>
static __device__ __forceinline__ T tulle_add(T a, T b) {
  return (T)((unsigned long long)a + (unsigned long long)b);
}
)"},
    {"sub", R"(
template <typename T>
static __device__ __forceinline__ T tulle_sub(T a, T b) {
  return (T)((unsigned long long)a - (unsigned long long)b);
}
)"},
    {"mul", R"(
template <typename T>
static __device__ __forceinline__ T tulle_mul(T a, T b) {
  return (T)((unsigned long long)a * (unsigned long long)b);
}
)"},
    {"floor_div", R"(
template <typename T>
static __device__ __forceinline__ T tulle_floor_div(T a, T b) {
  if (b == 0) return 0;
  if (b == -1) return (T)(0ULL - (unsigned long long)a);
  const T quotient = (T)(a / b);
  return (T)(quotient - (quotient * b != a && (a ^ b) < 0));
}
)"},
    {"floor_mod", R"(
template <typename T>
static __device__ __forceinline__ T tulle_floor_mod(T a, T b) {
  if (b == 0 || b == -1) return 0;
  const T rest = (T)(a % b);
  return rest != 0 && (rest ^ b) < 0 ? (T)(rest + b) : rest;
}
)"},
    {"shift_left", R"(
template <typename T>
static __device__ __forceinline__ T tulle_shift_left(T a, T count) {
  return (unsigned long long)count < 8 * sizeof(T) ? (T)((unsigned long long)a << count) : (T)0;
}
)"},
    {"shift_right", R"(
template <typename T>
static __device__ __forceinline__ T tulle_shift_right(T a, T count) {
  if ((unsigned long long)count < 8 * sizeof(T)) return (T)(a >> count);
  return a > 0 || a == 0 ? (T)0 : (T)-1;
}
)"},
    {"saturate", R"(
template <typename T, typename Real>
static __device__ __forceinline__ T tulle_saturate(Real x, T low, T high) {
  return x != x ? (T)0 : x <= (Real)low ? low : x >= (Real)high ? high : (T)x;
}
)"},
    {"word", R"(
static __device__ __forceinline__ unsigned tulle_word(int a, int b, int c, int d) {
  return (a & 255u) | (b & 255u) << 8 | (c & 255u) << 16 | (d & 255u) << 24;
}
)"},
    {"dot", R"(
// The bytes of a have the type A, and those of b the type B.
template <typename A, typename B>
static __device__ __forceinline__ int tulle_dot(unsigned a, unsigned b, int sum) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 610
  const bool signed_a = (A)-1 < (A)1, signed_b = (B)-1 < (B)1;
  if (signed_a && signed_b) asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  if (signed_a && !signed_b) asm("dp4a.s32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  if (!signed_a && signed_b) asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  if (!signed_a && !signed_b) asm("dp4a.u32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
#else
  unsigned total = (unsigned)sum;
  for (int shift = 0; shift < 32; shift += 8) total += (unsigned)((A)(a >> shift) * (B)(b >> shift));
  return (int)total;
#endif
}
)"},
    {"mma", R"(
// A host compiler must supply the instruction.
template <bool IsBfloat>
static __device__ __forceinline__ void tulle_mma(float& c0, float& c1, float& c2, float& c3,
    unsigned a0, unsigned a1, unsigned a2, unsigned a3, unsigned b0, unsigned b1) {
#ifdef __CUDA_ARCH__
#define TULLE_MMA(type) asm volatile( \
    "mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 " \
    "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
    : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3) : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1))
  if (IsBfloat) TULLE_MMA("bf16"); else TULLE_MMA("f16");
#else
  float c[] = {c0, c1, c2, c3};
  const unsigned a[] = {a0, a1, a2, a3}, b[] = {b0, b1};
  mma_m16n8k16(c, a, b, IsBfloat);
  c0 = c[0], c1 = c[1], c2 = c[2], c3 = c[3];
#endif
}
)"},
    {"sigmoid", R"(
template <typename Real>
static __device__ __forceinline__ Real tulle_sigmoid(Real x) {
  const Real small = sizeof(Real) == 4 ? (Real)expf(-fabsf((float)x)) : (Real)exp(-fabs((double)x));
  return (x > 0 ? (Real)1 : small) / (small + 1);
}
)"},
    {"from_float16", R"(
static __device__ __forceinline__ float tulle_from_float16(unsigned short bits) {
#ifdef __CUDA_ARCH__
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
#else
  const unsigned size = bits & 0x7fffu;
  const unsigned wide = size < 0x400u    ? __float_as_uint((float)size * 0x1p-24f)
                        : size < 0x7c00u ? (size << 13) + 0x38000000u
                                         : (size << 13) | 0x7f800000u;
  return __uint_as_float(wide | (bits & 0x8000u) << 16);
#endif
}
)"},
    {"to_float16", R"(
static __device__ __forceinline__ unsigned short tulle_to_float16(float x) {
#ifdef __CUDA_ARCH__
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
#else
  const unsigned size = __float_as_uint(x) & 0x7fffffffu;
  // Floats next to 0.5 are as far apart as subnormal halves, so that sum does their rounding.
  const unsigned half =
      size < 0x38800000u    ? __float_as_uint(__uint_as_float(size) + 0.5f) - 0x3f000000u
      : size < 0x47800000u  ? (size - 0x38000000u + 0xfffu + (size >> 13 & 1u)) >> 13
      : size <= 0x7f800000u ? 0x7c00u
                            : 0x7e00u;
  return (unsigned short)(half | (__float_as_uint(x) >> 16 & 0x8000u));
#endif
}
)"},
    {"from_bfloat16", R"(
static __device__ __forceinline__ float tulle_from_bfloat16(unsigned short bits) {
  return __uint_as_float((unsigned)bits << 16);
}
)"},
    {"to_bfloat16", R"(
static __device__ __forceinline__ unsigned short tulle_to_bfloat16(float x) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  unsigned short bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
#else
  const unsigned bits = __float_as_uint(x);
  return (unsigned short)(x != x ? bits >> 16 | 0x40u : (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16);
#endif
}
)"},
    {"odd_double", R"(
// The last bit is set if any was lost, so that rounding again gives what one rounding would.
template <typename T>
static __device__ __forceinline__ double tulle_odd_double(T x) {
  if (fabs((double)x) < 0x1p53) return (double)x;
  return (double)(T)((x | ((x & 2047) + 2047)) & ~(T)2047);
}
)"},
    {"odd_float", R"(
// The last bit is set if any was lost, so that rounding again gives what one rounding would.
static __device__ __forceinline__ float tulle_odd_float(double x) {
  const float nearest = (float)x;
  if (x != x || (double)nearest == x) return nearest;
  return __uint_as_float((__float_as_uint(nearest) - (fabs((double)nearest) > fabs(x))) | 1u);
}
)"},
    {"prefetch", R"(
// The element need not exist, so its address is never a pointer.
template <typename T>
static __device__ __forceinline__ void tulle_prefetch(const T* array, long long offset) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.global.L2 [%0];" ::"l"((unsigned long long)array + offset * sizeof(T)));
#else
  (void)array, (void)offset;
#endif
}
)"},
};

}  // namespace

std::string Prelude::use(const std::string& helper) {
  const auto matches = [&](const Helper& known) { return known.name == helper; };
  CHECK(std::any_of(std::begin(kHelpers), std::end(kHelpers), matches)) << helper;
  used_.insert(helper);
  return "tulle_" + helper;
}

std::string Prelude::text() const {
  std::string text;
  for (const Helper& helper : kHelpers) {
    if (used_.count(std::string(helper.name)) != 0) text += helper.definition;
  }
  return text;
}

}  // namespace tulle::codegen::cuda
