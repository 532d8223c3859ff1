#include "tulle/driver/build.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "codegen/cuda/compile.h"
#include "codegen/llvm/compile.h"
#include "driver/build_id.h"
#include "driver/kernel_cache.h"
#include "driver/merge.h"
#include "driver/spell_kernels.h"
#include "lower/lower.h"
#include "tulle/base/error.h"

namespace tulle {
namespace {

void check_name(const std::string& name) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  const auto is_allowed = [&](char c) {
    return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
  };
  if (name.empty() || is_digit(name[0]) || !std::all_of(name.begin(), name.end(), is_allowed)) {
    std::string shown = name;
    std::replace(shown.begin(), shown.end(), '\0', '?');  // It would end the message.
    throw ValueError("the function name '", shown,
                     "' is not a valid symbol: use letters, digits and underscores, and do not "
                     "start with a digit");
  }
}

/// Whether both give the same code, however they are spelled.
bool equivalent(const Target& a, const Target& b) {
  const auto key = [](const Target& t) {
    return std::tie(t.kind, t.checked, t.triple, t.cpu, t.features, t.arch);
  };
  return key(a) == key(b);
}

void check_functions(const std::vector<LoweredFunction>& functions, const Target& target) {
  if (functions.empty()) throw ValueError("build needs at least one function");
  std::set<std::string> names;
  for (const LoweredFunction& function : functions) {
    const Target& lowered_for = function.function().target;
    if (!equivalent(lowered_for, target)) {
      throw ValueError(function.name(), " was lowered for the target '", lowered_for.text,
                       "', but is being built for '", target.text, "'");
    }
    if (!names.insert(function.name()).second) {
      throw ValueError("a module cannot have two functions named '", function.name(),
                       "'; give each its own name when lowering it");
    }
  }
}

runtime::Program compile([[maybe_unused]] const std::vector<ir::Kernel>& kernels,
                         const Target& target) {
#if TULLE_USE_LLVM
  if (!target.is_cuda()) return codegen::compile_with_llvm(kernels, target);
#endif
#if TULLE_USE_CUDA
  if (target.is_cuda() && target.arch == 0) {
    throw ValueError("target '", target.text,
                     "': there is no usable GPU to build for; `tulle doctor` says why. To build "
                     "without one, add an option such as -arch=sm_90");
  }
  if (target.is_cuda()) return codegen::compile_for_cuda(kernels, target);
#endif
  throw ValueError("target '", target.text, "': this build of Tulle has no ",
                   target.is_cuda() ? "cuda" : "llvm", " target. Rebuild it with -DTULLE_USE_",
                   target.is_cuda() ? "CUDA" : "LLVM", "=ON");
}

runtime::Module compile_and_store(driver::Merged merged, const Target& target,
                                  const driver::CacheEntry& entry) {
  runtime::Program program = compile(merged.kernels, target);
  program.functions = std::move(merged.plans);
  runtime::Module module = runtime::make_module(std::move(program));
  entry.store(runtime::program_of(module));
  return module;
}

}  // namespace

bool is_built_with(Target::Kind kind) {
  if (kind == Target::Kind::kCuda) return TULLE_USE_CUDA != 0;
  return TULLE_USE_LLVM != 0;
}

const std::string& LoweredFunction::name() const { return function_->plan.name; }

std::string LoweredFunction::text() const {
  return lowering::print(*function_, function_->scheduled);
}

std::string LoweredFunction::final_text() const {
  return lowering::print(*function_, function_->final);
}

LoweredFunction lower(const Schedule& schedule, const std::vector<Argument>& arguments,
                      const Target& target, const std::string& name) {
  check_name(name);
  return LoweredFunction(std::make_shared<const lowering::Function>(
      lowering::lower(schedule, arguments, target, name)));
}

runtime::Module build(const std::vector<LoweredFunction>& functions, const Target& target) {
  check_functions(functions, target);
  driver::Merged merged = driver::merge(functions);
  const std::vector<ir::Kernel>& kernels = merged.kernels;
  const driver::CacheEntry entry(
      target, [&] { return kernels.empty() ? "" : "kernels " + driver::spell_kernels(kernels); });
  if (std::optional<runtime::Program> program = entry.load([kernels] { return kernels; })) {
    // The code depends on the kernels alone, so functions that differ only in their plans share it.
    program->functions = std::move(merged.plans);
    return runtime::make_module(std::move(*program));
  }
  return compile_and_store(std::move(merged), target, entry);
}

runtime::Module build_cached(const std::string& recipe, const Target& target,
                             std::function<LoweredFunction()> make) {
  if (!make) throw ValueError("build_cached: make is an empty function");
  const driver::CacheEntry entry(target, [&] {
    // A closure's type is described in the library that holds its code.
    using Plain = LoweredFunction (*)();
    const Plain* plain = make.target<Plain>();
    const std::string maker = driver::build_id_at(
        plain != nullptr ? reinterpret_cast<const void*>(*plain) : make.target_type().name());
    if (maker.empty()) return maker;
    return concat("recipe ", maker, driver::build_ids_of("libtulle_topi"), recipe);
  });
  if (auto program = entry.load([make] { return driver::merge({make()}).kernels; })) {
    return runtime::make_module(std::move(*program));
  }
  const LoweredFunction lowered = make();
  check_functions({lowered}, target);
  return compile_and_store(driver::merge({lowered}), target, entry);
}

}  // namespace tulle
