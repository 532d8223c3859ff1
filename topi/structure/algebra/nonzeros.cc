#include "structure/algebra/nonzeros.h"

#include "kernels/cell.h"
#include "kernels/loops.h"
#include "structure/algebra/arrays.h"

namespace tulle::topi::algebra {
namespace {

using runtime::NDArray;

// The elements of a row that one thread works through.
constexpr int64_t kPiece = 64;

Expr pieces_in_row(const Tensor& dense) { return ceil_div(dense.shape()[1], kPiece); }

/// Calls `visit(column, value)` for the elements of a piece that are not zero.
void walk(const Frame& frame, const Expr& piece,
          const std::function<void(const Expr&, const Expr&)>& visit) {
  StmtBuilder& builder = frame.builder;
  const Tensor& dense = frame.inputs[0];
  const Expr row = builder.let("row", piece / pieces_in_row(dense));
  const Expr begin = builder.let("begin", piece % pieces_in_row(dense) * kPiece);
  builder.loop("column", begin, min(begin + kPiece, dense.shape()[1]), LoopKind::kSerial,
               [&](const Expr& column) {
                 const Expr value = builder.let("value", dense(row, column));
                 builder.when(value != constant(dense.dtype(), 0), [&] { visit(column, value); });
               });
}

void write_count(const Frame& frame) {
  frame.count_into(frame.outputs[0], [&](const Expr& piece) {
    const Cell count(frame.builder, "count", kInt64, 0);
    walk(frame, piece, [&](const Expr&, const Expr&) { count.set(count.now() + 1); });
    return count.now();
  });
}

void write_fill(const Frame& frame) {
  StmtBuilder& builder = frame.builder;
  const Tensor& offsets = frame.inputs[1];
  const Tensor& indptr = frame.outputs[2];
  frame.for_each(indptr.shape()[0], [&](const Expr& row) {
    builder.store(indptr, {row}, offsets(row * pieces_in_row(frame.inputs[0])));
  });
  frame.for_each(offsets.shape()[0] - 1, [&](const Expr& piece) {
    const Cell next(builder, "place", kInt64, offsets(piece));
    walk(frame, piece, [&](const Expr& column, const Expr& value) {
      const Expr place = next.now();
      builder.store(frame.outputs[0], {place}, value);
      builder.store(frame.outputs[1], {place}, column);
      next.set(place + 1);
    });
  });
}

}  // namespace

CompressedArrays nonzeros(const NDArray& dense) {
  const Target& target = unchecked_target("cuda");
  const auto empty = [&](int64_t length, DataType dtype) {
    return NDArray::empty({length}, dtype, dense.device());
  };
  const NDArray compact = dense.is_compact() ? dense : dense.copy();
  const int64_t rows = dense.shape()[0];
  const int64_t columns = dense.shape()[1];
  const NDArray offsets =
      empty(rows * ((columns + kPiece - 1) / kPiece) + 1, DataType::signed_int(64));
  Loops({compact}, {}, {offsets}).run(target, "count_nonzeros", write_count);
  const int64_t entries = total_of(offsets);
  const DataType index = index_type_holding({rows, columns, entries});
  CompressedArrays result{empty(entries, dense.dtype()), empty(entries, index),
                          empty(rows + 1, index)};
  Loops({compact, offsets}, {}, {result.data, result.indices, result.indptr})
      .run(target, "nonzeros", write_fill);
  return result;
}

}  // namespace tulle::topi::algebra
