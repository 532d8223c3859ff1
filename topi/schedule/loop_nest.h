// How a definition tells default_schedule that a stage brings loops of its own.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "schedule/fusion.h"
#include "tulle/topi/schedules.h"

namespace tulle::topi {

class LoopNest;

/// What a nest is to schedule: group.product, which is the stage that has it, and group.result.
struct Placing {
  Schedule& schedule;
  const FusedGroup& group;
  const Target& target;
  /// Those that default_schedule was given.
  const Choices& choices;
  /// The nest whose result is this one's operand, if nothing else reads that.
  const LoopNest* producer = nullptr;
  /// What the reader's `place` returned. If defined, it is stored in place of group.result.
  Tensor destination;

  /// The stage of group.result, with group.product inlined.
  Stage result() const;
};

/// The loops of a compute. Such a stage reads stored tensors only, and takes in the element-wise
/// stages that follow it and read it in place.
class LoopNest {
 public:
  explicit LoopNest(std::vector<Tensor> stages) : stages_(std::move(stages)) {}
  LoopNest(const LoopNest&) = delete;
  LoopNest& operator=(const LoopNest&) = delete;
  virtual ~LoopNest() = default;

  /// Those of the compute's producers that `place` schedules.
  const std::vector<Tensor>& stages() const { return stages_; }
  /// Where it does not, the compute and its stages are scheduled like any others.
  virtual bool suits(const Target& /*target*/) const { return true; }
  /// Whether `place` adds no stage, as a member of a scan requires.
  virtual bool serves_scans() const { return false; }
  /// The tensor that it may begin by copying to another layout, if any.
  virtual Tensor operand() const { return {}; }
  /// Returns that copy, unscheduled, if the producer is to write it; and else nothing.
  virtual Tensor place(const Placing& placing) const = 0;

 private:
  std::vector<Tensor> stages_;
};

using SharedNest = std::shared_ptr<const LoopNest>;

/// A nest that takes no part in the copies of others.
SharedNest make_nest(std::vector<Tensor> stages, std::function<void(const Placing&)> place,
                     bool serves_scans = false);

inline Label with_nest(const std::string& name, SharedNest nest, const std::string& tag = "") {
  return {name, tag, std::move(nest)};
}

/// Null unless `op` has a nest that suits `target`.
const LoopNest* nest_of(const Operation& op, const Target& target);

/// The note on a stage that accumulates in twice the precision, together with `stages`.
struct ExtendedSums {
  std::vector<Tensor> stages;
  Summation method;
};

}  // namespace tulle::topi
