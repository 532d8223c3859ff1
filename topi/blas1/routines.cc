#include "blas1/routines.h"

#include <map>

#include "expect.h"
#include "shapes.h"
#include "tulle/base/process.h"
#include "tulle/topi/blas1.h"
#include "tulle/topi/reductions.h"

namespace tulle::topi::blas1 {
namespace {

using Values = const std::vector<Expr>&;
using Operands = const std::vector<Operand>&;

Expr scaled(Values v) { return v[0] * v[1]; }
Expr scaled_sum(Values v) { return v[0] * v[1] + v[2]; }
Expr blend(Values v) { return select(v[2] == 0, v[0] * v[1], v[0] * v[1] + v[2] * v[3]); }

/// Applies `formula` in the working type of the last operand, a vector, and rounds once.
template <Expr (*formula)(Values)>
Tensor combination(const std::string& name, Operands operands) {
  const DataType type = std::get<Tensor>(operands.back()).dtype();
  const auto element = [&](std::vector<Expr> values) {
    for (Expr& value : values) value = cast(working_type(type), value);
    return cast(type, formula(values));
  };
  return map_elements(operands, element, name);
}

Tensor inner_product(const std::string& name, Operands operands) {
  const DataType type = std::get<Tensor>(operands[0]).dtype();
  const auto term = [&](Values v) {
    return cast(total_type(type), v[0]) * cast(total_type(type), v[1]);
  };
  const Tensor total = reduce_sum(map_elements(operands, term, name + ".terms"));
  return total.dtype() == type ? total : cast_elements(total, type);
}

template <Tensor (*reduction)(const Tensor&, const Over&)>
Tensor over_all(const std::string&, Operands operands) {
  return reduction(std::get<Tensor>(operands[0]), {});
}

/// `x` is the first vector, which may be `operand` itself.
void check_vector(const std::string& name, const char* role, const Operand& operand,
                  const Tensor* x) {
  const Tensor* vector = std::get_if<Tensor>(&operand);
  if (vector == nullptr) throw TypeError(name, ": ", role, " must be an array, but is a number");
  expect_rank(name, role, *vector, 1);
  const DataType type = vector->dtype();
  if (!type.is_float() && !(name == "sum" && type.is_integer()))
    throw TypeError(name, ": ", role, " must have a floating dtype, but has ", type);
  if (type != x->dtype())
    throw TypeError(name, ": x has dtype ", x->dtype(), ", but ", role, " has ", type);
  expect_same(name, "the length of x", x->shape()[0], "that of y", vector->shape()[0]);
}

}  // namespace

const Routine& find_routine(const std::string& name, size_t operands) {
  const auto& routines = made_once([] {
    return std::map<std::string, Routine>{
        {"scale", {{"alpha", "x"}, false, combination<scaled>}},
        {"axpy", {{"alpha", "x", "y"}, false, combination<scaled_sum>}},
        {"axpby", {{"alpha", "x", "beta", "y"}, false, combination<blend>}},
        {"add", {{"x", "y"}, false, elementwise}},
        {"subtract", {{"x", "y"}, false, elementwise}},
        {"multiply", {{"x", "y"}, false, elementwise}},
        {"divide", {{"x", "y"}, false, elementwise}},
        {"dot", {{"x", "y"}, true, inner_product}},
        {"sum", {{"x"}, true, over_all<reduce_sum>}},
        {"nrm1", {{"x"}, true, over_all<norm1>}},
        {"nrm2", {{"x"}, true, over_all<norm2>}},
    };
  });
  const auto found = routines.find(name);
  if (found == routines.end()) throw ValueError("there is no level 1 routine '", name, "'");
  const size_t arity = found->second.parameters.size();
  if (operands != arity) throw TypeError(name, " takes ", arity, " operand(s), but got ", operands);
  return found->second;
}

Tensor define(const std::string& name, const std::vector<Operand>& operands) {
  const Routine& routine = find_routine(name, operands.size());
  const Tensor* x = nullptr;
  for (size_t i = 0; i < operands.size(); ++i) {
    const char* role = routine.parameters[i];
    const Tensor* tensor = std::get_if<Tensor>(&operands[i]);
    if (is_vector(role)) {
      if (x == nullptr) x = tensor;
      check_vector(name, role, operands[i], x);
    } else if (tensor != nullptr) {
      expect_rank(name, role, *tensor, 0);
    }
  }
  return routine.define(name, operands);
}

}  // namespace tulle::topi::blas1
