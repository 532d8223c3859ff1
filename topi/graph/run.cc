// Runs a graph. Every operator and every jit function comes through here.
#include "tulle/topi/graph/run.h"

#include <algorithm>
#include <deque>
#include <list>

#include "graph/lending.h"
#include "graph/operators/parts.h"
#include "graph/plan.h"
#include "matrix/operands.h"
#include "tulle/runtime/operands.h"

namespace tulle::topi::graph {
namespace {

using runtime::Device;
using runtime::NDArray;

bool is_array(const Lent& operand) { return operand.value.kind() == runtime::Value::Kind::kArray; }

NDArray viewed(const runtime::Value& array) {
  return NDArray::borrow(array.as_tensor(), nullptr, array.access());
}

/// Holds the copies and the views of arrays that one launch needs.
class Staging {
 public:
  explicit Staging(const Place& place) : place_(place) {}

  /// The array on the place's device, with any strides.
  runtime::Value moved(const runtime::Value& array) {
    if (runtime::device_of(array.as_tensor()) == place_.device) return array;
    return kept(viewed(array).copy(place_.device));
  }

  /// The same, compact, with its axes in the order that it writes to `order`.
  runtime::Value compact(const runtime::Value& array, Order& order) {
    const DLTensor& tensor = array.as_tensor();
    if (runtime::is_plain(tensor)) return moved(array);
    const NDArray whole = viewed(array);
    if (const std::optional<Order> found = order_of(tensor)) {
      order = *found;
      runtime::Shape shape;
      runtime::Shape strides;
      for (const int axis : order) {
        shape.push_back(tensor.shape[axis]);
        strides.push_back(tensor.strides[axis]);
      }
      return moved(kept(whole.view(shape, strides)));
    }
    if (whole.device() != place_.device || whole.rank() == 0)
      return kept(whole.copy(place_.device));
    const NDArray& copy = kept(NDArray::empty(whole.shape(), whole.dtype(), place_.device));
    matrix::copy_elements(whole, copy, unchecked_target(place_.target));
    return copy;
  }

  /// Where the launch writes a result, which `deliver` then copies if it must.
  runtime::Value destination(const runtime::Value& result) {
    if (runtime::device_of(result.as_tensor()) == place_.device) return result;
    const NDArray home = viewed(result);
    deliveries_.emplace_back(home,
                             &kept(NDArray::empty(home.shape(), home.dtype(), place_.device)));
    return *deliveries_.back().second;
  }

  void deliver() const {
    for (const auto& [home, written] : deliveries_) home.copy_from(*written);
  }

  /// A compact array with all its axes in one.
  runtime::Value flat(const runtime::Value& value) {
    if (value.kind() != runtime::Value::Kind::kArray || value.as_tensor().ndim == 0) return value;
    auto& [tensor, length] = flats_.emplace_back(value.as_tensor(), 1);
    for (int axis = 0; axis < tensor.ndim; ++axis) length *= tensor.shape[axis];
    tensor.ndim = 1;
    tensor.shape = &length;
    tensor.strides = nullptr;
    return {tensor, value.access()};
  }

  const NDArray& kept(NDArray array) { return arrays_.emplace_back(std::move(array)); }

 private:
  const Place& place_;
  std::list<NDArray> arrays_;
  std::list<std::pair<DLTensor, int64_t>> flats_;
  std::vector<std::pair<NDArray, const NDArray*>> deliveries_;
};

/// A matrix runs that by itself, on operands of any strides, and with the bits of its `matmul`.
bool is_bare_product(const Graph& graph) {
  return graph.node_count() == 1 && graph.node(0).name == "sparse_matmul" &&
         graph.node(0).operands.size() == 2 && graph.outputs() == std::vector<Ref>{{0, 0}};
}

void multiply(const Node& node, const std::vector<Lent>& operands, const runtime::Value& result,
              const Place& place) {
  Staging staging(place);
  const SparseMatrix& factor = *operands[node.operands[0].position].matrix;
  matrix::Derived::placed(factor, place.target, place.device)
      .matmul(side_of(node.attributes), staging.moved(operands[node.operands[1].position].value),
              staging.destination(result), 1, 0, options_of(node.attributes));
  staging.deliver();
}

/// `results` has an array for each output.
void launch(const Graph& graph, const std::vector<Lent>& operands,
            const std::vector<runtime::Value>& results, const Place& place) {
  Staging staging(place);
  std::vector<Order> orders(operands.size());
  std::vector<runtime::Value> arguments;
  arguments.reserve(operands.size() + results.size() + 16);
  for (size_t i = 0; i < operands.size(); ++i) {
    const Lent& operand = operands[i];
    if (operand.matrix != nullptr) continue;
    arguments.push_back(is_array(operand) ? staging.compact(operand.value, orders[i])
                                          : operand.value);
  }
  const Plan& plan = Plan::of(graph, orders, place.target);
  const Parts parts = plan.parts(operands, place, true);
  const runtime::Function& function = plan.function(parts);
  for (const Part& part : parts.answers) {
    if (const auto* product = std::get_if<PreparedProduct>(&part)) {
      for (NDArray& array : product->operands())
        arguments.emplace_back(staging.kept(std::move(array)));
    } else {
      arguments.emplace_back(*std::get<const NDArray*>(part));
    }
  }
  for (const runtime::Value& result : results) arguments.push_back(staging.destination(result));
  if (plan.is_flat()) {
    for (runtime::Value& argument : arguments) argument = staging.flat(argument);
  }
  const std::vector<int64_t>& sizes = plan.sketch().values;
  arguments.insert(arguments.begin(), sizes.begin(), sizes.end());
  function.call(arguments.data(), static_cast<int>(arguments.size()));
  staging.deliver();
}

bool has_elements(const runtime::Value& array) {
  const DLTensor& tensor = array.as_tensor();
  return std::count(tensor.shape, tensor.shape + tensor.ndim, 0) == 0;
}

}  // namespace

std::vector<Lent> lent_operands(const Builder& graph) {
  std::vector<Lent> operands;
  for (int input = 0; input < graph.input_count(); ++input) {
    const Operand& operand = graph.operand(input);
    if (const auto* matrix = std::get_if<SparseMatrix>(&operand)) {
      operands.push_back({{}, matrix});
    } else if (const auto* array = std::get_if<NDArray>(&operand)) {
      operands.push_back({*array});
    } else if (const auto* number = std::get_if<runtime::Value>(&operand)) {
      operands.push_back({*number});
    } else {
      throw ValueError("input ", input, " of the graph was given no operand");
    }
  }
  return operands;
}

Builder& builder_of(const std::vector<Value>& outputs) {
  if (outputs.empty()) throw ValueError("the graph has no outputs");
  return outputs[0].builder();
}

Place place_for(const std::vector<Lent>& operands, const std::string& target,
                const std::string& preferred) {
  std::optional<Device> gpu;
  const std::string* of_gpu = nullptr;
  const std::string* of_cpu = nullptr;
  for (const Lent& operand : operands) {
    Device device =
        is_array(operand) ? runtime::device_of(operand.value.as_tensor()) : Device::cpu();
    if (const SparseMatrix* matrix = operand.matrix) {
      device = matrix->device();
      const std::string*& first = device.is_cpu() ? of_cpu : of_gpu;
      if (first == nullptr) first = &matrix->target();
    }
    if (device.is_cpu()) continue;
    if (gpu && device != *gpu) {
      throw ValueError("the operands must be on one GPU, but are on ", gpu->name(), " and ",
                       device.name());
    }
    gpu = device;
  }
  std::string chosen = target.empty() && of_gpu != nullptr ? *of_gpu : target;
  if (chosen.empty()) {
    chosen = !preferred.empty() ? preferred : of_cpu != nullptr ? *of_cpu : "llvm";
    if (gpu && !named_target(chosen).is_cuda()) chosen = "cuda";
  }
  const bool is_cuda = named_target(chosen).is_cuda();
  return {std::move(chosen), is_cuda ? gpu.value_or(Device::cuda()) : Device::cpu()};
}

std::vector<SparseMatrix> run(const Graph& graph, const std::vector<Lent>& operands,
                              const std::vector<runtime::Value>& dense, const Place& place) {
  check_operands(graph, operands);
  std::vector<runtime::Value> results;
  std::list<std::pair<Pattern, NDArray>> sparse;
  for (const Ref output : graph.outputs()) {
    const std::optional<Pattern> pattern = graph.pattern(output);
    if (!pattern) {
      results.push_back(dense.at(results.size() - sparse.size()));
      continue;
    }
    // Values that are computed for a matrix on the host go there, and all others stay in place.
    const Device home = operands[pattern->input].matrix->device();
    const Type& type = graph.type(output);
    sparse.emplace_back(*pattern, NDArray::empty({type.entries}, type.dtype,
                                                 home == place.device ? home : Device::cpu()));
    results.emplace_back(sparse.back().second);
  }
  if (is_bare_product(graph)) {
    multiply(graph.node(0), operands, results[0], place);
  } else if (std::any_of(results.begin(), results.end(), has_elements)) {
    launch(graph, operands, results, place);
  }
  std::vector<SparseMatrix> matrices;
  for (const auto& [pattern, values] : sparse) {
    SparseMatrix matrix = operands[pattern.input].matrix->adopting(values);
    if (pattern.sheds_zeros) matrix = matrix.without_zeros();
    matrices.push_back(pattern.transposed ? matrix.transposed() : matrix);
  }
  return matrices;
}

std::vector<Result> run(const std::vector<Value>& outputs, const std::string& target) {
  const Graph graph = builder_of(outputs).graph(outputs);
  const std::vector<Lent> operands = lent_operands(builder_of(outputs));
  Device home = Device::cpu();
  for (const Lent& operand : operands) {
    if (is_array(operand) && home.is_cpu()) home = runtime::device_of(operand.value.as_tensor());
  }
  std::deque<NDArray> arrays;
  for (const Value& output : outputs) {
    if (!output.is_sparse())
      arrays.push_back(NDArray::empty(output.type().shape, output.dtype(), home));
  }
  const std::vector<SparseMatrix> matrices =
      run(graph, operands, {arrays.begin(), arrays.end()}, place_for(operands, target));
  std::vector<Result> results;
  auto array = arrays.begin();
  auto matrix = matrices.begin();
  for (const Value& output : outputs)
    results.push_back(output.is_sparse() ? Result(*matrix++) : Result(*array++));
  return results;
}

}  // namespace tulle::topi::graph
