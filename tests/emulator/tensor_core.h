// The instruction mma.m16n8k16, from the tables of its fragments in the PTX manual.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>

namespace tulle::emulator {

/// One lane's registers: four of sums, four pairs of A and two pairs of B.
struct Fragments {
  float* c;
  const unsigned* a;
  const unsigned* b;
  bool is_bfloat;
};

using WarpFragments = std::array<Fragments, 32>;

/// The low or the high half of a register.
inline double element_of(unsigned word, int half, bool is_bfloat) {
  const unsigned bits = word >> (16 * half) & 0xffff;
  if (is_bfloat) return __builtin_bit_cast(float, bits << 16);
  const int exponent = static_cast<int>(bits >> 10 & 31);
  const double fraction = bits & 1023;
  const double special = fraction == 0 ? INFINITY : NAN;
  const double size = exponent == 31  ? special
                      : exponent == 0 ? std::ldexp(fraction, -24)
                                      : std::ldexp(fraction + 1024, exponent - 25);
  return bits >> 15 != 0 ? -size : size;
}

inline void multiply_tiles(const WarpFragments& lanes) {
  std::array<std::array<double, 16>, 16> a{};
  std::array<std::array<double, 8>, 16> b{};
  for (int lane = 0; lane < 32; ++lane) {
    const Fragments& own = lanes[lane];
    for (int i = 0; i < 8; ++i) {
      a[lane / 4 + (i / 2 % 2) * 8][lane % 4 * 2 + i % 2 + (i / 4) * 8] =
          element_of(own.a[i / 2], i % 2, own.is_bfloat);
    }
    for (int i = 0; i < 4; ++i)
      b[lane % 4 * 2 + i % 2 + (i / 2) * 8][lane / 4] =
          element_of(own.b[i / 2], i % 2, own.is_bfloat);
  }
  for (int lane = 0; lane < 32; ++lane) {
    for (int i = 0; i < 4; ++i) {
      double sum = lanes[lane].c[i];
      for (int k = 0; k < 16; ++k) sum += a[lane / 4 + (i / 2) * 8][k] * b[k][lane % 4 * 2 + i % 2];
      lanes[lane].c[i] = static_cast<float>(sum);
    }
  }
}

}  // namespace tulle::emulator
