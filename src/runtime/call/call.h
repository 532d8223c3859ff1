// One call of a compiled function, while it runs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "runtime/call/arena.h"
#include "runtime/call/evaluate.h"
#include "runtime/program.h"

namespace tulle::runtime {

struct Call {
  const Program& program;
  const plan::Function& function;
  /// Where its arrays are.
  Device device;
  int64_t* frame;
  Arena& arena;

  int64_t value_of(const plan::Expr& expr) const { return evaluate(expr, frame, function); }

  /// Throws MemoryError. `bytes` is empty or negative for a size that overflowed.
  [[noreturn]] void fail_to_allocate(std::optional<int64_t> bytes,
                                     const std::string& purpose) const;
};

/// Throws the function's message number `message` as a ValueError, with `values` in its holes.
[[noreturn]] void fail_check(const plan::Function& function, int32_t message, const int64_t* values,
                             size_t count);

/// The GPU that holds the first of the arguments that is on one.
std::optional<Device> gpu_among(const Value* arguments, int count);

/// Checks `arguments` and runs `function`, one of `program`'s.
void run(const Program& program, const plan::Function& function, const Value* arguments, int count);

}  // namespace tulle::runtime
