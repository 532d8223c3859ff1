#include "tulle/topi/aggregation.h"

#include "expect.h"
#include "schedule/cpu/schedules.h"
#include "schedule/cuda/threads.h"
#include "schedule/fusion.h"
#include "tulle/topi/layouts.h"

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

/// A few vectors of a row stay in registers while its entries stream past, as in the sum.
void schedule_on_cpu(Stage result, Stage folded, const CompressedRows& a, const Target& target) {
  const int64_t lanes = target.vector_lanes(folded.op().outputs()[0].dtype());
  std::vector<Axis> order = result.op().axes();
  const Axis column = order.back();
  const Axis row = order[order.size() - 2];
  const Expr threads =
      cpu::threads_for((a.positions() + 2 * a.block_rows()) * ceil_div(column.end(), lanes));
  const auto [tile, j] = result.split(column, target.vector_registers / 4 * lanes, Tail::kHalve);
  const auto [part, item] =
      result.balance(row, a.cost_before(row), select(threads == 1, 1, 4 * threads));
  order.erase(order.end() - 2, order.end());
  order.insert(order.begin(), part);
  order.insert(order.end(), {item, tile, j});
  result.reorder(order).parallel(part).vectorize(j);
  const Axis lane = folded.op().axes().back();
  folded.compute_at(result, tile).reorder({folded.op().reduce_axes()[0], lane}).vectorize(lane);
}

/// A thread has one element. Adjacent threads read the same entries and adjacent elements.
void schedule_on_gpu(Stage result, Stage folded) {
  folded.compute_at(result, cuda::one_thread_each(result, result.op().axes()));
}

/// `fold` reduces over the entries of each row of `a`, for each other position in `dense`.
Tensor fold_rows(const std::string& name, const CompressedRows& a, const Tensor& dense,
                 const std::function<Expr(const RowEntries&, Values)>& fold, DataType type,
                 int if_empty = 0) {
  if (a.is_blocked()) throw ValueError(name, ": the matrix must be CSR, but is BSR");
  expect_matrices(name, "the dense operand", dense);
  const Shape shape = in_row(dense.shape(), a.block_rows());
  const Tensor folded =
      compute(shape, [&](Values at) { return fold(a.entries(row_of(at)), at); }, name + ".folded");
  const auto place = [a, folded](Schedule& schedule, const FusedGroup& group,
                                 const Target& target) {
    if (group.product != group.result) schedule[group.product].compute_inline();
    if (target.is_cuda()) return schedule_on_gpu(schedule[group.result], schedule[folded]);
    schedule_on_cpu(schedule[group.result], schedule[folded], a, target);
  };
  const std::vector<Axis> axes = make_axes(shape);
  const std::vector<Expr> at(axes.begin(), axes.end());
  const Expr has_entries = a.indptr()(row_of(at) + 1) > a.indptr()(row_of(at));
  const Expr value = select(has_entries, cast(type, folded(at)), constant(type, if_empty));
  return compute(axes, {value}, {name, name, Anchor{{folded}, place}})[0];
}

Expr times(const Expr& a, const Expr& b) {
  const DataType type = sum_type(a.type(), b.type());
  return cast(type, a) * cast(type, b);
}

Expr term(const RowEntries& entries, const Tensor& x, Values at) {
  return times(entries.value, x(in_row(at, entries.column)));
}

Tensor extremes_as(DataType type, Extreme which, const CompressedRows& a, const Tensor& x) {
  const auto fold = [&](const RowEntries& entries, Values at) {
    const Expr value = term(entries, x, at);
    return which == Extreme::kMaximum ? maximum(value, entries.axes) : minimum(value, entries.axes);
  };
  return fold_rows("extreme_product", a, x, fold, type);
}

/// Selecting the product keeps an infinite factor from reaching an entry that did not win.
Expr if_won(const Expr& winner, const Expr& column, const Expr& product) {
  return select(winner == cast(winner.type(), column), product, constant(product.type(), 0));
}

}  // namespace

Tensor row_lengths(const Tensor& indptr) {
  expect_rank("row_lengths", "indptr", indptr, 1);
  return compute(
      {indptr.shape()[0] - 1}, [&](Values at) { return indptr(at[0] + 1) - indptr(at[0]); },
      "row_lengths");
}

Tensor extreme_product(Extreme which, const CompressedRows& a, const Tensor& x) {
  return extremes_as(product_type(a.data().dtype(), x.dtype()), which, a, x);
}

Tensor extreme_columns(Extreme which, const CompressedRows& a, const Tensor& x) {
  const DataType type = a.indices().dtype();
  // Unrounded, so that the winning term equals it.
  const Tensor best = extremes_as(sum_type(a.data().dtype(), x.dtype()), which, a, x);
  const auto fold = [&](const RowEntries& entries, Values at) {
    const Expr value = term(entries, x, at);
    const Expr wins = (value == best(at)) | math("isnan", {value});
    const Expr none = cast(type, max_value(type));
    return minimum(select(wins, cast(type, entries.column), none), entries.axes);
  };
  return fold_rows("extreme_columns", a, x, fold, type, -1);
}

Tensor extreme_backward_dense(const CompressedRows& transposed, const Tensor& columns,
                              const Tensor& dy) {
  const auto fold = [&](const RowEntries& entries, Values at) {
    const Expr winner = columns(in_row(at, entries.column));
    return sum(if_won(winner, row_of(at), term(entries, dy, at)), entries.axes);
  };
  return fold_rows("extreme_backward_dense", transposed, dy, fold,
                   product_type(transposed.data().dtype(), dy.dtype()));
}

Tensor extreme_backward_values(const Tensor& entry_rows, const Tensor& entry_columns,
                               const Tensor& x, const Tensor& columns, const Tensor& dy) {
  const std::string name = "extreme_backward_values";
  expect_rank(name, "entry_rows", entry_rows, 1);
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
