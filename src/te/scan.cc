#include "tulle/te/scan.h"

#include <unordered_set>

#include "ir/printer.h"
#include "te/operation.h"
#include "tulle/base/error.h"
#include "tulle/te/schedule.h"

namespace tulle {
namespace {

/// Throws unless `tensor` has the type of `state`, and its lengths from axis `first` on.
void check_matches(const std::string& scan, const char* role, const Tensor& tensor,
                   const Tensor& state, int first) {
  if (tensor.dtype() != state.dtype()) {
    throw TypeError(scan, ": ", role, " ", tensor.name(), " is ", tensor.dtype(),
                    ", but its state is ", state.dtype());
  }
  bool same = tensor.rank() == state.rank();
  for (int d = first; same && d < state.rank(); ++d)
    same = provably_equal(tensor.shape()[d], state.shape()[d]);
  if (!same) {
    ir::Printer printer;
    throw ValueError(scan, ": ", role, " ", tensor.name(), " has shape (",
                     printer.print(tensor.shape()), "), but its state has shape (",
                     printer.print(state.shape()), ")");
  }
  if (tensor.op().kind() != Operation::Kind::kCompute) {
    throw ValueError(scan, ": ", role, " ", tensor.name(), " must be a compute");
  }
}

}  // namespace

std::vector<Tensor> scan(const std::vector<Tensor>& init, const std::vector<Tensor>& update,
                         const std::vector<Tensor>& state, const Label& label) {
  if (state.empty() || init.size() != state.size() || update.size() != state.size()) {
    throw ValueError(label.name, ": needs one init and one update per state, but got ", init.size(),
                     ", ", update.size(), " and ", state.size());
  }
  std::vector<std::pair<Shape, DataType>> outputs;
  for (size_t i = 0; i < state.size(); ++i) {
    if (state[i].op().kind() != Operation::Kind::kPlaceholder || state[i].rank() == 0) {
      throw ValueError(label.name, ": the state ", state[i].name(),
                       " must be a placeholder with a time axis");
    }
    check_matches(label.name, "init", init[i], state[i], 1);
    check_matches(label.name, "update", update[i], state[i], 0);
    if (!provably_equal(init[i].shape()[0], init[0].shape()[0]) ||
        !provably_equal(state[i].shape()[0], state[0].shape()[0])) {
      throw ValueError(label.name,
                       ": all states must have the same number of initial rows and of rows");
    }
    for (size_t other = 0; other < i; ++other) {
      if (init[i] == init[other] || update[i] == update[other] || state[i] == state[other]) {
        throw ValueError(label.name, ": states ", other, " and ", i,
                         " share a tensor; each needs its own");
      }
    }
    outputs.emplace_back(state[i].shape(), state[i].dtype());
  }
  auto node = std::make_shared<te::OperationNode>();
  node->kind = Operation::Kind::kScan;
  node->label = label;
  node->init = init;
  node->update = update;
  node->stand_ins = state;
  node->axes = {Axis(ir::Variable::make_axis(label.name + ".t", ir::Variable::Role::kOutputAxis,
                                             init[0].shape()[0], state[0].shape()[0]))};
  return te::finish_operation(node, outputs).outputs();
}

std::vector<Operation> members_of_scan(const Operation& scan) {
  std::unordered_set<const te::OperationNode*> recurrent;
  for (const auto* rows : {&scan->stand_ins, &scan->update}) {
    for (const Tensor& tensor : *rows) recurrent.insert(tensor.op().get());
  }
  std::vector<Operation> members;
  for (const Tensor& init : scan->init) members.push_back(init.op());
  Schedule producers(std::vector{scan});
  for (const Stage& stage : producers.stages()) {
    const Operation& op = stage.op();
    for (const Tensor& input : op.inputs()) {
      if (recurrent.count(input.op().get()) != 0) recurrent.insert(op.get());
    }
    if (op != scan && recurrent.count(op.get()) != 0) members.push_back(op);
  }
  return members;
}

}  // namespace tulle
