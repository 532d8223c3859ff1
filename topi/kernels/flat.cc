#include "flat.h"

#include <algorithm>

#include "cell.h"
#include "shapes.h"
#include "tulle/sparse/convert.h"

namespace tulle::topi {

DataType index_type_for(const std::vector<Expr>& sizes) {
  int64_t largest = 0;
  for (const Expr& size : sizes)
    largest = std::max(largest, constant_value(size).value_or(INT64_MAX));
  return sparse::index_type(0, 0, 2 * std::min(largest, INT64_MAX / 2));
}

Expr digit_count(const Expr& size, int bits) {
  Expr count = 0;
  for (int shift = 0; shift < 63; shift += bits)
    count = count + select(size >= (int64_t{1} << shift), 1, 0);
  return to_index(count);
}

void for_each_element(StmtBuilder& builder, const Shape& shape,
                      const std::function<void(const std::vector<Expr>&)>& body) {
  builder.loop("element", 0, element_count(shape), LoopKind::kParallel,
               [&](const Expr& position) { body(subscripts_of(shape, position)); });
}

std::pair<Expr, Expr> checked_row(StmtBuilder& builder, const Tensor& indptr, const Expr& row,
                                  const Expr& entries) {
  const auto offset = [&](const Expr& at, const Expr& least) {
    Expr value = builder.let("offset", to_index(indptr(at)));
    builder.require(
        value, least, entries,
        {indptr, "[", at, "] is ", value, ", but offsets must not decrease and there are ", entries,
         " entries (valid: ", least, "..", entries, ")"});
    return value;
  };
  const Expr begin = offset(row, 0);
  return {begin, offset(row + 1, begin)};
}

Expr checked_column(StmtBuilder& builder, const Tensor& indices, const Expr& position,
                    const Expr& columns, std::vector<Operand> limit) {
  Expr column = builder.let("column", to_index(indices(position)));
  if (limit.empty()) limit = {"there are ", columns, " columns"};
  limit.insert(limit.begin(), {indices, "[", position, "] is ", column, ", but "});
  limit.insert(limit.end(), {" (valid: 0..", columns - 1, ")"});
  builder.require(column, 0, columns - 1, limit);
  return column;
}

Expr first_reached(StmtBuilder& builder, const Expr& count, const Expr& steps,
                   const std::function<Expr(const Expr&)>& reached) {
  // The answer is built from its highest bit down.
  const Cell passed(builder, "passed", kInt64, 0);
  builder.loop("step", 0, steps, LoopKind::kSerial, [&](const Expr& step) {
    const Expr bit = constant(kInt64, 1) << cast(kInt64, steps - 1 - step);
    const Expr probe = builder.let("probe", passed.index() + to_index(bit));
    builder.when(probe <= count && !reached(probe - 1), [&] { passed.set(probe); });
  });
  return builder.let("found", passed.index());
}

Expr bisect(StmtBuilder& builder, const Expr& first, const Expr& last,
            const std::function<Expr(const Expr&)>& reached) {
  const Cell low(builder, "low", kInt64, first);
  const Cell high(builder, "high", kInt64, last);
  builder.repeat_while(low.get() < high.get(), [&] {
    const Expr middle = builder.let("middle", to_index((low.get() + high.get()) >> 1));
    const Expr is_reached = builder.let("is_reached", reached(middle));
    low.set(select(is_reached, low.index(), middle + 1));
    high.set(select(is_reached, middle, high.index()));
  });
  return low.now();
}

}  // namespace tulle::topi
