// Describes the kernels of a graph.
#include <algorithm>
#include <set>

#include "graph/plan.h"
#include "schedule/tiles.h"
#include "tulle/runtime/operands.h"

namespace tulle::topi::graph {
namespace {

using Operations = std::set<const void*>;

/// `op`, unless the choice of layouts has given its tensor another definition.
Operation stated(const Operation& op, const Schedule& schedule) {
  if (!is_part_of(op.outputs()[0], schedule)) return op;
  const Operation current = schedule[op].op();
  return is_restatement(current) ? current : op;
}

/// The operations that make `tensors`, producers first, without going into `ends`.
std::vector<Operation> upstream(const Schedule& schedule, const std::vector<Tensor>& tensors,
                                Operations ends = {}) {
  std::vector<Operation> found;
  std::vector<std::pair<Operation, bool>> pending;
  for (const Tensor& tensor : tensors) pending.emplace_back(tensor.op(), false);
  while (!pending.empty()) {
    const auto [op, is_ready] = pending.back();
    pending.pop_back();
    if (is_ready) {
      found.push_back(stated(op, schedule));
    } else if (ends.insert(op.get()).second) {
      pending.emplace_back(op, true);
      const std::vector<Tensor> inputs = stated(op, schedule).inputs();
      for (auto input = inputs.rbegin(); input != inputs.rend(); ++input)
        pending.emplace_back(input->op(), false);
    }
  }
  return found;
}

/// An array, or the tensor that holds a number.
bool is_input(const Operation& op) {
  return op.kind() == Operation::Kind::kPlaceholder ||
         (op.inputs().empty() && op.name().rfind("input", 0) == 0);
}

class Describer {
 public:
  Describer(const Schedule& schedule, const std::vector<Tensor>& outputs) : schedule_(schedule) {
    for (const Operation& op : upstream(schedule, outputs)) defined_.insert(op.get());
    for (const Tensor& output : outputs)
      names_.emplace(output.buffer().get(), concat("result", names_.size()));
  }

  Description::Kernel describe(const KernelTraffic& traffic) {
    Operations ends;
    for (const Tensor& read : traffic.reads) {
      ends.insert({read.op().get(), source(read).op().get()});
      // A tensor that the schedule made, such as partial sums, stands for what it was made of.
      if (defined_.count(stated(read.op(), schedule_).get()) != 0) continue;
      for (const Operation& op : upstream(schedule_, {read})) ends.insert(op.get());
    }
    std::vector<Tensor> sources;
    for (const Tensor& store : traffic.stores)
      ends.erase(sources.emplace_back(source(store)).op().get());
    Description::Kernel kernel;
    for (const Operation& op : upstream(schedule_, sources, ends)) {
      if (!is_input(op)) kernel.computes.push_back(op.name());
    }
    for (const Tensor& read : traffic.reads) kernel.reads.push_back(name(read));
    for (const Tensor& store : traffic.stores) {
      kernel.stores.push_back(name(store));
      stored_.insert(store.buffer().get());
    }
    return kernel;
  }

 private:
  /// A scan's result is stored by its init, and from then on by its update.
  Tensor source(const Tensor& tensor) const {
    const Operation op = tensor.op();
    if (op.kind() != Operation::Kind::kScan) return tensor;
    const size_t first = stored_.count(tensor.buffer().get()) != 0 ? op.outputs().size() : 0;
    return op.inputs().at(first + tensor.output_index());
  }

  const std::string& name(const Tensor& tensor) {
    const auto [known, is_new] = names_.try_emplace(tensor.buffer().get(), tensor.name());
    if (const int count = is_new ? ++uses_[tensor.name()] : 1; count > 1)
      known->second += concat("#", count);
    return known->second;
  }

  const Schedule& schedule_;
  Operations defined_;
  std::map<const void*, std::string> names_;
  std::map<std::string, int> uses_;
  std::set<const void*> stored_;
};

}  // namespace

Description describe(const Graph& graph, const std::vector<Lent>& operands, const Place& place) {
  check_operands(graph, operands);
  const auto is_empty = [&](Ref output) {
    const runtime::Shape shape = graph.type(output).elements().shape;
    return std::count(shape.begin(), shape.end(), 0) != 0;
  };
  if (std::all_of(graph.outputs().begin(), graph.outputs().end(), is_empty)) return {};
  std::vector<Order> orders;
  for (const auto& [value, matrix] : operands) {
    const bool is_turned =
        value.kind() == runtime::Value::Kind::kArray && !runtime::is_plain(value.as_tensor());
    orders.push_back(is_turned ? order_of(value.as_tensor()).value_or(Order()) : Order());
  }
  const Plan& plan = Plan::of(graph, orders, place.target);
  const Parts parts = plan.parts(operands, place, false);
  return describe(plan.kernel(Definition(plan.sketch(), plan.target(), &parts)), plan.target());
}

Description describe(const Kernel& kernel, const Target& target) {
  const Schedule schedule = kernel.schedule(target);
  const LoweredFunction lowered = lower(schedule, kernel.arguments, target, kernel.name);
  Description description{{}, {}, lowered.text()};
  Describer describer(schedule, kernel.outputs);
  Operations written;
  for (const KernelTraffic& traffic : lowered.kernels()) {
    description.kernels.push_back(describer.describe(traffic));
    for (const Tensor& store : traffic.stores) written.insert(store.op().get());
  }
  for (const Operation& op : upstream(schedule, kernel.outputs)) {
    if (op.kind() == Operation::Kind::kExtern && written.count(op.get()) == 0)
      description.calls.push_back(op.name());
  }
  return description;
}

}  // namespace tulle::topi::graph
