#include "flat.h"

#include <algorithm>

#include "cell.h"
#include "shapes.h"

namespace tulle::topi {

Expr capacity(const CompressedRows& matrix) {
  return min(matrix.positions(), matrix.indices().shape()[0]);
}

DataType index_type_for(const std::vector<Expr>& sizes) {
  // Not the whole range, since cuSPARSE 12.6 overflows close to its end.
  constexpr int64_t kLimit = int64_t{1} << 30;
  const auto fits = [&](const Expr& size) {
    return constant_value(size).value_or(kLimit) < kLimit;
  };
  return DataType::signed_int(std::all_of(sizes.begin(), sizes.end(), fits) ? 32 : 64);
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

void require_well_formed(StmtBuilder& builder, const CompressedRows& matrix, const Expr& at,
                         const Expr& columns, const std::vector<Operand>& limit) {
  const Tensor& indptr = matrix.indptr();
  const Expr rows = matrix.block_rows();
  const Expr entries = capacity(matrix);
  const auto offset = [&](const char* name, const Expr& row, const Expr& least, const char* rule) {
    Expr value = builder.let(name, to_index(indptr(row)));
    builder.require(value, least, entries,
                    {indptr, "[", row, "] is ", value, rule, matrix.indices(), " has length ",
                     entries, " (valid: ", least, "..", entries, ")"});
    return value;
  };
  builder.when(at < rows, [&] {
    offset("end", at + 1, offset("begin", at, 0, ", but "), ", but offsets must not decrease and ");
  });
  builder.when(at < entries && to_index(indptr(0)) <= at && at < to_index(indptr(rows)), [&] {
    const Expr column = builder.let("column", to_index(matrix.indices()(at)));
    std::vector<Operand> message{matrix.indices(), "[", at, "] is ", column, ", but "};
    message.insert(message.end(), limit.begin(), limit.end());
    message.insert(message.end(), {" (valid: 0..", columns - 1, ")"});
    builder.require(column, 0, columns - 1, message);
  });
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

Expr row_of(StmtBuilder& builder, const CompressedRows& matrix, const Expr& position,
            const Expr& steps) {
  return first_reached(builder, matrix.block_rows(), steps, [&](const Expr& row) {
    return position < to_index(matrix.indptr()(row + 1));
  });
}

}  // namespace tulle::topi
