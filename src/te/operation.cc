#include "te/operation.h"

#include <algorithm>

#include "ir/analyzer.h"
#include "ir/walk.h"
#include "tulle/base/error.h"

namespace tulle {

using ir::as;
using Role = ir::Variable::Role;

namespace te {

Operation finish_operation(std::shared_ptr<OperationNode> node,
                           const std::vector<std::pair<Shape, DataType>>& outputs) {
  for (const auto& [shape, dtype] : outputs) {
    const std::string suffix = outputs.size() == 1 ? "" : concat(".v", node->outputs.size());
    node->outputs.emplace_back(node->label.name + suffix, dtype.stored(), shape, node.get());
  }
  return Operation(std::move(node));
}

Shape checked_shape(const Shape& shape, const std::string& owner) {
  Shape lengths;
  for (const Expr& length : shape) {
    const std::string what = concat(owner, ": the length of axis ", lengths.size());
    if (!length.type().is_integer()) {
      throw TypeError(what, " must be an integer, but ", length, " is ", length.type());
    }
    if (length->reads_memory || !axes_in(length).empty()) {
      throw ValueError(what, " must be made of constants and vars, but is ", length);
    }
    lengths.push_back(ir::Analyzer().simplify(to_index(length)));
    if (ir::as_integer(lengths.back()).value_or(0) < 0)
      throw ValueError(what, " is negative: ", length);
  }
  return lengths;
}

Axis as_axis(const Expr& expr) {
  const auto* variable = as<ir::Variable>(expr);
  return variable != nullptr && variable->role != Role::kPlain ? Axis(expr) : Axis();
}

std::vector<Axis> axes_in(const Expr& expr) {
  std::vector<Axis> axes;
  ir::for_each_expr(expr, [&](const Expr& node) {
    if (const Axis axis = as_axis(node); axis.defined() && !contains(axes, axis))
      axes.push_back(axis);
  });
  return axes;
}

int position_of(const std::vector<Axis>& axes, const Expr& axis) {
  for (size_t i = 0; i < axes.size(); ++i) {
    if (axes[i].same_as(axis)) return static_cast<int>(i);
  }
  return -1;
}

std::string names_of(const std::vector<Axis>& axes) {
  std::string text;
  for (const Axis& axis : axes) text += (text.empty() ? "" : ", ") + axis.name();
  return text.empty() ? "none" : text;
}

const ir::Load* loaded(const Expr& size) {
  const auto* widened = as<ir::Cast>(size);
  return widened != nullptr ? as<ir::Load>(widened->value()) : nullptr;
}

Expr length_at(const Expr& value, const Expr& position) {
  const auto* load = ir::as<ir::Load>(value);
  const size_t certain = ir::as<ir::Select>(value) != nullptr ? 1 : value->args.size();
  for (size_t i = 0; i < certain && value->reads_memory; ++i) {
    if (load != nullptr && value->args[i].same_as(position)) return load->buffer->shape[i];
    if (Expr length = length_at(value->args[i], position); length.defined()) return length;
  }
  return {};
}

std::optional<Offsets> offsets_in(const Expr& length) {
  const ir::Linear form = ir::Linear::of(ir::Analyzer().simplify(length));
  if (form.terms.size() != 2 || form.constant != 0) return std::nullopt;
  const size_t rising = form.terms[0].coefficient > 0 ? 0 : 1;
  const ir::Linear::Term& last = form.terms[rising];
  const ir::Linear::Term& first = form.terms[1 - rising];
  if (first.coefficient != -last.coefficient || loaded(first.atom) == nullptr ||
      loaded(last.atom) == nullptr || loaded(first.atom)->buffer != loaded(last.atom)->buffer) {
    return std::nullopt;
  }
  return Offsets{first.atom, last.atom};
}

Axis Offsets::row() const {
  const Shape& shape = loaded(first)->buffer->shape;
  const Axis axis = shape.size() == 1 ? as_axis(loaded(first)->offset()) : Axis();
  const bool covers = axis.defined() && !axis.is_reduction() &&
                      provably_equal(axis.end() + 1, shape[0]) &&
                      provably_equal(axis + 1, loaded(last)->offset());
  return covers ? axis : Axis();
}

std::vector<Expr> expressions_of(const OperationNode& op) {
  std::vector<Expr> exprs;
  for (const Axis& axis : op.reduce_axes) exprs.insert(exprs.end(), {axis.begin(), axis.end()});
  const std::vector<Expr>& values = op.reduction() != nullptr ? op.reduction()->args : op.body;
  exprs.insert(exprs.end(), values.begin(), values.end());
  return exprs;
}

}  // namespace te

Axis::Axis(const Expr& variable) : Expr(variable) {
  const auto* node = as<ir::Variable>(variable);
  if (node == nullptr || node->role == Role::kPlain)
    throw TypeError("expected an axis, but got ", variable);
}

const std::string& Axis::name() const { return as<ir::Variable>(*this)->name; }
bool Axis::is_reduction() const { return as<ir::Variable>(*this)->role == Role::kReductionAxis; }
const Expr& Axis::begin() const { return as<ir::Variable>(*this)->begin; }
const Expr& Axis::end() const { return as<ir::Variable>(*this)->end; }

const std::string& Tensor::name() const { return buffer_->name; }
const Shape& Tensor::shape() const { return buffer_->shape; }
DataType Tensor::dtype() const { return buffer_->dtype; }

Operation Tensor::op() const {
  return Operation({buffer_, static_cast<const te::OperationNode*>(buffer_->owner)});
}

int Tensor::output_index() const {
  const std::vector<Tensor> all = op().outputs();
  return static_cast<int>(std::find(all.begin(), all.end(), *this) - all.begin());
}

Expr Tensor::operator()(const std::vector<Expr>& subscripts) const {
  if (subscripts.size() != shape().size()) {
    throw ValueError(name(), " has ", rank(), " axes, but got ", subscripts.size(), " subscripts");
  }
  std::vector<Expr> positions;
  for (const Expr& subscript : subscripts) {
    if (subscript.type().is_inexact()) {
      throw TypeError(name(), ": subscript ", positions.size(), " must be an integer, but ",
                      subscript, " is ", subscript.type());
    }
    positions.push_back(to_index(subscript));
  }
  return ir::Load::make(buffer_, std::move(positions));
}

Operation::Kind Operation::kind() const { return node_->kind; }
const Label& Operation::label() const { return node_->label; }
const std::vector<Axis>& Operation::axes() const { return node_->axes; }
const std::vector<Axis>& Operation::reduce_axes() const { return node_->reduce_axes; }
const std::vector<Expr>& Operation::body() const { return node_->body; }

std::vector<Tensor> Operation::outputs() const {
  std::vector<Tensor> tensors;
  for (const ir::Buffer& buffer : node_->outputs)
    tensors.emplace_back(ir::BufferRef(node_, &buffer));
  return tensors;
}

std::vector<Tensor> Operation::inputs() const {
  std::vector<Tensor> tensors;
  const auto add = [&](const Tensor& tensor) {
    if (std::count(tensors.begin(), tensors.end(), tensor) == 0) tensors.push_back(tensor);
  };
  for (const auto* list : {&node_->init, &node_->update, &node_->extern_inputs}) {
    std::for_each(list->begin(), list->end(), add);
  }
  for (const Expr& expr : te::expressions_of(*node_)) {
    ir::for_each_expr(expr, [&](const Expr& node) {
      if (const auto* load = as<ir::Load>(node)) add(Tensor(load->buffer));
    });
  }
  return tensors;
}

bool Operation::reads_pointwise(const Tensor& input) const {
  if (kind() != Kind::kCompute || node_->reduction() != nullptr) return false;
  const Shape& shape = node_->outputs[0].shape;
  if (!std::equal(shape.begin(), shape.end(), input.shape().begin(), input.shape().end(),
                  provably_equal)) {
    return false;
  }
  const std::vector<Expr> here(axes().begin(), axes().end());
  return std::none_of(body().begin(), body().end(), [&](const Expr& value) {
    return ir::any_expr(value, [&](const Expr& node) {
      const auto* load = as<ir::Load>(node);
      return load != nullptr && load->buffer == input.buffer() &&
             !ir::equal(load->subscripts(), here);
    });
  });
}

bool Operation::is_steered_by(const Tensor& input) const {
  const ir::BufferSet source{input.buffer().get()};
  const auto reads_source = [&](const Expr& expr) { return ir::reads_any(expr, source); };
  const auto is_other_load = [&](const Expr& node) {
    return as<ir::Load>(node) != nullptr && as<ir::Load>(node)->buffer != input.buffer();
  };
  const auto is_steered = [&](const Expr& node) {
    if (as<ir::Load>(node) != nullptr)
      return std::any_of(node->args.begin(), node->args.end(), reads_source);
    return as<ir::Select>(node) != nullptr && reads_source(node->args[0]) &&
           (ir::any_expr(node->args[1], is_other_load) ||
            ir::any_expr(node->args[2], is_other_load));
  };
  return std::any_of(body().begin(), body().end(),
                     [&](const Expr& value) { return ir::any_expr(value, is_steered); });
}

Tensor placeholder(const Shape& shape, DataType dtype, const std::string& name) {
  auto node = std::make_shared<te::OperationNode>();
  node->label = name;
  return te::finish_operation(node, {{te::checked_shape(shape, name), dtype}}).outputs()[0];
}

}  // namespace tulle
