// A graph as a module with its weights inside.
#include <algorithm>

#include "graph/constant_panels.h"
#include "graph/lending.h"
#include "graph/plan.h"
#include "graph/spelling.h"
#include "shapes.h"
#include "tulle/driver/cache.h"

namespace tulle::topi::graph {
namespace {

using runtime::NDArray;

/// The position of an array among the inputs.
int array_input(const Value& value, const Builder& graph, const char* role) {
  if (&value.builder() != &graph || !value.ref().is_input() ||
      value.type().kind != Type::Kind::kArray) {
    throw ValueError("compile: ", role, " must be an array among the inputs of the graph");
  }
  return value.ref().position;
}

/// The value that the operands give each variable of the sketch.
std::vector<int64_t> example_values(const Sketch& sketch, const std::vector<NamedAxis>& free,
                                    const std::vector<Lent>& operands) {
  std::vector<int64_t> values = sketch.values;
  for (const NamedAxis& axis : free) {
    for (size_t i = 0; i < values.size(); ++i) {
      if (sketch.inputs[axis.input].sizes[axis.axis].same_as(sketch.variables[i]))
        values[i] = operands[axis.input].value.as_tensor().shape[axis.axis];
    }
  }
  return values;
}

/// The numbers that a module holds as constants.
std::string spelled(const std::vector<std::optional<runtime::Value>>& numbers) {
  std::string bytes;
  for (const std::optional<runtime::Value>& number : numbers) {
    if (!number) continue;
    spell(bytes, Attribute(number->as_float()));
    spell(bytes, number->is_integer() ? number->as_int() : 0);
  }
  return bytes;
}

/// A module, before it is built.
struct Assembly {
  Kernel kernel;
  const Target& target;
  std::vector<runtime::Binding> bindings;
  /// Spells all that `kernel` depends on.
  KernelKey key;
};

Assembly assemble(const std::vector<Value>& arguments, const std::vector<Value>& outputs,
                  const ModuleOptions& options, const std::vector<Lent>& operands) {
  Builder& builder = builder_of(outputs);
  const Graph graph = builder.graph(outputs);
  if (std::any_of(outputs.begin(), outputs.end(), std::mem_fn(&Value::is_sparse)))
    throw TypeError(options.name, " returns a sparse matrix, but a module gives arrays");
  // The arguments, and then the arrays that become constants.
  std::vector<int> order;
  const auto is_listed = [&](int input) { return std::count(order.begin(), order.end(), input); };
  for (const Value& argument : arguments) {
    order.push_back(array_input(argument, builder, "each argument"));
    if (is_listed(order.back()) > 1) throw ValueError("compile: an argument is listed twice");
  }
  std::vector<NamedAxis> free;
  for (const auto& [value, axis, name, typical] : options.free_axes) {
    const int input = array_input(value, builder, "that which has a free axis");
    if (is_listed(input) == 0) throw ValueError("compile: only an argument can have a free axis");
    const int d = checked_axis("compile", axis, value.rank());
    free.push_back({input, d, name, typical.value_or(value.type().shape[d])});
  }
  check_operands(graph, operands, free);

  Sketch sketch =
      sketch_for_module(graph, free, builder.state().read_lengths, options.may_fix_axes);
  for (size_t i = 0; i < std::min(options.input_names.size(), sketch.inputs.size()); ++i)
    sketch.inputs[i].name = options.input_names[i];
  const Place place = place_for(operands, options.target);
  const Plan plan(sketch, example_values(sketch, free, operands), place.target);
  const Parts parts = plan.parts(operands, place, false, options.is_portable);

  std::vector<NDArray> constants;
  std::vector<std::optional<runtime::Value>> numbers(operands.size());
  for (int input = 0; input < graph.input_count(); ++input) {
    const Type::Kind kind = sketch.inputs[input].kind;
    const runtime::Value& value = operands[input].value;
    if (kind == Type::Kind::kNumber) numbers[input] = value;
    if (kind != Type::Kind::kArray || is_listed(input) != 0) continue;
    order.push_back(input);
    constants.push_back(NDArray::borrow(value.as_tensor(), nullptr, value.access()));
    if (!constants.back().device().is_cpu())
      constants.back() = constants.back().copy(runtime::Device::cpu());
    const Panels panels = panels_for(graph, sketch, input, plan.target());
    if (panels.width > 0) constants.back() = in_panels(constants.back(), panels);
    sketch.inputs[input].panels = panels;
  }
  for (const Part& part : parts.answers) {
    const auto* product = std::get_if<PreparedProduct>(&part);
    const std::vector<NDArray> arrays =
        product != nullptr ? product->constants() : std::vector{*std::get<const NDArray*>(part)};
    constants.insert(constants.end(), arrays.begin(), arrays.end());
  }

  const Definition definition(sketch, plan.target(), &parts, numbers);
  std::vector<tulle::Argument> parameters;
  for (const int input : order) {
    if (const auto& argument = definition.input_arguments()[input]) parameters.push_back(*argument);
  }
  std::vector<runtime::Binding> bindings;
  for (const NDArray& array : constants)
    bindings.push_back({static_cast<int>(arguments.size() + bindings.size()), array});
  parameters.insert(parameters.end(), sketch.conditions.begin(), sketch.conditions.end());
  return {definition.kernel(options.name, parameters), plan.target(), bindings,
          KernelKey(std::string("module"), sketch.key(), parts.recipes(), options.name, order,
                    spelled(numbers))};
}

}  // namespace

runtime::Module compile(const std::vector<Value>& arguments, const std::vector<Value>& outputs,
                        const ModuleOptions& options, const std::vector<Lent>& operands) {
  const Assembly assembly = assemble(arguments, outputs, options, operands);
  const Target& target = assembly.target;
  const auto lower = [kernel = assembly.kernel, &target] { return kernel.lower(target); };
  return build_cached(assembly.key.bytes(), target, lower).bind(assembly.bindings);
}

Description describe(const std::vector<Value>& arguments, const std::vector<Value>& outputs,
                     const ModuleOptions& options, const std::vector<Lent>& operands) {
  const Assembly assembly = assemble(arguments, outputs, options, operands);
  return describe(assembly.kernel, assembly.target);
}

runtime::Module compile(const std::vector<Value>& arguments, const std::vector<Value>& outputs,
                        const ModuleOptions& options) {
  return compile(arguments, outputs, options, lent_operands(builder_of(outputs)));
}

}  // namespace tulle::topi::graph
