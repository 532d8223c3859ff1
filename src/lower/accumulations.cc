#include "lower/accumulations.h"

#include <algorithm>

#include "lower/precise.h"
#include "tulle/te/reads.h"

namespace tulle::lowering {
namespace {

using te::ScheduleNode;
using te::StageNode;

ScheduleNode copy_of(const ScheduleNode& schedule) {
  ScheduleNode copy{{}, schedule.by_op, schedule.definitions};
  std::unordered_map<const StageNode*, StageNode*> copies{{nullptr, nullptr}};
  for (const auto& stage : schedule.stages)
    copies[stage.get()] = copy.stages.emplace_back(std::make_unique<StageNode>(*stage)).get();
  for (const auto& stage : copy.stages) stage->host = copies.at(stage->host);
  for (auto& [op, stage] : copy.by_op) stage = copies.at(stage);
  return copy;
}

/// Whether `reader` reads the result of `stage`, and cannot take it as parts.
bool needs_rounded(const StageNode& reader, const StageNode& stage) {
  const Tensor& result = stage.outputs[0];
  const std::vector<Tensor> inputs = reader.op.inputs();
  if (std::count(inputs.begin(), inputs.end(), result) == 0) return false;
  const std::vector<Read> reads = reads_of(reader.op);
  const auto bounds = [&](const Read& read) { return read.is_bound && read.tensor == result; };
  return !(reader.accumulation == stage.accumulation) || reader.copy_of.defined() ||
         std::any_of(reads.begin(), reads.end(), bounds);
}

bool stays_unrounded(const StageNode& stage, const ScheduleNode& schedule,
                     const std::vector<Argument>& arguments) {
  const auto is_stage = [&](const Argument& argument) {
    const auto* array = std::get_if<TensorArgument>(&argument);
    if (array == nullptr || !array->tensor.defined()) return false;
    const auto found = schedule.by_op.find(array->tensor.op().get());
    return found != schedule.by_op.end() && found->second == &stage;
  };
  return !stage.is_output && !stage.copy_of.defined() &&
         std::none_of(arguments.begin(), arguments.end(), is_stage) &&
         std::none_of(schedule.stages.begin(), schedule.stages.end(),
                      [&](const auto& reader) { return needs_rounded(*reader, stage); });
}

void prefetch_parts(StageNode& stage, const UnroundedTensors& unrounded) {
  for (auto& [axis, options] : stage.options) {
    for (const auto& [tensor, distance] : std::exchange(options.prefetches, {})) {
      const auto found = unrounded.find(tensor.buffer().get());
      for (const Tensor& part : found == unrounded.end() ? std::vector{tensor} : found->second)
        options.prefetches.emplace_back(part, distance);
    }
  }
}

}  // namespace

ScheduleNode apply_accumulations(const ScheduleNode& schedule,
                                 const std::vector<Argument>& arguments) {
  ScheduleNode result = copy_of(schedule);
  UnroundedTensors unrounded;
  for (const auto& stage : result.stages) {
    prefetch_parts(*stage, unrounded);
    if (!stage->accumulation) continue;
    const Tensor output = stage->outputs[0];
    const bool hands_on = stays_unrounded(*stage, result, arguments);
    Parts values = precise_values(stage->op, *stage->accumulation, unrounded);
    if (!hands_on && stage->op->reduction() == nullptr) values = {rounded(values, output.dtype())};
    const std::vector<Tensor> parts = compute(stage->op.axes(), values, stage->op.label());
    stage->op = parts[0].op();
    result.index(stage->op, *stage);
    if (hands_on) stage->outputs = unrounded[output.buffer().get()] = parts;
  }
  return result;
}

}  // namespace tulle::lowering
