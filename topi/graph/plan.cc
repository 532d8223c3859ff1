#include "graph/plan.h"

#include <algorithm>
#include <numeric>

#include "graph/spelling.h"
#include "kernels/recent.h"
#include "tulle/runtime/operands.h"
#include "tulle/te/values.h"

namespace tulle::topi::graph {
namespace {

using matrix::Derived;

/// The same on one axis, if the graph is element-wise and only broadcasts single values.
std::optional<Graph> flattened(const Graph& graph) {
  const Draft& draft = graph.contents().draft;
  std::vector<Type> inputs(draft.inputs().begin(), draft.inputs().end());
  runtime::Shape shape;
  for (Type& input : inputs) {
    if (input.shape.empty()) continue;
    if (shape.empty()) shape = input.shape;
    if (input.is_matrix() || input.shape != shape || shape.size() == 1) return {};
    input.shape = {std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies())};
  }
  if (shape.empty()) return {};
  std::vector<Node> nodes;
  for (const Draft::Entry& entry : draft.nodes()) {
    if (!entry.op->is_elementwise) return {};
    nodes.push_back(entry.node);
  }
  return Graph(inputs, nodes, graph.outputs());
}

bool fits(const Type& type, const Lent& operand, const std::vector<int>& free_axes) {
  if (const SparseMatrix* matrix = operand.matrix) {
    return type.is_matrix() && type.shape[0] == matrix->rows() &&
           type.shape[1] == matrix->columns() && type.entries == matrix->entries() &&
           type.dtype == matrix->dtype();
  }
  if (operand.value.kind() != runtime::Value::Kind::kArray) return type.kind == Type::Kind::kNumber;
  const DLTensor& array = runtime::checked_array(operand.value, "an operand");
  bool agrees = type.kind == Type::Kind::kArray && std::ptrdiff_t(type.shape.size()) == array.ndim;
  for (int axis = 0; agrees && axis < array.ndim; ++axis) {
    agrees = array.shape[axis] == type.shape[axis] ||
             std::count(free_axes.begin(), free_axes.end(), axis) != 0;
  }
  return agrees && runtime::from_dl_type(array.dtype) == type.dtype;
}

}  // namespace

std::optional<Order> order_of(const DLTensor& array) {
  if (array.strides == nullptr) return {};
  Order order(array.ndim);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int a, int b) { return array.strides[a] > array.strides[b]; });
  runtime::Shape shape;
  runtime::Shape strides;
  for (const int axis : order) {
    shape.push_back(array.shape[axis]);
    strides.push_back(array.strides[axis]);
  }
  DLTensor turned = array;
  turned.shape = shape.data();
  turned.strides = strides.data();
  return runtime::is_plain(turned) ? std::optional(order) : std::nullopt;
}

void check_operands(const Graph& graph, const std::vector<Lent>& operands,
                    const std::vector<NamedAxis>& free) {
  if (std::ptrdiff_t(operands.size()) != graph.input_count())
    throw TypeError("the graph has ", graph.input_count(), " inputs, but got ", operands.size());
  for (int input = 0; input < graph.input_count(); ++input) {
    std::vector<int> free_axes;
    for (const NamedAxis& each : free) {
      if (each.input == input) free_axes.push_back(each.axis);
    }
    if (!fits(graph.type({Ref::kInput, input}), operands[input], free_axes))
      throw ValueError("operand ", input + 1, " does not have the shape and type that were traced");
  }
}

Plan::Plan(Sketch sketch, const std::vector<int64_t>& values, const std::string& target,
           bool is_flat)
    : sketch_(std::move(sketch)),
      key_(sketch_.key()),
      target_(sketch_.takes_indices() ? named_target(target) : unchecked_target(target)),
      is_flat_(is_flat) {
  const auto is_matrix = [](const Sketch::Input& x) { return x.kind == Type::Kind::kMatrix; };
  if (std::none_of(sketch_.inputs.begin(), sketch_.inputs.end(), is_matrix)) return;
  // Equal sketches ask for the same, each in variables of its own.
  thread_local Recent<std::pair<std::vector<Expr>, std::vector<InputDemand>>> known(256);
  std::vector<Expr> all;
  std::tie(all, demands_) = known.get(KernelKey(key_, target).bytes(), [&] {
    return std::pair(sketch_.variables, Definition(sketch_, target_, nullptr).demands());
  });
  const auto value_of = [&](const Expr& variable) -> Expr {
    const auto is_it = [&](const Expr& other) { return other.same_as(variable); };
    return values.at(std::find_if(all.begin(), all.end(), is_it) - all.begin());
  };
  for (auto& [input, demand] : demands_) {
    auto* product = std::get_if<LayoutDemand>(&demand);
    if (product == nullptr) continue;
    for (const Expr& size : product->dense_shape) {
      product->request.dense_shape.push_back(
          constant_value(with_variables(size, value_of)).value_or(0));
    }
  }
}

const Plan& Plan::of(const Graph& graph, const std::vector<Order>& orders,
                     const std::string& target) {
  std::string key = target;
  bool is_row_major = true;
  for (size_t input = 0; input < orders.size(); ++input) {
    if (orders[input].empty()) continue;
    is_row_major = false;
    key.push_back(0);
    spell(key, static_cast<int64_t>(input));
    spell(key, Attribute(orders[input]));
  }
  return *graph.contents().plans.get(key, [&] {
    const std::optional<Graph> flat = is_row_major ? flattened(graph) : std::nullopt;
    const Sketch sketch = sketch_for_calls(flat.value_or(graph), orders);
    return std::make_shared<const Plan>(sketch, sketch.values, target, flat.has_value());
  });
}

Parts Plan::parts(const std::vector<Lent>& operands, const Place& place, bool runs,
                  bool is_portable) const {
  Parts parts{demands_, {}};
  parts.answers.reserve(demands_.size());
  for (const auto& [input, demand] : demands_) {
    const SparseMatrix& matrix =
        Derived::placed(*operands[input].matrix, place.target, place.device);
    if (const auto* array = std::get_if<MatrixArray>(&demand)) {
      parts.answers.emplace_back(
          &Derived::array(matrix, *array, runs ? place.device : runtime::Device::cpu()));
      continue;
    }
    const auto& [request, shape, shrinking] = std::get<LayoutDemand>(demand);
    ProductRequest own = request;
    own.may_tune = runs;
    own.is_portable = is_portable;
    parts.answers.emplace_back(std::in_place_type<PreparedProduct>,
                               shrinking ? Derived::shrunk(matrix, *shrinking) : matrix, own);
  }
  return parts;
}

Kernel Plan::kernel(const Definition& definition) const {
  std::vector<tulle::Argument> first(sketch_.variables.begin(), sketch_.variables.end());
  for (const std::optional<tulle::Argument>& argument : definition.input_arguments()) {
    if (argument) first.push_back(*argument);
  }
  return definition.kernel("jit", std::move(first));
}

std::string Parts::recipes() const {
  std::string recipes;
  for (const Part& part : answers) {
    if (const auto* product = std::get_if<PreparedProduct>(&part)) {
      spell(recipes, std::string_view(product->recipe()));
    } else {
      spell(recipes, Type{{}, {}, std::get<const runtime::NDArray*>(part)->dtype()});
    }
  }
  return recipes;
}

const runtime::Function& Plan::function(const Parts& parts) const {
  const std::string recipes = parts.recipes();
  return functions_.get(recipes, [&] {
    return find_or_build_recent(target_, KernelKey(std::string("graph"), key_, recipes),
                                [&] { return kernel(Definition(sketch_, target_, &parts)); });
  });
}

}  // namespace tulle::topi::graph
