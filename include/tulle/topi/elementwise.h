// Element-wise operators, which broadcast. docs/operators.md lists them.
//
// Types promote as for Expr. Only the constant length 1 broadcasts; other lengths must be provably
// equal. An operator on float16 or bfloat16 rounds once.
#pragma once

#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "tulle/te/tensor.h"

namespace tulle::topi {

/// A tensor, or one value that stands for every element.
using Operand = std::variant<Tensor, Expr>;

/// The shape that all of `shapes` broadcast to. `user` starts the message if there is none.
Shape broadcast_shape(const std::vector<Shape>& shapes, const std::string& user);
/// The subscripts, in an operand of this shape, of the element `at` of the broadcast result.
std::vector<Expr> broadcast_subscripts(const Shape& shape, const std::vector<Expr>& at);

/// Applies `function` to the operands' matching elements.
Tensor map_elements(const std::vector<Operand>& operands,
                    const std::function<Expr(const std::vector<Expr>&)>& function,
                    const std::string& name);

/// Applies the operator that Python's topi or topi.nn calls `name`, as in
/// `elementwise("add", {x, Expr(1)})`. "gelu_tanh" is the approximate gelu.
Tensor elementwise(const std::string& name, const std::vector<Operand>& operands);
/// The same operator on single values.
Expr elementwise_value(const std::string& name, const std::vector<Expr>& values);

Tensor cast_elements(const Tensor& x, DataType type);

/// x where it is positive, else x times the `slope` of its position along `axis`.
Tensor prelu(const Tensor& x, const Tensor& slope, int axis = 1);

}  // namespace tulle::topi
