// Consecutive products in the format "panels", of which each writes what the next would pack.
#include "schedule/layers.h"

#include <algorithm>

#include "ops/batched_product.h"
#include "schedule/choices.h"
#include "schedule/cpu/schedules.h"

namespace tulle::topi::cpu {
namespace {

using layouts::PanelProduct;

/// Null unless the group's product, apart from any batch axes, is in panels.
const PanelProduct* panels_of(const FusedGroup& group) {
  if (!group.product.defined()) return nullptr;
  const auto* inspected = layouts::as_inspected_product(without_batches(group.product).op());
  return inspected == nullptr ? nullptr : std::get_if<PanelProduct>(&inspected->parts);
}

/// Whether a tile of the first one's sums makes whole tiles of the second one's operand.
bool tiles_match(const PanelProduct& first, const PanelProduct& second) {
  return second.packs_in_place && first.transposed == second.transposed &&
         constant_value(first.packed.shape()[2] % second.packed.shape()[2]) == 0 &&
         provably_equal(first.width, second.width) &&
         provably_equal(first.rows, second.packed.shape()[1]);
}

}  // namespace

std::vector<FusedGroup> chain_layers(Schedule& schedule, const std::vector<FusedGroup>& groups,
                                     const std::vector<Tensor>& outputs, const Target& target,
                                     const Choices& choices) {
  std::vector<FusedGroup> rest;
  for (const FusedGroup& group : groups) {
    const PanelProduct* first = panels_of(group);
    const auto follows = [&](const FusedGroup& other) {
      const PanelProduct* second = panels_of(other);
      return second != nullptr &&
             operand_with_batches(other.product, second->dense) == group.result &&
             tiles_match(*first, *second);
    };
    const auto next = first != nullptr && has_one_reader(group, schedule, outputs)
                          ? std::find_if(groups.begin(), groups.end(), follows)
                          : groups.end();
    if (next == groups.end()) {
      rest.push_back(group);
      continue;
    }
    for (const Tensor& unstored : {group.result, group.product, without_batches(group.product)})
      schedule[unstored].compute_inline();
    if (without_batches(group.product) != group.product) schedule[first->dense].compute_inline();
    schedule_panels_into(schedule, panels_of(*next)->packed, *first, target,
                         overriding(choices, first->choices));
  }
  return rest;
}

}  // namespace tulle::topi::cpu
