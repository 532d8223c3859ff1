#include "tulle/topi/graph/ops.h"

#include <algorithm>
#include <numeric>

#include "graph/operators/parts.h"
#include "shapes.h"

namespace tulle::topi::graph {

std::vector<int> sorted_axes(const std::string& user, const Axes& axes, int rank) {
  const std::vector<bool> listed = axes ? axis_flags(user, *axes, rank) : std::vector(rank, true);
  std::vector<int> found;
  for (int axis = 0; axis < rank; ++axis) {
    if (listed[axis]) found.push_back(axis);
  }
  return found;
}

Value apply(std::string_view name, const std::vector<Argument>& arguments,
            const Attributes& attributes) {
  for (const Argument& argument : arguments) {
    if (const Value* value = argument.value())
      return value->builder().apply(name, arguments, attributes).at(0);
  }
  throw TypeError(std::string(name), ": at least one operand must be a value of a graph");
}

Value operator+(const Argument& a, const Argument& b) { return apply("add", {a, b}); }
Value operator-(const Argument& a, const Argument& b) { return apply("subtract", {a, b}); }
Value operator*(const Argument& a, const Argument& b) { return apply("multiply", {a, b}); }
Value operator/(const Argument& a, const Argument& b) { return apply("divide", {a, b}); }
Value operator==(const Argument& a, const Argument& b) { return apply("equal", {a, b}); }
Value operator!=(const Argument& a, const Argument& b) { return apply("not_equal", {a, b}); }
Value operator<(const Argument& a, const Argument& b) { return apply("less", {a, b}); }
Value operator<=(const Argument& a, const Argument& b) { return apply("less_equal", {a, b}); }
Value operator>(const Argument& a, const Argument& b) { return apply("greater", {a, b}); }
Value operator>=(const Argument& a, const Argument& b) { return apply("greater_equal", {a, b}); }
Value operator&(const Argument& a, const Argument& b) { return apply("bitwise_and", {a, b}); }
Value operator|(const Argument& a, const Argument& b) { return apply("bitwise_or", {a, b}); }
Value operator-(const Value& x) { return apply("negative", {x}); }
Value operator~(const Value& x) { return apply("invert", {x}); }

Value power(const Argument& a, const Argument& b) { return apply("power", {a, b}); }
Value maximum(const Argument& a, const Argument& b) { return apply("maximum", {a, b}); }
Value minimum(const Argument& a, const Argument& b) { return apply("minimum", {a, b}); }

Value where(const Argument& condition, const Argument& x, const Argument& y) {
  return apply("where", {condition, x, y});
}

Value exp(const Value& x) { return apply("exp", {x}); }
Value log(const Value& x) { return apply("log", {x}); }
Value sqrt(const Value& x) { return apply("sqrt", {x}); }
Value tanh(const Value& x) { return apply("tanh", {x}); }
Value relu(const Value& x) { return apply("relu", {x}); }

Value astype(const Value& x, DataType dtype) {
  return x.dtype() == dtype ? x : apply("astype", {x}, {{"dtype", dtype}});
}

Value reduce(std::string_view name, const Value& x, const Axes& axes, bool keep) {
  return apply(name, {x},
               {{"axis", sorted_axes(std::string(name), axes, x.rank())}, {"keepdims", keep}});
}

Value sum(const Value& x, const Axes& axes, bool keep) { return reduce("sum", x, axes, keep); }
Value mean(const Value& x, const Axes& axes, bool keep) { return reduce("mean", x, axes, keep); }

Value softmax(const Value& x, int axis) {
  const std::vector<int> axes{checked_axis("softmax", axis, x.rank())};
  return apply("softmax", {x}, {{"axes", axes}, {"algorithm", "accurate"}});
}

Value matmul(const Value& a, const Value& b, const std::string& reduction) {
  return apply("matmul", {a, b},
               reduction == "sum" ? Attributes() : Attributes{{"reduce", reduction}});
}

Value sddmm(const Value& a, const Value& q, const Value& k) { return apply("sddmm", {a, q, k}); }

Value attention(const Value& a, const Value& q, const Value& k, const Value& v, double scale) {
  return apply("attention", {a, q, k, v, scale});
}

Value transpose(const Value& x, const Axes& axes) {
  std::vector<int> unchanged(x.rank());
  std::iota(unchanged.begin(), unchanged.end(), 0);
  std::vector<int> order = axes.value_or(std::vector(unchanged.rbegin(), unchanged.rend()));
  if (sorted_axes("transpose", order, x.rank()) != unchanged)
    throw ValueError("transpose: axes must list all ", x.rank(), " axes, but has ", order.size());
  for (int& axis : order) axis = checked_axis("transpose", axis, x.rank());
  if (order == unchanged) return x;
  return x.is_sparse() ? apply("sparse_transpose", {x})
                       : apply("transpose", {x}, {{"axes", order}});
}

Value reshape(const Value& x, const std::vector<int64_t>& shape) {
  return apply("reshape", {x}, {{"shape", shape}});
}

Value expand_dims(const Value& x, const std::vector<int>& axes) {
  if (axes.empty()) return x;
  const int rank = x.rank() + static_cast<int>(axes.size());
  return apply("expand_dims", {x}, {{"axes", sorted_axes("expand_dims", axes, rank)}});
}

Value squeeze(const Value& x, const std::vector<int>& axes) {
  if (axes.empty()) return x;
  return apply("squeeze", {x}, {{"axis", sorted_axes("squeeze", axes, x.rank())}});
}

Value concatenate(const std::vector<Value>& parts, int axis) {
  if (parts.empty()) throw ValueError("concatenate: there are no parts");
  return apply("concatenate", {parts.begin(), parts.end()},
               {{"axis", checked_axis("concatenate", axis, parts[0].rank())}});
}

Value take(const Value& x, const Value& indices, std::optional<int> axis) {
  if (axis) axis = checked_axis("take", *axis, x.rank());
  return apply("take", {x, indices}, {{"axis", axis}});
}

Value zeros_like(const Value& x) {
  return apply("full_like", {x}, {{"value", 0}, {"dtype", x.dtype()}});
}

Value ones_like(const Value& x) {
  return apply("full_like", {x}, {{"value", 1}, {"dtype", x.dtype()}});
}

Value values(const Value& matrix) { return apply("values", {matrix}); }

Value with_values(const Value& matrix, const Value& values) {
  return apply("with_values", {matrix, values});
}

Value to_dense(const Value& x) { return x.is_sparse() ? apply("to_dense", {x}) : x; }

}  // namespace tulle::topi::graph
