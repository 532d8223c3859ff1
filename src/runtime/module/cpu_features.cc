// Whether this processor has the instructions that a module may use. Names are LLVM's.
#if defined(__x86_64__)
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

#include <array>
#include <map>
#include <string_view>

#include "runtime/program.h"
#include "tulle/base/error.h"
#include "tulle/base/process.h"

namespace tulle::runtime {
namespace {

using Features = std::map<std::string_view, bool>;

bool bit(uint64_t word, int position) { return (word >> position & 1) != 0; }

#if defined(__x86_64__)

constexpr std::array<std::string_view, 2> kArchitectureNames = {"x86_64", "amd64"};

struct Leaf {
  unsigned a = 0, b = 0, c = 0, d = 0;
};

/// Zeros for a leaf that the processor does not have.
Leaf cpuid(unsigned number, unsigned subleaf = 0) {
  Leaf leaf;
  __get_cpuid_count(number, subleaf, &leaf.a, &leaf.b, &leaf.c, &leaf.d);
  return leaf;
}

/// The registers that the operating system saves; the others cannot be used.
unsigned saved_registers() {
  unsigned low = 0;
  __asm__ volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
  return low;
}

Features detect() {
  const Leaf basic = cpuid(1);
  const Leaf extended = cpuid(0x80000001);
  const Leaf seven = cpuid(7);
  const Leaf more = seven.a >= 1 ? cpuid(7, 1) : Leaf{};
  const unsigned saved = bit(basic.c, 27) ? saved_registers() : 0;
  const bool avx = bit(basic.c, 28) && (saved & 0x6) == 0x6;
  const bool avx512 = avx && (saved & 0xe0) == 0xe0;
  const bool avx10 = avx512 && bit(more.d, 19);
  const bool apx = bit(more.d, 21) && bit(saved, 19);
  return {
      {"sse", true},
      {"sse2", true},
      {"sse3", bit(basic.c, 0)},
      {"ssse3", bit(basic.c, 9)},
      {"sse4.1", bit(basic.c, 19)},
      {"sse4.2", bit(basic.c, 20)},
      {"sse4a", bit(extended.c, 6)},
      {"movbe", bit(basic.c, 22)},
      {"popcnt", bit(basic.c, 23)},
      {"lzcnt", bit(extended.c, 5)},
      {"tbm", bit(extended.c, 21)},
      {"bmi", bit(seven.b, 3)},
      {"bmi2", bit(seven.b, 8)},
      {"adx", bit(seven.b, 19)},
      {"gfni", bit(seven.c, 8)},
      {"avx", avx},
      {"avx2", avx && bit(seven.b, 5)},
      {"fma", avx && bit(basic.c, 12)},
      {"f16c", avx && bit(basic.c, 29)},
      {"xop", avx && bit(extended.c, 11)},
      {"fma4", avx && bit(extended.c, 16)},
      {"avxvnni", avx && bit(more.a, 4)},
      {"avxifma", avx && bit(more.a, 23)},
      {"avxvnniint8", avx && bit(more.d, 4)},
      {"avxneconvert", avx && bit(more.d, 5)},
      {"avxvnniint16", avx && bit(more.d, 10)},
      {"avx512f", avx512 && bit(seven.b, 16)},
      {"avx512dq", avx512 && bit(seven.b, 17)},
      {"avx512ifma", avx512 && bit(seven.b, 21)},
      {"avx512cd", avx512 && bit(seven.b, 28)},
      {"avx512bw", avx512 && bit(seven.b, 30)},
      {"avx512vl", avx512 && bit(seven.b, 31)},
      {"avx512vbmi", avx512 && bit(seven.c, 1)},
      {"avx512vbmi2", avx512 && bit(seven.c, 6)},
      {"avx512vnni", avx512 && bit(seven.c, 11)},
      {"avx512bitalg", avx512 && bit(seven.c, 12)},
      {"avx512vpopcntdq", avx512 && bit(seven.c, 14)},
      {"avx512fp16", avx512 && bit(seven.d, 23)},
      {"avx512bf16", avx512 && bit(more.a, 5)},
      {"avx10.1-256", avx10},
      {"avx10.1-512", avx10 && bit(cpuid(0x24).b, 18)},
      {"ccmp", apx},
      {"cf", apx},
      {"egpr", apx},
      {"ndd", apx},
      {"nf", apx},
      {"ppx", apx},
      {"push2pop2", apx},
      {"zu", apx},
  };
}

#else

constexpr std::array<std::string_view, 2> kArchitectureNames = {"aarch64", "arm64"};

// The positions are those of Linux's asm/hwcap.h, which lacks the later ones on older systems.
Features detect() {
  const uint64_t first = getauxval(AT_HWCAP);
  const uint64_t second = getauxval(AT_HWCAP2);
  return {
      {"fullfp16", bit(first, 9) && bit(first, 10)},
      {"rdm", bit(first, 12)},
      {"complxnum", bit(first, 14)},
      {"sha3", bit(first, 17)},
      {"dotprod", bit(first, 20)},
      {"sve", bit(first, 22)},
      {"fp16fml", bit(first, 23)},
      {"sve2", bit(second, 1)},
      {"i8mm", bit(second, 13)},
      {"bf16", bit(second, 14)},
      {"cssc", bit(second, 34)},
      {"sve2p1", bit(second, 36)},
      {"mops", bit(second, 43)},
  };
}

#endif

}  // namespace

std::string why_cannot_run(const Program& program) {
  const std::string& triple = program.cpu.triple;
  const std::string architecture = triple.substr(0, triple.find('-'));
  if (architecture != kArchitectureNames[0] && architecture != kArchitectureNames[1]) {
    return concat("the code is built for ", triple, ", but this machine is ",
                  kArchitectureNames[0]);
  }
  const Features& features = made_once([] { return detect(); });
  std::string missing;
  for (const std::string& name : program.cpu.features) {
    const auto found = features.find(name);
    if (found != features.end() && found->second) continue;
    missing += (missing.empty() ? "" : ", ") + name;
    if (found == features.end()) missing += " (unknown to this runtime)";
  }
  if (missing.empty()) return "";
  return concat("the code is built for '", program.target, "', but this machine lacks ", missing,
                ". Build it with an -mcpu that this machine can run");
}

}  // namespace tulle::runtime
