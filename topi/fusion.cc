#include "fusion.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "layouts/inspected_product.h"
#include "product.h"

namespace tulle::topi {
namespace {

using Key = const te::OperationNode*;

/// On a GPU, the products of the CPU's own formats are computes like any other.
bool is_product(const Operation& op, const Target& target) {
  return as_product(op) != nullptr || as_anchor(op) != nullptr ||
         (layouts::as_inspected_product(op) != nullptr && !target.is_cuda());
}

/// The stages that a product's schedule places.
std::vector<Tensor> inner_stages(const Operation& product) {
  if (const Anchor* anchor = as_anchor(product)) return anchor->stages;
  if (const auto* inspected = layouts::as_inspected_product(product)) return inspected->stages;
  const Tensor& blocks = as_product(product)->blocks;
  return blocks.defined() ? std::vector{blocks} : std::vector<Tensor>();
}

bool is_elementwise(const Operation& op, const Target& target) {
  return op.kind() == Operation::Kind::kCompute && op.reduce_axes().empty() &&
         op.outputs().size() == 1 && !is_product(op, target);
}

}  // namespace

int64_t typical_length(const Axis& axis) {
  return typical_value(axis.end() - axis.begin()).value_or(1024);
}

std::vector<FusedGroup> fuse_stages(Schedule& schedule, const std::vector<Tensor>& outputs,
                                    const Target& target) {
  const std::vector<Stage> stages = schedule.stages();
  std::unordered_map<Key, std::vector<Operation>> readers;
  std::unordered_set<Key> in_scans;
  std::unordered_set<Key> left_alone;
  for (auto stage = stages.rbegin(); stage != stages.rend(); ++stage) {
    const Operation& op = stage->op();
    const bool in_scan = op.kind() == Operation::Kind::kScan || in_scans.count(op.get()) != 0;
    for (const Tensor& input : op.inputs()) {
      readers[input.op().get()].push_back(op);
      if (in_scan) in_scans.insert(input.op().get());
    }
  }
  for (const Stage& stage : stages) {
    if (!is_product(stage.op(), target) || in_scans.count(stage.op().get()) != 0) continue;
    for (const Tensor& inner : inner_stages(stage.op())) left_alone.insert(inner.op().get());
  }

  std::vector<FusedGroup> groups;
  std::unordered_map<Key, Tensor> epilogue_of;
  for (Stage stage : stages) {
    const Operation op = stage.op();
    if (op.kind() != Operation::Kind::kCompute || left_alone.count(op.get()) != 0) continue;
    const Tensor result = op.outputs()[0];
    if (in_scans.count(op.get()) != 0) {
      groups.push_back({result, {}});
      continue;
    }
    const Tensor product = is_product(op, target) ? result : epilogue_of[op.get()];
    const std::vector<Operation>& users = readers[op.get()];
    bool fuses = users.size() == 1 && is_elementwise(users[0], target) &&
                 left_alone.count(users[0].get()) == 0 &&
                 std::count(outputs.begin(), outputs.end(), result) == 0;
    // A GPU checks indices before the product exists, so none may depend on it.
    fuses = fuses && !(product.defined() && target.is_cuda() && users[0].is_steered_by(result));
    // One loop nest serves one product, whose tiles the epilogue must read in place.
    fuses = fuses && (product.defined() ? users[0].reads_pointwise(result) &&
                                              epilogue_of.emplace(users[0].get(), product).second
                                        : is_elementwise(op, target));
    if (!fuses) {
      groups.push_back({result, product});
    } else if (result != product) {
      stage.compute_inline();
    }
  }
  return groups;
}

Tensor separate_sums(Schedule& schedule, const FusedGroup& group) {
  const Product product = *as_product(group.product.op());
  const std::vector<int> order = product.result_transposed ? std::vector{1, 0} : std::vector<int>();
  Tensor sums = product.blocks.defined() ? product.blocks
                                         : schedule.cache_write(group.product, "global", order)[0];
  if (group.product != group.result) schedule[group.product].compute_inline();
  return sums;
}

}  // namespace tulle::topi
