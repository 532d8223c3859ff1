#include "te/schedule_node.h"

#include <algorithm>
#include <unordered_set>

#include "tulle/base/error.h"
#include "tulle/base/process.h"

namespace tulle::te {
namespace {

void merge(std::vector<Axis>& into, const std::vector<Axis>& axes) {
  for (const Axis& axis : axes) {
    if (!contains(into, axis)) into.push_back(axis);
  }
}

}  // namespace

std::vector<Axis> replaced_by(const Relation& relation) {
  if (const auto* split = std::get_if<Split>(&relation)) return {split->parent};
  if (const auto* fuse = std::get_if<Fuse>(&relation)) return {fuse->outer, fuse->inner};
  return {std::get<Balance>(relation).parent};
}

std::vector<Axis> made_by(const Relation& relation) {
  if (const auto* split = std::get_if<Split>(&relation)) return {split->outer, split->inner};
  if (const auto* fuse = std::get_if<Fuse>(&relation)) return {fuse->fused};
  return {std::get<Balance>(relation).part, std::get<Balance>(relation).item};
}

StageNode::StageNode(const Operation& definition) : outputs(definition.outputs()) {
  redefine(definition);
}

void StageNode::redefine(const Operation& definition) {
  op = definition;
  loops = op.axes();
  loops.insert(loops.end(), op.reduce_axes().begin(), op.reduce_axes().end());
  relations.clear();
  permutations.clear();
  options.clear();
}

const LoopOptions& StageNode::options_of(const Axis& axis) const {
  const auto found = options.find(axis);
  return found == options.end() ? made_once([] { return LoopOptions(); }) : found->second;
}

const Permutation* StageNode::permutation_of(const Axis& axis) const {
  const auto found = std::find_if(permutations.begin(), permutations.end(),
                                  [&](const Permutation& each) { return each.axis.same_as(axis); });
  return found == permutations.end() ? nullptr : &*found;
}

std::vector<Axis> StageNode::loops_of(const Axis& axis) const {
  std::vector<Axis> found;
  for (const Relation& relation : relations) {
    if (!contains(replaced_by(relation), axis)) continue;
    for (const Axis& child : made_by(relation)) merge(found, loops_of(child));
    return found;
  }
  return {axis};
}

const Relation* StageNode::origin_of(const Axis& axis) const {
  for (const Relation& relation : relations) {
    if (contains(made_by(relation), axis)) return &relation;
  }
  return nullptr;
}

std::vector<Axis> StageNode::dependencies_of(const Axis& axis) const {
  std::vector<Axis> found;
  const Relation* origin = origin_of(axis);
  if (origin == nullptr) {
    merge(found, axes_in(axis.begin()));
    merge(found, axes_in(axis.end()));
    return found;
  }
  for (const Axis& parent : replaced_by(*origin)) merge(found, dependencies_of(parent));
  if (const auto* balance = std::get_if<Balance>(origin);
      balance != nullptr && axis.same_as(balance->item)) {
    merge(found, {balance->part});
  }
  return found;
}

Expr StageNode::full_extent(const Axis& axis) const {
  const Relation* origin = origin_of(axis);
  if (origin == nullptr) return axis.end() - axis.begin();
  if (const auto* fuse = std::get_if<Fuse>(origin)) {
    return max(full_extent(fuse->outer), 0) * max(full_extent(fuse->inner), 0);
  }
  if (const auto* balance = std::get_if<Balance>(origin)) {
    return axis.same_as(balance->part) ? balance->parts : full_extent(balance->parent);
  }
  const auto& split = std::get<Split>(*origin);
  const Expr& given = split.factor.defined() ? split.factor : split.parts;
  return axis.same_as(split.inner) == split.factor.defined()
             ? given
             : ceil_div(full_extent(split.parent), given);
}

int StageNode::loop_position(const Axis& axis, const char* primitive) const {
  const int position = te::position_of(loops, axis);
  if (position >= 0) return position;
  const bool replaced = std::any_of(relations.begin(), relations.end(), [&](const Relation& r) {
    return contains(replaced_by(r), axis);
  });
  throw ScheduleError(primitive, ": ", axis, replaced ? " is no longer a loop" : " is not a loop",
                      " of stage ", name(), " (its loops: ", names_of(loops), ")");
}

StageNode& ScheduleNode::stage_of(const Operation& op) const {
  const auto found = by_op.find(op.get());
  if (found == by_op.end()) throw ScheduleError(op.name(), " is not part of this schedule");
  return *found->second;
}

StageNode& ScheduleNode::insert(size_t position, const Operation& op) {
  StageNode& stage = **stages.insert(stages.begin() + static_cast<ptrdiff_t>(position),
                                     std::make_unique<StageNode>(op));
  index(op, stage);
  return stage;
}

void ScheduleNode::index(const Operation& op, StageNode& stage) {
  definitions.push_back(op);
  by_op[op.get()] = &stage;
}

size_t ScheduleNode::position_of(const StageNode& stage) const {
  return std::find_if(stages.begin(), stages.end(),
                      [&](const auto& s) { return s.get() == &stage; }) -
         stages.begin();
}

bool ScheduleNode::depends_on(const StageNode& consumer, const StageNode& producer) const {
  std::unordered_set<const StageNode*> seen;
  std::vector<const StageNode*> pending{&consumer};
  while (!pending.empty()) {
    const StageNode* stage = pending.back();
    pending.pop_back();
    for (const Tensor& input : stage->op.inputs()) {
      const StageNode* source = &stage_of(input.op());
      if (source == &producer) return true;
      if (seen.insert(source).second) pending.push_back(source);
    }
  }
  return false;
}

}  // namespace tulle::te
