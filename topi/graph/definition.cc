#include "graph/definition.h"

#include <algorithm>

#include "graph/constant_panels.h"
#include "tulle/topi/transform.h"

namespace tulle::topi::graph {
namespace {

DataType carrier_of(DataType dtype) {
  if (dtype.is_inexact()) return DataType::floating(64);
  return dtype == DataType::unsigned_int(64) ? dtype : DataType::signed_int(64);
}

}  // namespace

Expr number_constant(DataType dtype, const runtime::Value& number) {
  const DataType carrier = carrier_of(dtype);
  if (carrier.is_float()) return cast(dtype, constant(carrier, number.as_float()));
  return cast(dtype, carrier.is_signed()
                         ? constant(carrier, number.as_int())
                         : constant(carrier, static_cast<uint64_t>(number.as_int())));
}

Definition::Definition(const Sketch& sketch, const Target& target, const Parts* parts,
                       const std::vector<std::optional<runtime::Value>>& numbers) {
  std::map<Ref, Defined> values;
  for (int i = 0; i < std::ptrdiff_t(sketch.inputs.size()); ++i) {
    const auto number = numbers.empty() ? std::nullopt : numbers[i];
    values.emplace(Ref{Ref::kInput, i}, define_input(i, sketch.inputs[i], parts, number));
  }
  for (const auto& [position, op, refs, attributes, lengths] : sketch.steps) {
    std::vector<Defined> operands;
    for (const Ref ref : refs) operands.push_back(values.at(ref));
    int index = 0;
    for (Defined& result : op->define({op->name, operands, attributes, lengths, target}))
      values.emplace(Ref{position, index++}, std::move(result));
  }
  for (const Ref output : sketch.outputs) {
    const auto* matrix = std::get_if<SparseOperand>(&values.at(output));
    const Tensor tensor =
        matrix != nullptr ? matrix->values() : std::get<Tensor>(values.at(output));
    const bool is_taken = tensor.op().kind() == Operation::Kind::kPlaceholder ||
                          std::count(outputs_.begin(), outputs_.end(), tensor) != 0;
    const auto element = [&](const std::vector<Expr>& at) { return tensor(at); };
    outputs_.push_back(is_taken ? compute(tensor.shape(), element, "copy") : tensor);
  }
}

Defined Definition::define_input(int position, const Sketch::Input& input, const Parts* parts,
                                 const std::optional<runtime::Value>& number) {
  const auto& [kind, dtype, sizes, order, panels, given] = input;
  const std::string name = given.empty() ? concat("input", position) : given;
  std::optional<tulle::Argument>& argument = arguments_.emplace_back();
  if (kind == Type::Kind::kMatrix) {
    std::optional<std::vector<Part>> own;
    if (parts != nullptr) {
      own.emplace();
      for (size_t i = 0; i < parts->answers.size(); ++i) {
        if (parts->demands[i].input == position) own->push_back(parts->answers[i]);
      }
    }
    sources_[position] =
        std::make_shared<InputMatrix>(Shape{sizes[0], sizes[1]}, sizes[2], dtype, std::move(own));
    return SparseOperand(sources_[position]);
  }
  if (kind == Type::Kind::kNumber) {
    const Expr variable = var(name, carrier_of(dtype));
    if (!number) argument = variable;
    const Expr value = number ? number_constant(dtype, *number) : cast(dtype, variable);
    return compute(Shape(), [&](const std::vector<Expr>&) { return value; }, name);
  }
  if (panels.width > 0) {
    const auto [array, matrix] = panelled_input(sizes, dtype, panels, name);
    argument = array;
    return matrix;
  }
  Shape stored = sizes;
  std::vector<int> back(order.size());
  for (size_t d = 0; d < order.size(); ++d) {
    stored[d] = sizes[order[d]];
    back[order[d]] = static_cast<int>(d);
  }
  const Tensor array = placeholder(stored, dtype, name);
  argument = array;
  return order.empty() ? array : topi::transpose(array, back);
}

std::vector<InputDemand> Definition::demands() const {
  std::vector<InputDemand> all;
  for (const auto& [input, source] : sources_) {
    for (const Demand& demand : source->demands()) all.push_back({input, demand});
  }
  return all;
}

std::vector<Tensor> Definition::part_arguments() const {
  std::vector<Tensor> all;
  for (const auto& [input, source] : sources_)
    all.insert(all.end(), source->arguments().begin(), source->arguments().end());
  return all;
}

Kernel Definition::kernel(const std::string& name, std::vector<tulle::Argument> first) const {
  for (const std::vector<Tensor>& tensors : {part_arguments(), outputs_})
    first.insert(first.end(), tensors.begin(), tensors.end());
  std::vector<Tensor> vouched;
  for (const auto& [input, source] : sources_)
    vouched.insert(vouched.end(), source->inspected().begin(), source->inspected().end());
  return {name, outputs_, std::move(first), vouched};
}

}  // namespace tulle::topi::graph
