// Finding the passes that a product can run for one block of its rows at a time. Their results,
// such as the scores of attention, then stay in cache and are never stored whole.
#include <algorithm>
#include <unordered_set>

#include "schedule/contraction.h"
#include "shapes.h"

namespace tulle::topi::cpu {
namespace {

using Key = const te::OperationNode*;

// A task takes all the columns of its rows, so there must be few, and other work for the threads.
constexpr int64_t kMostColumns = 256;
constexpr double kFewestMatrices = 4;

const ContractionNest* contraction_of(const FusedGroup& group, const Target& target) {
  if (!group.product.defined()) return nullptr;
  return dynamic_cast<const ContractionNest*>(nest_of(group.product.op(), target));
}

/// Whether each row of `reader` reads only the same row of `tensor`.
bool reads_by_rows(const Operation& reader, const Tensor& tensor) {
  if (reader.kind() != Operation::Kind::kCompute || reader.axes().size() != tensor.shape().size())
    return false;
  for (int d = 0; d + 1 < tensor.rank(); ++d) {
    if (!provably_equal(reader.axes()[d].end(), tensor.shape()[d])) return false;
  }
  for (const Read& read : reads_of(reader)) {
    for (int d = 0; read.tensor == tensor && d + 1 < tensor.rank(); ++d) {
      if (read.subscripts[d].axis != d && !is_one(tensor.shape()[d])) return false;
    }
  }
  return true;
}

class Flow {
 public:
  Flow(const Schedule& schedule, const std::vector<FusedGroup>& groups,
       const std::vector<Tensor>& outputs) {
    for (const Stage& stage : schedule.stages()) {
      for (const Tensor& input : stage.op().inputs())
        readers_[schedule[input].op().get()].push_back(stage.op());
    }
    for (const Tensor& output : outputs) outputs_.insert(schedule[output].op().get());
    for (const FusedGroup& group : groups) results_.insert(group.result.op().get());
  }

  /// Whether `source` serves `sink` alone, row by row, and with no stored stage between them.
  bool runs_by_rows(const Tensor& source, const Tensor& sink) const {
    std::unordered_set<Key> seen;
    for (std::vector<Operation> pending{source.op()}; !pending.empty();) {
      const Operation op = pending.back();
      pending.pop_back();
      if (outputs_.count(op.get()) != 0) return false;
      for (const Operation& reader : readers_.at(op.get())) {
        const auto is_by_rows = [&](const Tensor& each) { return reads_by_rows(reader, each); };
        const std::vector<Tensor> tensors = op.outputs();
        if (!std::all_of(tensors.begin(), tensors.end(), is_by_rows)) return false;
        if (reader == sink.op() || !seen.insert(reader.get()).second) continue;
        if (results_.count(reader.get()) != 0) return false;
        pending.push_back(reader);
      }
    }
    return true;
  }

 private:
  std::unordered_map<Key, std::vector<Operation>> readers_;
  std::unordered_set<Key> outputs_;
  std::unordered_set<Key> results_;
};

bool can_enclose(const FusedGroup& group, const ContractionNest& nest) {
  const std::vector<Axis> axes = group.result.op().axes();
  return group.result.rank() == nest.left.tensor.rank() && !nest.left.is_transposed &&
         typical_length(axes.back()) <= kMostColumns &&
         typical_points({axes.begin(), axes.end() - 2}) >= kFewestMatrices;
}

}  // namespace

void enclose_row_blocks(const Schedule& schedule, std::vector<FusedGroup>& groups,
                        const std::vector<Tensor>& outputs, const Target& target) {
  std::optional<Flow> flow;
  for (size_t last = 0; last < groups.size(); ++last) {
    const ContractionNest* nest = contraction_of(groups[last], target);
    if (nest == nullptr || !can_enclose(groups[last], *nest)) continue;
    if (!flow) flow.emplace(schedule, groups, outputs);
    const auto end = groups.begin() + static_cast<ptrdiff_t>(last);
    const auto middle = std::find_if(groups.begin(), end, [&](const FusedGroup& group) {
      return !group.members.empty() && group.result.op().reduce_axes().empty() &&
             flow->runs_by_rows(group.result, nest->left.tensor);
    });
    if (middle == end) continue;
    const auto first = std::find_if(groups.begin(), middle, [&](const FusedGroup& group) {
      return contraction_of(group, target) != nullptr && group.enclosed.empty() &&
             flow->runs_by_rows(group.result, middle->result);
    });
    if (first == middle) continue;
    first->is_enclosed = middle->is_enclosed = true;
    end->enclosed = {*first, *middle};
    groups.erase(middle);
    groups.erase(first);
    last -= 2;
  }
}

}  // namespace tulle::topi::cpu
