// The inputs of a trace.
#include "array_interop.h"
#include "gil.h"
#include "recorder.h"
#include "tensors.h"

namespace tulle::python {

using graph::Type;
using graph::Value;

const py::list& Recording::operands() {
  // Operators add the numbers and the matrices that they need themselves.
  for (auto input = static_cast<int>(operands_.size()); input < input_count(); ++input) {
    const auto* matrix = std::get_if<topi::SparseMatrix>(&operand(input));
    const py::handle matrices = reinterpret_cast<PyObject*>(graph_classes().matrix);
    operands_.append(matrix != nullptr ? matrices.attr("_wrap")(*matrix)
                                       : from_number(std::get<runtime::Value>(operand(input))));
  }
  return operands_;
}

Value Recording::add(py::handle operand, Type type) {
  graph::Operand own;
  if (type.is_matrix()) own = native_of(operand).cast<const topi::SparseMatrix&>();
  if (type.kind == Type::Kind::kNumber) own = to_literal(operand).number;
  is_plain_ &= type.kind != Type::Kind::kArray || is_plain_numpy(operand);
  operands();
  const Value value = input(std::move(type), std::move(own));
  operands_.append(operand);
  return value;
}

std::optional<Value> Recording::add_plain(py::handle array) {
  if (auto form = plain_numpy_form(array))
    return add(array, {Type::Kind::kArray, std::move(form->first), form->second});
  const std::optional<DLTensor> tensor = TensorReader().describe(array);
  const std::optional<DataType> dtype =
      tensor ? runtime::from_dl_type(tensor->dtype) : std::nullopt;
  if (!tensor || !dtype) return {};
  return add(array, {Type::Kind::kArray, {tensor->shape, tensor->shape + tensor->ndim}, *dtype});
}

std::optional<Value> Recording::lift_plain(py::handle operand, py::handle watch) {
  static const py::handle note = interned("note");
  static const py::handle check = interned("check");
  static const py::handle edges = interned("_parallel_edges");
  const bool is_matrix = Py_TYPE(operand.ptr()) == graph_classes().matrix;
  if (const auto known = known_.find(operand.ptr()); known != known_.end()) {
    if (watch && !is_matrix) watch.attr(check)(known->second);
    return Value(*this, {graph::Ref::kInput, known->second});
  }
  std::optional<Value> value;
  if (!is_matrix) {
    value = add_plain(operand);
    if (value && watch) watch.attr(note)(value->ref().position, operand);
  } else if (operand.attr(edges).is_none()) {
    operands();
    value = input(native_of(operand).cast<const topi::SparseMatrix&>());
    operands_.append(operand);
  }
  if (value) known_.emplace(operand.ptr(), value->ref().position);
  return value;
}

std::optional<runtime::Value> Recording::known_number(int input) {
  if (const std::optional<runtime::Value> number = Builder::known_number(input)) return number;
  const AcquiredGil gil;
  const py::object number = self_.attr("_known_number")(input);
  return number.is_none() ? std::nullopt : std::optional(to_literal(number).number);
}

std::pair<Value, Value> Recording::aligned(const graph::Alignment& alignment) {
  const auto& [first, second, intersects] = alignment;
  const py::tuple both = self_.attr("_aligned")(operands()[first.input], operands()[second.input],
                                                first.transposed, second.transposed, intersects);
  return {value_of(both[0]), value_of(both[1])};
}

bool Recording::widens_for_integers() {
  return is_plain_ || self_.attr("_promotes_as_numpy")().cast<bool>();
}

}  // namespace tulle::python
