#include "driver/merge.h"

#include <unordered_map>

#include "driver/spell_kernels.h"
#include "lower/lower.h"

namespace tulle::driver {
namespace {

namespace plan = runtime::plan;

std::vector<int32_t*> slots_of(ir::Kernel& kernel) {
  std::vector<int32_t*> slots;
  for (ir::Kernel::Scalar& scalar : kernel.scalars) slots.push_back(&scalar.slot);
  for (ir::Kernel::Array& array : kernel.arrays) slots.push_back(&array.slot);
  return slots;
}

/// Adds one function to a module.
class Merger {
 public:
  Merger(const lowering::Function& function, Merged& module)
      : own_(function.kernels),
        plan_(module.plans.emplace_back(function.plan)),
        kept_(module.kernels) {}

  void run() {
    std::unordered_map<std::string, int32_t> known;
    const plan::Slot first_new = plan_.slot_count;
    for (ir::Kernel& kernel : own_) {
      const auto [found, is_new] =
          known.try_emplace(spell_form(kernel), static_cast<int32_t>(kept_.size()));
      numbers_.push_back(found->second);
      if (is_new) kept_.push_back(kernel);
      const std::vector<int32_t*> shared = slots_of(kept_[found->second]);
      const std::vector<int32_t*> wanted = slots_of(kernel);
      for (size_t i = 0; i < shared.size(); ++i) {
        if (*shared[i] != *wanted[i] && *shared[i] < first_new) *shared[i] = plan_.slot_count++;
      }
    }
    redirect(plan_.steps);
  }

 private:
  void redirect(plan::Steps& steps) {
    for (plan::Step& step : std::exchange(steps, {})) {
      if (auto* launch = std::get_if<plan::Launch>(&step.action)) {
        pass_operands(launch->kernel, steps);
      } else if (auto* grid = std::get_if<plan::LaunchGrid>(&step.action)) {
        pass_operands(grid->kernel, steps);
      } else if (auto* allocate = std::get_if<plan::Allocate>(&step.action)) {
        redirect(allocate->body);
      } else if (auto* loop = std::get_if<plan::Loop>(&step.action)) {
        redirect(loop->body);
      } else if (auto* branch = std::get_if<plan::Branch>(&step.action)) {
        redirect(branch->then_steps);
        redirect(branch->else_steps);
      }
      steps.push_back(std::move(step));
    }
  }

  /// Also gives `kernel` its number in the module.
  void pass_operands(int32_t& kernel, plan::Steps& steps) {
    const std::vector<int32_t*> from = slots_of(own_[kernel]);
    kernel = numbers_[kernel];
    const std::vector<int32_t*> to = slots_of(kept_[kernel]);
    for (size_t i = 0; i < from.size(); ++i) {
      if (*from[i] != *to[i])
        steps.push_back({plan::Assign{*to[i], {plan::Expr::Op::kSlot, *from[i]}}});
    }
  }

  std::vector<ir::Kernel> own_;
  plan::Function& plan_;
  std::vector<ir::Kernel>& kept_;
  /// For each of `own_`, its place in `kept_`.
  std::vector<int32_t> numbers_;
};

}  // namespace

Merged merge(const std::vector<LoweredFunction>& functions) {
  Merged module;
  for (const LoweredFunction& lowered : functions) Merger(lowered.function(), module).run();
  return module;
}

}  // namespace tulle::driver
