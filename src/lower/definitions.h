// What each stage computes once inlining is done, and its part in a scan.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "ir/walk.h"
#include "te/schedule_node.h"

namespace tulle::lowering {

using te::loaded;
using te::Offsets;

/// The stage at the root whose loops `stage` is computed in; or itself.
inline const te::StageNode& root_of(const te::StageNode& stage) {
  return stage.host != nullptr ? root_of(*stage.host) : stage;
}

class Definitions {
 public:
  /// Checks that run ahead of a loop nest cannot read what is computed inside it, and so see every
  /// element-wise stage there as inlined.
  enum class View : uint8_t { kAsScheduled, kFromOutside };

  /// Throws for a scan whose parts cannot share its storage.
  explicit Definitions(const te::ScheduleNode& schedule, View view = View::kAsScheduled);

  const te::ScheduleNode& schedule() const { return schedule_; }
  /// Null for a buffer that no stage fills.
  const te::StageNode* producer(const ir::BufferRef& buffer) const;

  /// The stages that are computed inside the loops of `host`, producers first.
  const std::vector<const te::StageNode*>& guests_of(const te::StageNode& host) const {
    return guests_.at(&host);
  }

  /// `expr` with each read of an inlined stage replaced by that stage's value.
  Expr inlined(const Expr& expr) const;
  /// The value that `load`, a read of an inlined stage, stands for. It may hold such reads itself.
  Expr expand(const ir::Load& load) const;
  bool is_inlined(const ir::BufferRef& buffer) const;

  /// Whether the schedule vouches for the contents of this input.
  bool is_vouched_for(const ir::BufferRef& buffer) const;

  /// Whether the bounds of a reduction axis are offsets, which must not decrease.
  std::optional<Offsets> offsets_of(const Axis& axis) const;
  /// Whether the definition is valid only if all of this array is in order.
  bool is_monotone(const ir::BufferRef& buffer) const { return monotone_.count(buffer.get()) != 0; }

  /// The scan that has this stage as a state, an init or a part of its update; or null.
  const te::StageNode* scan_of(const te::StageNode& stage) const;
  /// Whether a scan computes one row of this stage in each step.
  bool repeats(const te::StageNode& stage) const;

 private:
  void find_monotone_arrays(const Operation& op);
  void find_members(const te::StageNode& scan);
  void check_members(const te::StageNode& scan) const;

  const te::ScheduleNode& schedule_;
  std::unordered_map<const ir::Buffer*, Expr> inlined_values_;
  std::unordered_map<const te::StageNode*, std::vector<const te::StageNode*>> guests_;
  ir::BufferSet monotone_;
  struct Member {
    const te::StageNode* scan;
    bool repeats;
  };
  std::unordered_map<const te::StageNode*, Member> members_;
};

}  // namespace tulle::lowering
