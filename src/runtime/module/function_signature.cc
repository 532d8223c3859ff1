// What a caller can ask of a function without running it: its parameters and its outputs' shapes.
#include <algorithm>
#include <optional>

#include "runtime/arrays/layout.h"
#include "runtime/call/arguments.h"
#include "runtime/call/call.h"
#include "runtime/call/evaluate.h"
#include "runtime/program.h"
#include "tulle/base/error.h"

namespace tulle::runtime {
namespace {

using Kind = plan::Parameter::Kind;

/// Finds the size variables from the inputs alone.
class SizeSolver {
 public:
  explicit SizeSolver(const plan::Function& function)
      : function_(function), frame_(function.slot_count), known_(function.slot_count) {}

  void add_input(int position, const Value& value) {
    parameter(position).kind == Kind::kScalar ? add_scalar(position, value)
                                              : add_array(position, value);
  }

  /// It was checked when it was bound, but for the lengths that other arguments have a say in.
  void add_constant(int position, const DLTensor& tensor) {
    const plan::Parameter& wanted = parameter(position);
    for (int axis = 0; axis < tensor.ndim; ++axis) {
      if (wanted.shape[axis].value.op != plan::Expr::Op::kConstant)
        lengths_.push_back({position, axis, tensor.shape[axis]});
      set(wanted.slot + 1 + axis, tensor.shape[axis]);
    }
  }

  /// A call takes each size from the first argument that has it, which may be an output. Such a
  /// size has to be found in a later input.
  void solve() {
    do {
      for (const plan::Assign& binding : function_.bindings) {
        if (!known_[binding.slot] && open_slots(binding.value).empty()) {
          set(binding.slot, value_of(binding.value));
        }
      }
    } while (std::any_of(lengths_.begin(), lengths_.end(),
                         [&](const Length& length) { return solve_for_open_size(length); }));
    for (const Length& length : lengths_) check(length);
    for (const plan::Step& step : function_.steps) {
      const auto* require = std::get_if<plan::Require>(&step.action);
      if (require == nullptr) break;
      check(*require);
    }
  }

  Shape shape_of(int position) const {
    Shape shape;
    for (const plan::Expected& length : parameter(position).shape) {
      if (!open_slots(length.value).empty()) {
        fail<ValueError>(position, "has length ", length.text, " on axis ", shape.size(),
                         ", which the inputs do not determine");
      }
      shape.push_back(value_of(length.value));
      if (shape.back() < 0) {
        fail<ValueError>(position, "would have the negative length ", length.text, " = ",
                         shape.back(), " on axis ", shape.size() - 1);
      }
    }
    return shape;
  }

 private:
  struct Length {
    int position;
    int axis;
    int64_t found;
  };

  const plan::Parameter& parameter(int position) const { return function_.parameters[position]; }
  const plan::Expected& expected(const Length& length) const {
    return parameter(length.position).shape[length.axis];
  }
  int64_t value_of(const plan::Expr& expr) const {
    return evaluate(expr, frame_.data(), function_);
  }

  void set(plan::Slot slot, int64_t value) {
    frame_[slot] = value;
    known_[slot] = true;
  }

  template <typename Exception, typename... Parts>
  [[noreturn]] void fail(int position, const Parts&... parts) const {
    throw Exception(function_.name, ": ", describe_argument(function_, position), " ", parts...);
  }

  void add_scalar(int position, const Value& value) {
    const DataType dtype = parameter(position).dtype;
    if (!value.is_integer() && !(dtype.is_float() && value.kind() == Value::Kind::kFloat)) {
      fail<TypeError>(position, "must be a scalar of dtype ", dtype.stored(), ", but is ",
                      value.describe());
    }
    if (!dtype.is_float()) set(parameter(position).slot, value.as_int());
  }

  void add_array(int position, const Value& value) {
    const plan::Parameter& wanted = parameter(position);
    const DataType dtype = wanted.dtype.stored();
    if (value.kind() != Value::Kind::kArray || from_dl_type(value.as_tensor().dtype) != dtype) {
      fail<TypeError>(position, "must be an array of dtype ", dtype, ", but is ", value.describe());
    }
    const DLTensor& tensor = value.as_tensor();
    if (tensor.ndim != static_cast<int>(wanted.shape.size())) {
      fail<ValueError>(position, "must have rank ", wanted.shape.size(), ", but has rank ",
                       tensor.ndim);
    }
    if (tensor.ndim > 0 && tensor.shape == nullptr) {
      fail<ValueError>(position, "has a null shape pointer");
    }
    if (!checked_size(tensor.shape, tensor.ndim)) {
      fail<ValueError>(position, "has shape ", format_tuple(tensor.shape, tensor.ndim),
                       ", which no array can have");
    }
    for (int axis = 0; axis < tensor.ndim; ++axis) {
      set(wanted.slot + 1 + axis, tensor.shape[axis]);
      lengths_.push_back({position, axis, tensor.shape[axis]});
    }
  }

  /// Each once.
  std::vector<plan::Slot> open_slots(const plan::Expr& expr,
                                     std::vector<plan::Slot> slots = {}) const {
    const auto slot = static_cast<plan::Slot>(expr.value);
    if (expr.op == plan::Expr::Op::kSlot && !known_[slot] &&
        std::count(slots.begin(), slots.end(), slot) == 0) {
      slots.push_back(slot);
    }
    for (const plan::Expr& operand : expr.args) slots = open_slots(operand, std::move(slots));
    return slots;
  }

  /// Treats the length as linear in its one open size, and keeps the answer only if it is right.
  bool solve_for_open_size(const Length& length) {
    const plan::Expr& expr = expected(length).value;
    const std::vector<plan::Slot> open = open_slots(expr);
    if (open.size() != 1) return false;
    const auto at = [&](int64_t size) {
      frame_[open[0]] = size;
      return try_evaluate(expr, frame_.data());
    };
    const std::optional<int64_t> at_zero = at(0);
    const std::optional<int64_t> at_one = at(1);
    int64_t slope = 0;
    int64_t distance = 0;
    if (!at_zero || !at_one || __builtin_sub_overflow(*at_one, *at_zero, &slope) || slope == 0 ||
        __builtin_sub_overflow(length.found, *at_zero, &distance) ||
        at(distance / slope) != length.found) {
      return false;
    }
    known_[open[0]] = true;
    return true;
  }

  void check(const Length& length) const {
    const plan::Expected& wanted = expected(length);
    if (!open_slots(wanted.value).empty()) return;
    const int64_t value = value_of(wanted.value);
    if (value == length.found) return;
    const bool is_literal = wanted.text.empty() || wanted.text == std::to_string(value);
    fail<ValueError>(length.position, "must have length ", is_literal ? "" : wanted.text + " = ",
                     value, " on axis ", length.axis, ", but has ", length.found);
  }

  void check(const plan::Require& require) const {
    if (!open_slots(require.condition).empty() || value_of(require.condition) != 0) return;
    std::vector<int64_t> values;
    for (const plan::Expr& value : require.values) values.push_back(value_of(value));
    fail_check(function_, require.message, values.data(), values.size());
  }

  const plan::Function& function_;
  std::vector<int64_t> frame_;
  std::vector<bool> known_;
  std::vector<Length> lengths_;
};

Parameter::Kind public_kind(Kind kind) {
  if (kind == Kind::kScalar) return Parameter::Kind::kScalar;
  return kind == Kind::kInput ? Parameter::Kind::kInput : Parameter::Kind::kOutput;
}

}  // namespace

std::vector<Parameter> Function::signature() const {
  std::vector<Parameter> parameters;
  for (int position = 0; position < parameter_count(); ++position) {
    const plan::Parameter& parameter = plan_->parameters[position];
    parameters.push_back({parameter.name, public_kind(parameter.kind), parameter.dtype.stored()});
    for (const plan::Expected& length : parameter.shape) {
      parameters.back().shape.push_back(length.text);
    }
  }
  return parameters;
}

std::vector<Shape> Function::output_shapes(const Value* inputs, int count) const {
  std::vector<int> input_positions;
  std::vector<int> output_positions;
  std::string names;
  for (int position = 0; position < parameter_count(); ++position) {
    const plan::Parameter& parameter = plan_->parameters[position];
    const bool is_output = parameter.kind == Kind::kOutput;
    (is_output ? output_positions : input_positions).push_back(position);
    if (!is_output) names += (names.empty() ? "" : ", ") + parameter.name;
  }
  const size_t expected = input_positions.size();
  if (static_cast<size_t>(count) != expected) {
    throw TypeError(name(), ": takes ", expected, expected == 1 ? " input" : " inputs", " (", names,
                    "), but got ", count);
  }

  SizeSolver solver(*plan_);
  for (int i = 0; i < count; ++i) solver.add_input(input_positions[i], inputs[i]);
  int position = parameter_count();
  for (const auto& constant : program_->constants_of(*plan_)) {
    solver.add_constant(position++, constant->host().tensor());
  }
  solver.solve();

  std::vector<Shape> shapes;
  for (const int output : output_positions) shapes.push_back(solver.shape_of(output));
  return shapes;
}

}  // namespace tulle::runtime
