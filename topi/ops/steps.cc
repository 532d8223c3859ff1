#include "ops/steps.h"

#include "ops/step_schedules.h"
#include "shapes.h"
#include "tulle/topi/dense.h"
#include "tulle/topi/elementwise.h"
#include "tulle/topi/transform.h"

namespace tulle::topi {
namespace {

using Subscripts = const std::vector<Expr>&;

/// `matrix` [columns, depth] as panels, of which the last is filled up with zeros.
Tensor pack(const Tensor& matrix, const std::string& name) {
  const Expr& columns = matrix.shape()[0];
  const auto element = [&](Subscripts at) {
    const Expr column = at[0] * kPanelWidth + at[2];
    return select(column < columns, matrix(column, at[1]), constant(matrix.dtype(), 0));
  };
  return compute({ceil_div(columns, kPanelWidth), matrix.shape()[1], kPanelWidth}, element, name);
}

}  // namespace

Shape shape_of(const Weight& weight) {
  const auto* dense = std::get_if<Tensor>(&weight);
  return dense != nullptr ? dense->shape() : std::get<SparseOperand>(weight).shape();
}

Steps::Steps(Expr count, Expr samples, DataType type, const Weight& recurrent)
    : count_(std::move(count)),
      samples_(std::move(samples)),
      type_(type),
      samples_innermost_(std::holds_alternative<SparseOperand>(recurrent) && !is_one(samples_)) {}

Shape Steps::ordered(Shape outer, const Expr& sample, const Expr& feature) const {
  outer.push_back(samples_innermost_ ? feature : sample);
  outer.push_back(samples_innermost_ ? sample : feature);
  return outer;
}

Tensor Steps::state(const Expr& features, const std::string& name) const {
  return placeholder(ordered({count_ + 1}, samples_, features), type_, name);
}

Tensor Steps::initial(const Expr& features, const std::optional<Tensor>& values,
                      const std::string& name) const {
  const auto element = [&](Subscripts at) {
    return values ? (*values)(ordered({}, at[1], at[2])) : constant(type_, 0);
  };
  return compute(ordered({1}, samples_, features), element, name);
}

std::vector<Tensor> Steps::histories(const Expr& features, const Values& values,
                                     const Label& label) const {
  const std::vector<Axis> axes = make_axes(ordered({count_ + 1}, samples_, features));
  const Shape at = ordered({axes[0]}, axes[1], axes[2]);
  return compute(axes, values(at[0], at[1], at[2]), label);
}

Expr Steps::at(const Tensor& history, const Expr& t, const Expr& n, const Expr& j) const {
  return history(ordered({t}, n, j));
}

Tensor Steps::step_product(const Weight& weight, bool transposed, const Tensor& history, int lag,
                           const Value& addend, const std::string& name) const {
  const auto finish = [&](const Expr& total, Subscripts at) {
    const Shape own = ordered({}, at[1], at[2]);
    return addend ? cast(type_, total) + addend(at[0], own[0], own[1]) : cast(type_, total);
  };
  if (const auto* sparse = std::get_if<SparseOperand>(&weight)) {
    const Fold step{history, !samples_innermost_, !samples_innermost_, {}, {}, finish, 1, lag,
                    name};
    return (transposed ? sparse->transposed() : *sparse).fold(step, {{}, type_});
  }
  const auto& dense = std::get<Tensor>(weight);
  const Tensor packed = pack(transposed ? transpose(dense) : dense, name + ".packed");
  const auto terms = [&](const Expr& t, const Expr& n, const Expr& j) {
    const Axis k = reduce_axis(0, packed.shape()[1], "k");
    return Shape{
        sum(at(history, t - lag, n, k) * packed(j / kPanelWidth, k, j % kPanelWidth), {k})};
  };
  const Tensor sums = histories(dense.shape()[transposed ? 1 : 0], terms, name + ".sums")[0];
  return compute(
      sums.shape(), [&](Subscripts at) { return finish(sums(at), at); },
      with_nest(name, dense_step(sums)));
}

Tensor Steps::table(const Expr& features, const Value& value, const std::string& name) const {
  const auto element = [&](Subscripts at) {
    const Shape own = ordered({}, at[1], at[2]);
    return value(at[0] + 1, own[0], own[1]);
  };
  const Tensor steps = compute(ordered({count_}, samples_, features), element, name);
  return reshape(samples_innermost_ ? transpose(steps, {{1, 0, 2}}) : steps,
                 ordered({}, count_ * samples_, features));
}

Expr Steps::in_table(const Tensor& table, const Expr& t, const Expr& n, const Expr& j) const {
  return table(ordered({}, (t - 1) * samples_ + n, j));
}

Tensor Steps::table_product(const Weight& weight, bool transposed, const Tensor& table) const {
  const bool on_right = !samples_innermost_;
  if (const auto* sparse = std::get_if<SparseOperand>(&weight))
    return (transposed != on_right ? sparse->transposed() : *sparse)
        .product(on_right ? Side::kRight : Side::kLeft, table, type_);
  const auto& dense = std::get<Tensor>(weight);
  const Tensor factor = transposed != on_right ? transpose(dense) : dense;
  return on_right ? matmul(table, factor) : matmul(factor, table);
}

Tensor Steps::by_features(const Tensor& table) const {
  return samples_innermost_ ? table : transpose(table);
}

Tensor Steps::totals(const Tensor& table, const std::string& name) const {
  const Tensor rows = by_features(table);
  const auto total = [&](Subscripts at) {
    const Axis r = reduce_axis(0, rows.shape()[1], "r");
    return sum(cast(total_type(type_), rows(at[0], r)), {r});
  };
  return cast_elements(compute({rows.shape()[0]}, total, name), type_);
}

Tensor Steps::outer_products(const Weight& weight, const Tensor& left, const Tensor& right,
                             const std::string& name) const {
  const Tensor a = by_features(left);
  const auto* sparse = std::get_if<SparseOperand>(&weight);
  if (sparse == nullptr) return matmul(a, samples_innermost_ ? transpose(right) : right);
  const Tensor b = by_features(right);
  const Tensor rows = sparse->coordinates(0);
  const Tensor columns = sparse->coordinates(1);
  const auto entry = [&](Subscripts at) {
    const Axis r = reduce_axis(0, a.shape()[1], "r");
    return sum(a(rows(at), r) * b(columns(at), r), {r});
  };
  return compute(rows.shape(), entry, with_nest(name, sums_along_stored_rows()));
}

}  // namespace tulle::topi
