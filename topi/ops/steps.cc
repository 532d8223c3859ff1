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
  return dense != nullptr ? dense->shape() : std::get<SparseWeight>(weight).shape;
}

Steps::Steps(Expr count, Expr samples, DataType type, const Weight& recurrent)
    : count_(std::move(count)),
      samples_(std::move(samples)),
      type_(type),
      samples_innermost_(std::holds_alternative<SparseWeight>(recurrent) && !is_one(samples_)) {}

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

Tensor Steps::step_product(const Weight& weight, bool transposed, const Value& operand,
                           const Value& addend, const std::string& name) const {
  const Expr features = shape_of(weight)[transposed ? 1 : 0];
  const auto* dense = std::get_if<Tensor>(&weight);
  Values terms;
  if (dense != nullptr) {
    const Tensor packed = pack(transposed ? transpose(*dense) : *dense, name + ".packed");
    terms = [&, packed](const Expr& t, const Expr& n, const Expr& j) {
      const Axis k = reduce_axis(0, packed.shape()[1], "k");
      return Shape{sum(operand(t, n, k) * packed(j / kPanelWidth, k, j % kPanelWidth), {k})};
    };
  } else {
    terms = [&](const Expr& t, const Expr& n, const Expr& j) {
      const auto [data, indices, indptr] = std::get<SparseWeight>(weight).csr(transposed);
      const Axis entry = reduce_axis(indptr(j), indptr(j + 1), "entry");
      return Shape{sum(cast(type_, data(entry)) * operand(t, n, indices(entry)), {entry})};
    };
  }
  const Tensor sums = histories(features, terms, name + ".sums")[0];
  const auto finished = [&](const Expr& t, const Expr& n, const Expr& j) {
    return Shape{addend ? at(sums, t, n, j) + addend(t, n, j) : at(sums, t, n, j)};
  };
  const Anchor anchor = dense != nullptr ? dense_step(sums) : sparse_step(sums, samples_innermost_);
  return histories(features, finished, {name, kStepTag, anchor})[0];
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
  if (const auto* sparse = std::get_if<SparseWeight>(&weight))
    return sparse->product(table, on_right, transposed != on_right);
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
  const auto* sparse = std::get_if<SparseWeight>(&weight);
  if (sparse == nullptr) return matmul(a, samples_innermost_ ? transpose(right) : right);
  const Tensor b = by_features(right);
  const Tensor rows = sparse->coordinates(0);
  const Tensor columns = sparse->coordinates(1);
  const auto entry = [&](Subscripts at) {
    const Axis r = reduce_axis(0, a.shape()[1], "r");
    return sum(a(rows(at), r) * b(columns(at), r), {r});
  };
  return compute(rows.shape(), entry, {name, "", sums_along_stored_rows()});
}

}  // namespace tulle::topi
