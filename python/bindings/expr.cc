// Scalar expressions. tulle/expr.py checks and converts the arguments.
#include "tulle/ir/expr.h"

#include <pybind11/stl.h>

#include <map>

#include "bindings.h"
#include "tulle/base/error.h"

namespace tulle::python {
namespace {

/// Applies an operator or a math function, by name.
Expr operate(const std::string& name, const std::vector<Expr>& operands) {
  using In = const Expr&;
  static const std::map<std::string, Expr (*)(In)> unary = {
      {"negate", [](In a) { return -a; }},
      {"~", [](In a) { return ~a; }},
      {"to_index", &to_index},
      {"conj", &conjugate},
      {"real", &real_part},
      {"imag", &imaginary_part},
  };
  static const std::map<std::string, Expr (*)(In, In)> binary = {
      {"+", [](In a, In b) { return a + b; }},
      {"-", [](In a, In b) { return a - b; }},
      {"*", [](In a, In b) { return a * b; }},
      {"/", [](In a, In b) { return a / b; }},
      {"%", [](In a, In b) { return a % b; }},
      {"==", [](In a, In b) { return a == b; }},
      {"!=", [](In a, In b) { return a != b; }},
      {"<", [](In a, In b) { return a < b; }},
      {"<=", [](In a, In b) { return a <= b; }},
      {">", [](In a, In b) { return a > b; }},
      {">=", [](In a, In b) { return a >= b; }},
      {"&", [](In a, In b) { return a & b; }},
      {"|", [](In a, In b) { return a | b; }},
      {"^", [](In a, In b) { return a ^ b; }},
      {"<<", [](In a, In b) { return a << b; }},
      {">>", [](In a, In b) { return a >> b; }},
      {"all", [](In a, In b) { return a && b; }},
      {"any", [](In a, In b) { return a || b; }},
      {"//", &floor_div},
      {"truncdiv", &trunc_div},
      {"truncmod", &trunc_mod},
      {"min", &min},
      {"max", &max},
      {"complex", &make_complex},
  };
  if (const auto found = unary.find(name); found != unary.end()) {
    return found->second(operands.at(0));
  }
  if (const auto found = binary.find(name); found != binary.end()) {
    return found->second(operands.at(0), operands.at(1));
  }
  if (name == "select") return select(operands.at(0), operands.at(1), operands.at(2));
  return math(name, operands);
}

/// The Python number that a constant stands for, or None. A literal prints with all its digits.
py::object number_of(const Expr& value) {
  if (value.type() == DataType::unsigned_int(64) && constant_value(value != 0)) {
    const std::string digits = concat(value);
    if (digits.find_first_not_of("0123456789") == std::string::npos)
      return py::int_(py::str(digits));
  }
  if (!value.type().is_float()) return py::cast(constant_value(value));
  // A variable may be called "inf", but only a literal's negation prints as a number.
  const auto negated =
      py::reinterpret_steal<py::object>(PyNumber_Float(py::str(concat(-value)).ptr()));
  if (negated) return -negated;
  PyErr_Clear();
  return py::none();
}

template <typename Number>
Expr typed_constant(const std::string& dtype, Number value) {
  return constant(DataType::parse(dtype), value);
}

const Registration registration(Layer::kIr, [](py::module_& core) {
  py::class_<Expr>(core, "Expr")
      .def(py::init<int64_t>())
      .def(py::init<double>())
      .def("dtype", [](const Expr& value) { return value.type().stored().name(); })
      .def("identity", [](const Expr& value) { return reinterpret_cast<uintptr_t>(value.get()); })
      .def("text", [](const Expr& value) { return concat(value); })
      .def("cast", [](const Expr& value,
                      const std::string& dtype) { return cast(DataType::parse(dtype), value); })
      .def("number", &number_of)
      .def("provably_equal", &provably_equal);

  core.def("operate", &operate);
  core.def("constant", &typed_constant<int64_t>);
  core.def("constant", &typed_constant<uint64_t>);
  core.def("constant", &typed_constant<double>);
  core.def("min_value", [](const std::string& dtype) { return min_value(DataType::parse(dtype)); });
  core.def("max_value", [](const std::string& dtype) { return max_value(DataType::parse(dtype)); });
  core.def("var", [](const std::string& name, const std::string& dtype) {
    return var(name, DataType::parse(dtype));
  });
  core.def("size_var", &size_var);
  core.def("thread_count", &thread_count);
});

}  // namespace
}  // namespace tulle::python
