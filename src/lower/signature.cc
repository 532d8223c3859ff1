#include "lower/signature.h"

#include <algorithm>

#include "tulle/base/error.h"

namespace tulle::lowering {
namespace {

using ir::as;
using Op = plan::Expr::Op;
using ParameterKind = plan::Parameter::Kind;

/// The 64-bit variable that `atom` is, or nothing. A narrower one might not hold a length.
Expr size_variable(const Expr& atom) {
  const Expr& inner = as<ir::Cast>(atom) != nullptr ? atom->args[0] : atom;
  return as<ir::Variable>(inner) != nullptr && inner.type().is_signed() && inner.type().bits == 64
             ? inner
             : Expr();
}

plan::Expr is_one(plan::Slot slot) { return {Op::kEq, 0, {read_slot(slot), number(1)}}; }

bool reads(const Operation& op, const Tensor& tensor) {
  const std::vector<Tensor> inputs = op.inputs();
  return std::count(inputs.begin(), inputs.end(), tensor) > 0;
}

/// Whether the directives of `stage` read `tensor`, which they may do anywhere and at any time.
/// Reading a stage that depends on it directly counts too.
bool schedule_reads(const te::StageNode& stage, const Tensor& tensor) {
  std::vector<Expr> directives{stage.store_predicate};
  for (const te::Relation& relation : stage.relations) {
    if (const auto* split = std::get_if<te::Split>(&relation)) {
      directives.insert(directives.end(), {split->factor, split->parts});
    } else if (const auto* balance = std::get_if<te::Balance>(&relation)) {
      directives.insert(directives.end(), {balance->cost_before, balance->parts});
    }
  }
  for (const auto& [axis, order, turns] : stage.permutations)
    directives.insert(directives.end(), {order(axis), turns(axis)});
  const auto is_suspect = [&](const Expr& node) {
    const auto* load = as<ir::Load>(node);
    return load != nullptr &&
           (load->buffer == tensor.buffer() || reads(Tensor(load->buffer).op(), tensor));
  };
  return std::any_of(directives.begin(), directives.end(), [&](const Expr& directive) {
    return directive.defined() && ir::any_expr(directive, is_suspect);
  });
}

}  // namespace

Signature::Signature(const std::string& name, const std::vector<Argument>& arguments,
                     const Definitions& definitions) {
  head_.name = name;
  std::vector<Expr> conditions;
  for (const Argument& argument : arguments) {
    if (const auto* variable = std::get_if<Expr>(&argument)) {
      const bool is_condition =
          variable->defined() && variable->type().is_bool() && !(*variable)->args.empty();
      is_condition ? conditions.push_back(*variable) : add_scalar(*variable);
    } else {
      add_array(std::get<TensorArgument>(argument), definitions);
    }
  }
  for (const auto& stage : definitions.schedule().stages) {
    const auto given = [&](const Tensor& tensor) { return has(tensor.buffer()); };
    if (stage->is_output && stage->op.kind() != Operation::Kind::kPlaceholder &&
        std::none_of(stage->outputs.begin(), stage->outputs.end(), given)) {
      throw ValueError(name, ": the output ", stage->name(), " is not among the arguments");
    }
  }
  facts_.settle();
  solve_sizes();
  for (const Array& array : arrays_) expect_layout(array);
  for (const Expr& condition : conditions) add_condition(condition);
  allow_in_place(definitions);
}

void Signature::add_condition(const Expr& condition) {
  plan::Require check{expected(condition).value, static_cast<int32_t>(head_.messages.size()), {}};
  plan::Message message{{concat("needs ", condition, ", but ")}};
  ir::for_each_expr(condition, [&](const Expr& node) {
    if (as<ir::Variable>(node) == nullptr) return;
    message.pieces.back() += concat(check.values.empty() ? "" : " and ", node, " is ");
    message.pieces.emplace_back();
    check.values.push_back(read_slot(frame_.slot_of(node)));
  });
  head_.messages.push_back(std::move(message));
  head_.steps.push_back({std::move(check)});
  facts_.assume(condition);
}

void Signature::add_scalar(const Expr& variable) {
  const size_t position = parameters_.size() + 1;
  if (as<ir::Variable>(variable) == nullptr || te::as_axis(variable).defined()) {
    throw TypeError(head_.name, ": argument ", position, " must be a tensor or a var, but is ",
                    variable);
  }
  if (variable.type().is_complex()) {
    throw TypeError(head_.name, ": argument ", position, " (", variable,
                    ") is a complex scalar. Pass its two parts, or a tensor without axes");
  }
  if (frame_.has(variable))
    throw ValueError(head_.name, ": argument ", position, " (", variable, ") has a value already");
  frame_.bind(variable, frame_.add_slots());
  head_.parameters.push_back({as<ir::Variable>(variable)->name, ParameterKind::kScalar,
                              variable.type(), frame_.slot_of(variable)});
  parameters_.emplace_back(variable);
}

void Signature::add_array(TensorArgument argument, const Definitions& definitions) {
  Tensor& tensor = argument.tensor;
  const int position = static_cast<int>(parameters_.size());
  if (!tensor.defined())
    throw ValueError(head_.name, ": argument ", position + 1, " is an undefined tensor");
  const std::string what =
      concat(head_.name, ": argument ", position + 1, " (", tensor.name(), ") ");
  const bool is_input = tensor.op().kind() == Operation::Kind::kPlaceholder;
  if (const te::StageNode* stage = definitions.producer(tensor.buffer())) {
    tensor = stage->outputs[tensor.output_index()];
    if (stage->placement != te::Placement::kRoot) {
      throw ScheduleError(what, "is inlined or computed at a loop, so it is never stored whole");
    }
    if (const te::StageNode* scan = definitions.scan_of(*stage))
      throw ValueError(what, "is part of the scan ", scan->name());
  } else if (!is_input) {
    throw ValueError(what, "is not computed by this schedule");
  }
  if (has(tensor.buffer())) throw ValueError(what, "is listed twice");
  if (!argument.strides.empty() && argument.strides.size() != tensor.shape().size()) {
    throw ValueError(what, "has ", tensor.rank(), " axes, but ", argument.strides.size(),
                     " strides");
  }
  if (!argument.shape.empty() && argument.shape.size() != tensor.shape().size())
    throw ValueError(what, "has ", tensor.rank(), " axes, but a shape of ", argument.shape.size());
  if (argument.broadcast && !is_input) argument.broadcast = false;

  const bool strided = argument.broadcast || !argument.strides.empty();
  plan::Parameter parameter{
      tensor.name(), is_input ? ParameterKind::kInput : ParameterKind::kOutput, tensor.dtype(),
      frame_.add_slots(1 + tensor.rank() * (strided ? 2 : 1))};
  parameter.alignment = std::max(argument.alignment, tensor.dtype().alignment());
  frame_.bind(tensor.buffer(), parameter.slot);
  // A length that many arguments have makes one fact.
  for (const Expr& length : tensor.shape()) {
    if (!facts_.can_prove(length >= 0)) facts_.assume(length >= 0);
  }
  Array array{argument, position};
  for (int d = 0; strided && d < tensor.rank(); ++d) {
    // The runtime gives an axis of length 1 the stride 0, which is all that broadcasting needs.
    array.strides.push_back(argument.broadcast
                                ? ir::Variable::make(concat(tensor.name(), ".stride", d))
                                : ir::Analyzer().simplify(to_index(argument.strides[d])));
  }
  if (as<ir::Variable>(argument.element_offset) != nullptr &&
      !frame_.has(argument.element_offset)) {
    frame_.bind(argument.element_offset, frame_.add_slots());
    head_.bindings.push_back({frame_.slot_of(argument.element_offset), number(0)});
  }
  parameters_.emplace_back(tensor.buffer());
  head_.parameters.push_back(std::move(parameter));
  numbers_[tensor.buffer().get()] = arrays_.size();
  arrays_.push_back(std::move(array));
}

/// Gives a value to the one open variable of `size`, if it is linear in that.
bool Signature::solve(const Expr& size, const plan::Expr& found) {
  const ir::Linear form = ir::Linear::of(size);
  for (const auto& [atom, coefficient] : form.terms) {
    const Expr variable = size_variable(atom);
    if (!variable.defined() || frame_.has(variable)) continue;
    const std::optional<plan::Expr> rest = frame_.translate(form.without(atom).to_expr());
    if (!rest) return false;
    plan::Expr value = found;
    if (form.terms.size() > 1 || form.constant != 0) value = {Op::kSub, 0, {value, *rest}};
    if (coefficient != 1) value = {Op::kDiv, 0, {value, number(coefficient)}};
    frame_.bind(variable, frame_.add_slots());
    head_.bindings.push_back({frame_.slot_of(variable), value});
    return true;
  }
  return false;
}

/// Takes the first length other than 1 among the axes that may be broadcast.
void Signature::solve_broadcast_size(const Expr& variable) {
  plan::Expr value = number(1);
  for (const Array& array : arrays_) {
    const Shape& shape = array.argument.tensor.shape();
    for (size_t d = 0; d < shape.size() && array.argument.broadcast; ++d) {
      const auto slot = static_cast<plan::Slot>(head_.parameters[array.position].slot + 1 + d);
      if (ir::equal(shape[d], variable))
        value = {Op::kSelect, 0, {is_one(slot), value, read_slot(slot)}};
    }
  }
  solve(variable, value);
}

void Signature::solve_sizes() {
  const auto each_length =
      [&](const std::function<void(const Array&, const Expr&, plan::Slot)>& visit) {
        for (const Array& array : arrays_) {
          plan::Slot slot = head_.parameters[array.position].slot;
          for (const Expr& length : array.argument.tensor.shape()) visit(array, length, ++slot);
        }
      };
  for (const Array& array : arrays_) {
    for (size_t d = 0; d < array.argument.shape.size(); ++d) {
      if (const std::optional<int64_t> length = constant_value(array.argument.shape[d]))
        solve(array.argument.tensor.shape()[d], number(*length));
    }
  }
  for (bool progress = true; progress;) {
    progress = false;
    each_length([&](const Array& array, const Expr& length, plan::Slot slot) {
      progress |= !array.argument.broadcast && solve(length, read_slot(slot));
    });
  }
  each_length([&](const Array& array, const Expr& length, plan::Slot /*slot*/) {
    if (array.argument.broadcast && size_variable(length).defined()) solve_broadcast_size(length);
  });
  for (const Array& array : arrays_) {
    plan::Slot slot = head_.parameters[array.position].slot;
    for (const Expr& length : array.argument.shape) solve(length, read_slot(++slot));
    slot = head_.parameters[array.position].slot + array.argument.tensor.rank();
    for (const Expr& stride : array.strides) solve(stride, read_slot(++slot));
  }
}

plan::Expected Signature::expected(const Expr& size) const {
  ir::for_each_expr(size, [&](const Expr& node) {
    if (as<ir::Variable>(node) != nullptr && !frame_.has(node)) report_open(node);
  });
  const std::optional<plan::Expr> value = frame_.translate(size);
  if (!value)
    throw ValueError(head_.name, ": the size ", size,
                     " of an argument must be made of 64-bit integer arithmetic");
  return {*value, concat(size)};
}

void Signature::expect_layout(const Array& array) {
  plan::Parameter& parameter = head_.parameters[array.position];
  plan::Slot slot = parameter.slot;
  for (const Expr& length : array.argument.tensor.shape()) {
    plan::Expected wanted = expected(length);
    ++slot;
    if (array.argument.broadcast) {
      // A length of 1 stands for any length, but not for a negative one.
      const plan::Expr allowed{
          Op::kAnd, 0, {is_one(slot), {Op::kLe, 0, {number(0), wanted.value}}}};
      wanted.value = {Op::kSelect, 0, {allowed, number(1), wanted.value}};
    }
    parameter.shape.push_back(std::move(wanted));
  }
  for (const Expr& stride : array.strides) parameter.strides.push_back(expected(stride));
}

/// An element-wise stage reads each element before it writes that same element. So its output may
/// replace an input that nothing else looks at.
void Signature::allow_in_place(const Definitions& definitions) {
  const auto& stages = definitions.schedule().stages;
  // Beside other stages, only an input that is read counts, so that other arrays stay unaliased.
  const bool is_alone = std::count_if(stages.begin(), stages.end(), [](const auto& stage) {
                          return stage->op.kind() != Operation::Kind::kPlaceholder;
                        }) == 1;
  for (Array& output : arrays_) {
    const te::StageNode* writer = definitions.producer(output.argument.tensor.buffer());
    if (writer == nullptr) continue;
    for (Array& input : arrays_) {
      const Tensor& tensor = input.argument.tensor;
      if (head_.parameters[input.position].kind != ParameterKind::kInput ||
          input.argument.broadcast || tensor.dtype() != output.argument.tensor.dtype() ||
          !writer->op.reads_pointwise(tensor) || (!is_alone && !reads(writer->op, tensor))) {
        continue;
      }
      const auto is_other_reader = [&](const std::unique_ptr<te::StageNode>& stage) {
        return (stage.get() != writer && reads(stage->op, tensor)) ||
               schedule_reads(*stage, tensor);
      };
      if (std::any_of(stages.begin(), stages.end(), is_other_reader)) {
        continue;
      }
      head_.parameters[output.position].in_place.push_back(input.position);
      input.aliased = output.aliased = true;
    }
  }
}

const Signature::Array* Signature::find(const ir::BufferRef& buffer) const {
  const auto found = numbers_.find(buffer.get());
  return found == numbers_.end() ? nullptr : &arrays_[found->second];
}

std::string Signature::label(const ir::BufferRef& buffer) const {
  const Array* array = find(buffer);
  const auto namesakes = std::count_if(arrays_.begin(), arrays_.end(), [&](const Array& other) {
    return other.argument.tensor.name() == buffer->name;
  });
  if (array == nullptr || (namesakes == 1 && buffer->name != "placeholder")) return buffer->name;
  return concat("<argument ", array->position + 1, ">");
}

void Signature::check_variables(const Stmt& body) const {
  for (const Expr& variable : ir::free_names(body).variables) {
    if (!frame_.has(variable)) report_open(variable);
  }
}

void Signature::report_open(const Expr& variable) const {
  throw ValueError(head_.name, ": nothing gives the var ", variable,
                   " a value; add it to the arguments");
}

}  // namespace tulle::lowering
