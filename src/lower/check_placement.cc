#include "lower/check_placement.h"

#include <algorithm>
#include <unordered_set>

#include "lower/check_pass.h"

namespace tulle::lowering {
namespace {

using te::StageNode;

bool needs_checks(const StageNode& stage) {
  return stage.op.kind() == Operation::Kind::kCompute &&
         stage.placement != te::Placement::kInline && !stage.trusted;
}

/// Whether `check` reads an array that nobody vouches for.
bool doubts_contents(const IndexCheck& check, const Definitions& definitions) {
  const std::vector<ir::BufferRef> read = ir::free_names(check.statement).buffers;
  return !std::all_of(read.begin(), read.end(), [&](const ir::BufferRef& array) {
    return definitions.is_vouched_for(array);
  });
}

/// The checks of one definition, ready to run before its loops.
struct ChecksAhead {
  std::vector<Stmt> preconditions;
  Stmt pass;
};

}  // namespace

PlacedChecks place_checks(const Signature& signature, NestContext& context) {
  const te::ScheduleNode& schedule = context.definitions.schedule();
  const Definitions outside(schedule, Definitions::View::kFromOutside);
  const auto derive = [&](const StageNode& stage, const Definitions& view,
                          std::vector<Stmt>& preconditions) {
    std::vector<IndexCheck> checks;
    for (IndexCheck& check : derive_index_checks(stage, view, signature, context.analyzer)) {
      // -unchecked vouches for the contents of arrays. Their shapes cost nothing to check.
      if (check.is_precondition()) {
        preconditions.push_back(ir::If::make(has_elements(stage, view), check.statement));
      } else if (!check.reads_memory || (context.target.checked && doubts_contents(check, view))) {
        checks.push_back(std::move(check));
      }
    }
    return checks;
  };
  const auto prepare = [&](const StageNode& stage) {
    ChecksAhead ahead;
    ahead.pass = build_check_pass(stage, derive(stage, outside, ahead.preconditions), outside);
    return ahead;
  };

  // A kernel that computes the indices that it uses, or one step of a scan, must check as it goes.
  std::unordered_set<const StageNode*> inside;
  std::unordered_map<const StageNode*, ChecksAhead> prepared;
  for (const auto& stage : schedule.stages) {
    if (!needs_checks(*stage)) continue;
    const StageNode& root = root_of(*stage);
    if (context.target.is_cuda() && outside.scan_of(root) == nullptr) {
      const ChecksAhead& ahead = prepared[stage.get()] = prepare(*stage);
      if (can_run_ahead(ahead.pass, outside)) continue;
    }
    inside.insert(&root);
  }

  PlacedChecks placed;
  for (const auto& stage : schedule.stages) {
    const StageNode& root = root_of(*stage);
    const auto run_ahead = [&](const ChecksAhead& ahead) {
      placed.preconditions.insert(placed.preconditions.end(), ahead.preconditions.begin(),
                                  ahead.preconditions.end());
      placed.ahead[&root].push_back(ahead.pass);
    };
    // A stage with checks of its own is safe without those of the definition that it came from.
    const bool has_own = needs_checks(*stage);
    if (stage->checks_for.get() != nullptr && (!has_own || outside.scan_of(root) == nullptr)) {
      const ChecksAhead original = prepare(StageNode(stage->checks_for));
      if (!has_own || can_run_ahead(original.pass, outside)) run_ahead(original);
    }
    if (!has_own) continue;
    if (inside.count(&root) != 0) {
      context.checks[stage.get()] = derive(*stage, context.definitions, placed.preconditions);
    } else {
      run_ahead(prepared.at(stage.get()));
    }
  }
  return placed;
}

}  // namespace tulle::lowering
