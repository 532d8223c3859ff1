// Definitions on the values of a matrix.
#include "expect.h"
#include "kernels/cell.h"
#include "kernels/flat.h"
#include "tulle/te/extern.h"
#include "tulle/topi/algebra.h"
#include "tulle/topi/elementwise.h"

namespace tulle::topi {

Tensor take_or_zero(const Tensor& values, const Tensor& numbers) {
  expect_rank("take_or_zero", "values", values, 1);
  if (!numbers.dtype().is_integer())
    throw TypeError("take_or_zero: numbers must be integers, but have dtype ", numbers.dtype());
  const auto value = [&](const std::vector<Expr>& at) {
    const Expr number = to_index(numbers(at));
    return select(number > 0 && number <= values.shape()[0], values(number - 1),
                  constant(values.dtype(), 0));
  };
  return compute(numbers.shape(), value, "take_or_zero");
}

Tensor row_extremes(const std::string& name, const Tensor& values, const Tensor& indptr,
                    const Expr& columns) {
  if (name != "minimum" && name != "maximum")
    throw ValueError("row_extremes: name must be 'minimum' or 'maximum', but is '", name, "'");
  expect_rank("row_extremes", "values", values, 1);
  expect_rank("row_extremes", "indptr", indptr, 1);
  const Expr rows = indptr.shape()[0] - 1;
  const Tensor result = placeholder({rows}, values.dtype(), "extremes");
  StmtBuilder builder;
  builder.loop("row", 0, rows, LoopKind::kParallel, [&](const Expr& row) {
    const auto [begin, end] = checked_row(builder, indptr, row, values.shape()[0]);
    const Expr is_full = end > begin && end - begin >= columns;
    const Cell extreme(builder, "extreme", values.dtype(),
                       select(is_full, values(begin), constant(values.dtype(), 0)));
    builder.loop("position", begin, end, LoopKind::kSerial, [&](const Expr& position) {
      extreme.set(elementwise_value(name, {extreme.get(), values(position)}));
    });
    builder.store(result, {row}, extreme.get());
  });
  return extern_op({values, indptr}, {result}, builder.finish(), "row_extremes")[0];
}

}  // namespace tulle::topi
