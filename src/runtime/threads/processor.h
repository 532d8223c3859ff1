// The few instructions that the thread pool needs from each architecture.
#pragma once

#include <cstdint>

namespace tulle::runtime {

// pause_briefly: tells the core that this is a spin loop.
// float_mode: the thread's rounding and flush-to-zero settings, without the sticky status flags.

#if defined(__x86_64__)

inline void pause_briefly() { __builtin_ia32_pause(); }
inline uint32_t float_mode() { return __builtin_ia32_stmxcsr() & ~0x3fu; }
inline void set_float_mode(uint32_t mode) { __builtin_ia32_ldmxcsr(mode); }

#elif defined(__aarch64__)

inline void pause_briefly() { asm volatile("yield"); }
inline uint32_t float_mode() {
  uint64_t mode;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return static_cast<uint32_t>(mode);
}
inline void set_float_mode(uint32_t mode) { asm volatile("msr fpcr, %0" : : "r"(uint64_t{mode})); }

#else

inline void pause_briefly() {}
inline uint32_t float_mode() { return 0; }
inline void set_float_mode(uint32_t) {}

#endif

}  // namespace tulle::runtime
