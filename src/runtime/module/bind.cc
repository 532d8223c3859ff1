// Binds arrays to a function's inputs.
#include <algorithm>
#include <map>

#include "runtime/arrays/layout.h"
#include "runtime/program.h"
#include "tulle/base/error.h"

namespace tulle::runtime {
namespace {

/// The position, among the first `count` parameters, of the one that `key` names.
int position_of(const std::variant<int, std::string>& key, const plan::Function& function,
                int count) {
  if (const int* position = std::get_if<int>(&key)) {
    if (*position >= 0 && *position < count) return *position;
    throw ValueError("bind: ", function.name, " has no parameter at position ", *position,
                     " (it has ", count, ", counted from 0)");
  }
  const auto& name = std::get<std::string>(key);
  std::vector<int> found;
  std::string names;
  for (int i = 0; i < count; ++i) {
    if (function.parameters[i].name == name) found.push_back(i);
    names += (i > 0 ? ", " : "") + function.parameters[i].name;
  }
  if (found.size() == 1) return found[0];
  throw ValueError("bind: ", function.name, found.empty() ? " has no parameter" : " has several",
                   " named '", name, "' (its parameters: ", names,
                   "). Give a name that occurs once, or a position");
}

/// Lengths that depend on other arguments are checked by each call.
void check_fit(const NDArray& array, const plan::Parameter& parameter, const std::string& label) {
  if (parameter.kind != plan::Parameter::Kind::kInput) {
    throw ValueError(label, " is not an input array, so it cannot be a constant");
  }
  if (array.dtype() != parameter.dtype.stored()) {
    throw TypeError(label, " must have dtype ", parameter.dtype.stored(), ", but has ",
                    array.dtype());
  }
  if (array.shape().size() != parameter.shape.size()) {
    throw ValueError(label, " must have rank ", parameter.shape.size(), ", but has rank ",
                     array.rank());
  }
  for (int axis = 0; axis < array.rank(); ++axis) {
    const plan::Expr& length = parameter.shape[axis].value;
    if (length.op != plan::Expr::Op::kConstant || length.value == array.shape()[axis]) continue;
    throw ValueError(label, " must have length ", length.value, " on axis ", axis,
                     ", but its shape is ", format_tuple(array.shape().data(), array.rank()));
  }
  if (parameter.alignment > kConstantAlignment) {
    throw ValueError(label, " must be aligned to ", parameter.alignment,
                     " bytes, but constants are aligned to ", kConstantAlignment);
  }
}

/// Parameters name their own slots, so the plan and the kernels do not notice.
void move_to_end(std::vector<plan::Parameter>& parameters, int position) {
  std::rotate(parameters.begin() + position, parameters.begin() + position + 1, parameters.end());
  const int last = static_cast<int>(parameters.size()) - 1;
  for (plan::Parameter& parameter : parameters) {
    for (int32_t& other : parameter.in_place) {
      other = other == position ? last : other - (other > position);
    }
  }
}

}  // namespace

Module Module::bind(const std::vector<Binding>& constants, const std::string& function) const {
  const Function chosen = function.empty() ? entry_ : get_function(function);
  const plan::Function& plan = *chosen.plan_;
  std::map<int, NDArray> arrays;
  for (const Binding& binding : constants) {
    const int position = position_of(binding.parameter, plan, chosen.parameter_count());
    const std::string label = "bind: " + chosen.argument_label(position);
    check_fit(binding.array, plan.parameters[position], label);
    if (!arrays.emplace(position, binding.array).second) throw ValueError(label, " is given twice");
  }

  Program bound = program();
  const size_t index = &plan - program().functions.data();
  int moved = 0;
  for (const auto& [position, array] : arrays) {
    move_to_end(bound.functions[index].parameters, position - moved++);
    bound.constants[index].push_back(std::make_shared<Constant>(array.copy(Device::cpu())));
  }
  return make_module(std::move(bound));
}

}  // namespace tulle::runtime
