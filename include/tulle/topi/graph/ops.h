// The usual operators of a graph, with the meanings that docs/ops.md gives them. They take sparse
// values wherever Python's do. `apply` reaches all the others by name.
#pragma once

#include "tulle/topi/graph/builder.h"

namespace tulle::topi::graph {

/// The first result of an operator, as in `apply("arctan2", {y, x})`. At least one argument is a
/// Value.
Value apply(std::string_view name, const std::vector<Argument>& arguments,
            const Attributes& attributes = {});

Value operator+(const Argument& a, const Argument& b);
Value operator-(const Argument& a, const Argument& b);
Value operator*(const Argument& a, const Argument& b);
Value operator/(const Argument& a, const Argument& b);
Value operator==(const Argument& a, const Argument& b);
Value operator!=(const Argument& a, const Argument& b);
Value operator<(const Argument& a, const Argument& b);
Value operator<=(const Argument& a, const Argument& b);
Value operator>(const Argument& a, const Argument& b);
Value operator>=(const Argument& a, const Argument& b);
Value operator&(const Argument& a, const Argument& b);
Value operator|(const Argument& a, const Argument& b);
Value operator-(const Value& x);
Value operator~(const Value& x);

Value power(const Argument& a, const Argument& b);
Value maximum(const Argument& a, const Argument& b);
Value minimum(const Argument& a, const Argument& b);
Value where(const Argument& condition, const Argument& x, const Argument& y);
Value exp(const Value& x);
Value log(const Value& x);
Value sqrt(const Value& x);
Value tanh(const Value& x);
Value relu(const Value& x);
/// `x` itself, if it has that type.
Value astype(const Value& x, DataType dtype);

/// Negative ones count from the end. Absent for all.
using Axes = std::optional<std::vector<int>>;

/// `name` is that of a reduction: "sum", "prod", "mean", "min", "max", "argmin", "argmax", "all" or
/// "any".
Value reduce(std::string_view name, const Value& x, const Axes& axes = {}, bool keep = false);
Value sum(const Value& x, const Axes& axes = {}, bool keep = false);
Value mean(const Value& x, const Axes& axes = {}, bool keep = false);
Value softmax(const Value& x, int axis = -1);

/// One of the two may be sparse. With a sparse `a`, `reduction` may be "mean", "max" or "min".
Value matmul(const Value& a, const Value& b, const std::string& reduction = "sum");
/// The matrix with the pattern of `a` whose entry (i, j) is a[i, j] * (q[i] · k[j]).
Value sddmm(const Value& a, const Value& q, const Value& k);
/// softmax(sddmm(a, q, k) * scale) · v.
Value attention(const Value& a, const Value& q, const Value& k, const Value& v, double scale);

Value transpose(const Value& x, const Axes& axes = {});
/// One length may be -1, for what is left.
Value reshape(const Value& x, const std::vector<int64_t>& shape);
/// Inserts axes of length 1, at these places of the result.
Value expand_dims(const Value& x, const std::vector<int>& axes);
Value squeeze(const Value& x, const std::vector<int>& axes);
Value concatenate(const std::vector<Value>& parts, int axis = 0);
Value take(const Value& x, const Value& indices, std::optional<int> axis = {});
Value zeros_like(const Value& x);
Value ones_like(const Value& x);

/// The stored values of a sparse matrix, as a vector.
Value values(const Value& matrix);
Value with_values(const Value& matrix, const Value& values);
Value to_dense(const Value& x);

}  // namespace tulle::topi::graph
