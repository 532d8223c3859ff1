#include "schedule/loop_nest.h"

#include <any>

namespace tulle::topi {
namespace {

class PlainNest final : public LoopNest {
 public:
  PlainNest(std::vector<Tensor> stages, std::function<void(const Placing&)> place,
            bool serves_scans)
      : LoopNest(std::move(stages)), place_(std::move(place)), serves_scans_(serves_scans) {}

  bool serves_scans() const override { return serves_scans_; }

  Tensor place(const Placing& placing) const override {
    place_(placing);
    return {};
  }

 private:
  std::function<void(const Placing&)> place_;
  bool serves_scans_;
};

}  // namespace

Stage Placing::result() const {
  if (group.product != group.result) schedule[group.product].compute_inline();
  return schedule[group.result];
}

SharedNest make_nest(std::vector<Tensor> stages, std::function<void(const Placing&)> place,
                     bool serves_scans) {
  return std::make_shared<PlainNest>(std::move(stages), std::move(place), serves_scans);
}

const LoopNest* nest_of(const Operation& op, const Target& target) {
  const auto* nest = std::any_cast<SharedNest>(&op.label().note);
  return nest != nullptr && *nest != nullptr && (*nest)->suits(target) ? nest->get() : nullptr;
}

}  // namespace tulle::topi
