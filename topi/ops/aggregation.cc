#include "tulle/topi/aggregation.h"

#include <limits>

#include "expect.h"
#include "ops/matrix_source.h"

namespace tulle::topi {
namespace {

using Values = const std::vector<Expr>&;

/// The same place in another row of a tensor [..., rows, n].
std::vector<Expr> in_row(std::vector<Expr> at, const Expr& row) {
  at[at.size() - 2] = row;
  return at;
}

const Expr& row_of(Values at) { return at[at.size() - 2]; }

void expect_matrices(const std::string& user, const std::string& name, const Tensor& tensor) {
  if (tensor.rank() < 2)
    throw ValueError(user, ": ", name, " must have at least 2 axes, but has ", tensor.rank());
}

/// Over the matrices of `dense`, giving `if_empty` for a row of `a` without entries.
Fold fold_of(const std::string& name, const SparseOperand& a, const Tensor& dense, DataType type,
             int if_empty = 0) {
  expect_matrices(name, "the dense operand", dense);
  Fold fold{dense};
  fold.batch_axes = dense.rank() - 2;
  // Offsets save the pass that would store the lengths.
  const bool has_offsets = a.source().has_arrays();
  const Tensor rows = has_offsets ? a.offsets() : a.row_lengths();
  fold.finish = [=](const Expr& total, Values at) {
    const Expr& row = row_of(at);
    return select(has_offsets ? rows(row + 1) > rows(row) : rows(row) > 0, cast(type, total),
                  constant(type, if_empty));
  };
  fold.name = name;
  return fold;
}

/// A term that reads other tensors along the width gains nothing if the operand alone is packed.
FoldOptions in_place(DataType type) { return {{}, type, Layout{"csr", {}}}; }

Expr times(const Expr& a, const Expr& b) {
  const DataType type = sum_type(a.type(), b.type());
  return cast(type, a) * cast(type, b);
}

Tensor extremes(Extreme which, const SparseOperand& a, const Tensor& x, DataType type,
                DataType stored) {
  Fold fold = fold_of("extreme_product", a, x, stored);
  fold.reducer = extreme_reducer(which);
  return a.fold(fold, {{}, type});
}

/// Selecting the product keeps an infinite factor from reaching an entry that did not win.
Expr if_won(const Expr& winner, const Expr& column, const Expr& product) {
  return select(winner == cast(winner.type(), column), product, constant(product.type(), 0));
}

}  // namespace

Reducer extreme_reducer(Extreme which) {
  const bool is_max = which == Extreme::kMaximum;
  const auto identity = [=](const std::vector<DataType>& types) {
    const double far = std::numeric_limits<double>::infinity();
    if (types[0].is_float()) return std::vector{constant(types[0], is_max ? -far : far)};
    return std::vector{is_max ? min_value(types[0]) : max_value(types[0])};
  };
  return {
      [=](Values a, Values b) { return std::vector{is_max ? max(a[0], b[0]) : min(a[0], b[0])}; },
      identity};
}

Tensor extreme_product(Extreme which, const SparseOperand& a, const Tensor& x, DataType type) {
  return extremes(which, a, x, type, type);
}

Tensor extreme_columns(Extreme which, const SparseOperand& a, const Tensor& x, DataType type) {
  const DataType index = a.coordinates(1).dtype();
  // Unrounded, so that the winning term equals it.
  const Tensor best = extremes(which, a, x, type, sum_type(type, type));
  Fold fold = fold_of("extreme_columns", a, x, index, -1);
  fold.term = [&](const Term& term) {
    const Expr value = cast(best.dtype(), term.value * term.factor);
    const Expr wins = (value == best(term.at)) | math("isnan", {value});
    return select(wins, cast(index, term.column), cast(index, max_value(index)));
  };
  fold.reducer = extreme_reducer(Extreme::kMinimum);
  return a.fold(fold, in_place(type));
}

Tensor extreme_backward_dense(const SparseOperand& a, const Tensor& columns, const Tensor& dy) {
  Fold fold{dy};
  fold.name = "extreme_backward_dense";
  expect_matrices(fold.name, "dy", dy);
  fold.batch_axes = dy.rank() - 2;
  fold.term = [&](const Term& term) {
    return if_won(columns(in_row(term.at, term.column)), term.row, term.value * term.factor);
  };
  fold.finish = [&](const Expr& total, Values) { return cast(dy.dtype(), total); };
  return a.transposed().fold(fold, in_place(dy.dtype()));
}

Tensor extreme_backward_values(const SparseOperand& a, const Tensor& x, const Tensor& columns,
                               const Tensor& dy) {
  const std::string name = "extreme_backward_values";
  const Tensor entry_rows = a.coordinates(0);
  const Tensor entry_columns = a.coordinates(1);
  expect_matrices(name, "dy", dy);
  const auto total = [&](Values entry) {
    std::vector<Axis> axes;
    std::vector<Expr> at;
    for (int d = 0; d < dy.rank(); ++d) {
      const bool is_row = d == dy.rank() - 2;
      if (!is_row) axes.push_back(reduce_axis(0, dy.shape()[d], concat("r", d)));
      at.push_back(is_row ? entry_rows(entry) : Expr(axes.back()));
    }
    const Expr column = entry_columns(entry);
    return sum(if_won(columns(at), column, times(dy(at), x(in_row(at, column)))), axes);
  };
  return compute(entry_rows.shape(), total, name);
}

}  // namespace tulle::topi
