// What schedules and passes know about the machine they compile for.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "tulle/base/data_type.h"

namespace tulle {

/// Made from a target string by make_target (tulle/driver/build.h).
struct Target {
  enum class Kind : uint8_t { kLlvm, kCuda };

  Kind kind = Kind::kLlvm;
  std::string text;  ///< As the user wrote it.
  std::vector<std::string> libs;
  /// False under -unchecked: the caller vouches for every index array.
  bool checked = true;

  std::string triple;
  std::string cpu;
  std::string features;  ///< In LLVM's form: "+avx2,-avx512f".

  /// For cuda: the compute capability, as 90 for sm_90, and what a block can have there.
  int arch = 0;
  int64_t shared_bytes = 0;
  static constexpr int kWarpSize = 32;
  static constexpr int kMaxBlockThreads = 1024;

  /// For cuda, the widest load of one thread.
  int vector_bytes = 16;
  int vector_registers = 16;
  int64_t l1_bytes = int64_t{32} << 10;
  int64_t l2_bytes = int64_t{512} << 10;

  static constexpr int kCacheLineBytes = 64;

  bool is_cuda() const { return kind == Kind::kCuda; }
  bool uses(const std::string& library) const {
    return std::count(libs.begin(), libs.end(), library) != 0;
  }
  int vector_lanes(DataType type) const { return vector_bytes / type.part().bytes(); }
};

}  // namespace tulle
