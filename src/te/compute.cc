// compute and the reductions.
#include <limits>

#include "ir/analyzer.h"
#include "ir/walk.h"
#include "te/operation.h"
#include "tulle/base/error.h"

namespace tulle {
namespace {

using ir::as;
using Role = ir::Variable::Role;

bool holds_reduction(const Expr& expr) {
  return ir::any_expr(expr, [](const Expr& node) { return as<ir::Reduce>(node) != nullptr; });
}

/// The reduction's axes, each after those that its bounds mention.
std::vector<Axis> ordered_axes(const ir::Reduce& reduction) {
  std::vector<Axis> axes;
  for (const Expr& expr : reduction.axes) {
    const auto dependent = std::find_if(axes.begin(), axes.end(), [&](const Axis& other) {
      return ir::uses(other.begin(), expr) || ir::uses(other.end(), expr);
    });
    axes.insert(dependent, Axis(expr));
  }
  return axes;
}

void check_definition(const te::OperationNode& op) {
  const std::string& name = op.label.name;
  for (size_t i = 0; i < op.body.size(); ++i) {
    const auto* part = as<ir::Reduce>(op.body[i]);
    const ir::Reduce* first = op.reduction();
    if ((part != nullptr) != (first != nullptr) ||
        (part != nullptr &&
         (part->combiner != first->combiner || part->component != static_cast<int>(i) ||
          part->combiner->left.size() != op.body.size()))) {
      throw ValueError(
          name, ": a compute that reduces must return all the results of one reduction, in order");
    }
  }
  for (const Expr& expr : te::expressions_of(op)) {
    if (holds_reduction(expr)) {
      throw ValueError(
          name,
          ": a reduction must be the whole value of a compute; apply the rest in a second compute");
    }
    for (const Axis& axis : te::axes_in(expr)) {
      if (!te::contains(op.axes, axis) && !te::contains(op.reduce_axes, axis)) {
        throw ValueError(name, ": the axis ", axis.name(), " is neither an axis of this compute (",
                         te::names_of(op.axes), ") nor reduced over (",
                         te::names_of(op.reduce_axes), ")");
      }
    }
  }
}

Expr fold_with(Expr (*combine)(const Expr&, const Expr&), const Expr& identity, const Expr& value,
               const std::vector<Axis>& axes, const Expr& where) {
  const Reducer reducer{[&](const std::vector<Expr>& a, const std::vector<Expr>& b) {
                          return std::vector{combine(a[0], b[0])};
                        },
                        [&](const std::vector<DataType>&) { return std::vector{identity}; }};
  return reduce(reducer, {value}, axes, where)[0];
}

constexpr double kInfinity = std::numeric_limits<double>::infinity();

}  // namespace

Axis reduce_axis(const Expr& begin, const Expr& end, const std::string& name) {
  ir::Analyzer analyzer;
  return Axis(ir::Variable::make_axis(name, Role::kReductionAxis,
                                      analyzer.simplify(to_index(begin)),
                                      analyzer.simplify(to_index(end))));
}

std::vector<Axis> make_axes(const Shape& shape, const std::vector<std::string>& names) {
  std::vector<Axis> axes;
  for (const Expr& length : te::checked_shape(shape, "compute")) {
    const size_t d = axes.size();
    const std::string name = d < names.size() ? names[d]
                             : d < 4          ? std::string(1, "ijkl"[d])
                                              : concat("i", d);
    axes.emplace_back(ir::Variable::make_axis(name, Role::kOutputAxis, 0, length));
  }
  return axes;
}

std::vector<Tensor> compute(const std::vector<Axis>& axes, const std::vector<Expr>& values,
                            const Label& label) {
  if (values.empty()) throw ValueError(label.name, ": a compute needs at least one value");
  auto node = std::make_shared<te::OperationNode>();
  node->kind = Operation::Kind::kCompute;
  node->label = label;
  node->axes = axes;
  Shape shape;
  for (const Axis& axis : axes) {
    if (axis.is_reduction() || !axis.end().defined()) {
      throw ValueError(label.name, ": ", axis.name(), " is not an output axis from make_axes");
    }
    if (te::position_of(axes, axis) != static_cast<int>(shape.size())) {
      throw ValueError(label.name, ": the axis ", axis.name(), " is listed twice");
    }
    shape.push_back(axis.end());
  }
  std::vector<std::pair<Shape, DataType>> outputs;
  for (const Expr& value : values) {
    node->body.push_back(cast(value.type().stored(), value));
    outputs.emplace_back(shape, value.type());
  }
  if (node->reduction() != nullptr) node->reduce_axes = ordered_axes(*node->reduction());
  check_definition(*node);
  return te::finish_operation(node, outputs).outputs();
}

Tensor compute(const Shape& shape, const std::function<Expr(const std::vector<Expr>&)>& value,
               const Label& label) {
  const std::vector<Axis> axes = make_axes(te::checked_shape(shape, label.name));
  return compute(axes, {value({axes.begin(), axes.end()})}, label)[0];
}

std::vector<Expr> reduce(const Reducer& reducer, const std::vector<Expr>& values,
                         const std::vector<Axis>& axes, const Expr& where) {
  if (values.empty()) throw ValueError("a reduction needs at least one value");
  for (size_t i = 0; i < axes.size(); ++i) {
    if (!axes[i].is_reduction() || !axes[i].end().defined()) {
      throw ValueError("cannot reduce over ", axes[i].name(),
                       ", which does not come from reduce_axis");
    }
    if (te::position_of(axes, axes[i]) != static_cast<int>(i)) {
      throw ValueError("the reduction lists the axis ", axes[i].name(), " twice");
    }
  }
  auto combiner = std::make_shared<ir::Combiner>();
  std::vector<DataType> types;
  std::vector<Expr> sources;
  for (const Expr& value : values) {
    types.push_back(value.type().stored());
    sources.push_back(cast(types.back(), value));
    combiner->left.push_back(ir::Variable::make("a", types.back()));
    combiner->right.push_back(ir::Variable::make("b", types.back()));
  }
  const auto conform = [&](std::vector<Expr> tuple, const char* what) {
    if (tuple.size() != types.size()) {
      throw ValueError("the reducer's ", what, " has ", tuple.size(), " values, but ", types.size(),
                       " are reduced");
    }
    for (size_t i = 0; i < tuple.size(); ++i) {
      if (tuple[i]->reads_memory || !te::axes_in(tuple[i]).empty() || holds_reduction(tuple[i])) {
        throw ValueError("the reducer's ", what, " must not use a tensor or an axis, but is ",
                         tuple[i]);
      }
      if (tuple[i].type().is_inexact() && !types[i].is_inexact()) {
        throw TypeError("the reducer's ", what, " is ", tuple[i].type(), ", but the values are ",
                        types[i]);
      }
      tuple[i] = cast(types[i], tuple[i]);
    }
    return tuple;
  };
  combiner->combined = conform(reducer.combine(combiner->left, combiner->right), "combination");
  combiner->identity = conform(reducer.identity(types), "identity");

  const Expr condition = where.defined() ? cast(DataType::boolean(), where) : ir::make_bool(true);
  std::vector<Expr> results;
  for (size_t i = 0; i < values.size(); ++i) {
    results.push_back(ir::Reduce::make(combiner, {axes.begin(), axes.end()}, sources, condition,
                                       static_cast<int>(i)));
  }
  return results;
}

Expr sum(const Expr& value, const std::vector<Axis>& axes, const Expr& where) {
  // A sum of bools counts them.
  const Expr term = value.type().is_bool() ? cast(DataType::signed_int(32), value) : value;
  return fold_with(operator+, 0, term, axes, where);
}

Expr minimum(const Expr& value, const std::vector<Axis>& axes, const Expr& where) {
  const DataType type = value.type();
  return fold_with(min, type.is_float() ? Expr(kInfinity) : max_value(type), value, axes, where);
}

Expr maximum(const Expr& value, const std::vector<Axis>& axes, const Expr& where) {
  const DataType type = value.type();
  return fold_with(max, type.is_float() ? Expr(-kInfinity) : min_value(type), value, axes, where);
}

}  // namespace tulle
