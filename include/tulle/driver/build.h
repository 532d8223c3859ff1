// From a schedule to a function that can be called.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tulle/base/target.h"
#include "tulle/runtime/module.h"
#include "tulle/te/schedule.h"
#include "tulle/te/signature.h"

namespace tulle {

namespace lowering {
struct Function;
}

/// Reads a target string such as "llvm -mcpu=znver3 -unchecked" or "cuda -arch=sm_90". Plain "llvm"
/// is this machine, and plain "cuda" its first GPU; without one, the target cannot be built for.
Target make_target(const std::string& text);

/// Whether this build of Tulle can generate code for such targets. Any can be lowered for.
bool is_built_with(Target::Kind kind);

/// The tensors that one kernel reads from memory and writes to it, some of them the schedule's.
struct KernelTraffic {
  std::string name;
  std::vector<Tensor> reads;
  std::vector<Tensor> stores;
};

/// A definition with its schedule applied, for one target.
class LoweredFunction {
 public:
  explicit LoweredFunction(std::shared_ptr<const lowering::Function> function)
      : function_(std::move(function)) {}

  const std::string& name() const;
  /// The loop nest as scheduled.
  std::string text() const;
  /// The loop nest as code generation gets it: flat addresses, unrolled loops and vectors.
  std::string final_text() const;
  /// Each parallel loop, run of serial code or GPU launch, in order. Extern calls are left out.
  std::vector<KernelTraffic> kernels() const;

  const lowering::Function& function() const { return *function_; }

 private:
  std::shared_ptr<const lowering::Function> function_;
};

/// Later changes to `schedule` do not affect the result.
LoweredFunction lower(const Schedule& schedule, const std::vector<Argument>& arguments,
                      const Target& target, const std::string& name = "default_function");

/// Compiles functions into one module, whose entry function is the first.
runtime::Module build(const std::vector<LoweredFunction>& functions, const Target& target);

inline runtime::Module build(const Schedule& schedule, const std::vector<Argument>& arguments,
                             const Target& target, const std::string& name = "default_function") {
  return build({lower(schedule, arguments, target, name)}, target);
}

}  // namespace tulle
