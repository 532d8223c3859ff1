// The elements of a dense array, or the entries of a matrix, that are not zero.
#include "matrix/nonzeros.h"

#include "kernels/new_pattern.h"
#include "tulle/topi/matrix.h"

namespace tulle::topi {
namespace {

using runtime::NDArray;

// The elements of a dense row that one thread works through.
constexpr int64_t kPiece = 64;

void append_nonzero(const Frame& frame, const NewRow& out, const Expr& column,
                    const Expr& element) {
  const Expr value = frame.builder.let("value", element);
  out.append_if(value != constant(value.type(), 0), column, [&] { return std::vector{value}; });
}

void write_from_dense(const Frame& frame) {
  StmtBuilder& builder = frame.builder;
  const Tensor& dense = frame["dense"];
  const Expr pieces = ceil_div(dense.shape()[1], kPiece);
  frame.for_each(dense.shape()[0] * pieces, [&](const Expr& piece) {
    const Expr row = builder.let("row", piece / pieces);
    const Expr begin = builder.let("begin", piece % pieces * kPiece);
    NewRow::write(frame, piece, [&](const NewRow& out) {
      frame.serial(begin, min(begin + kPiece, dense.shape()[1]), [&](const Expr& column) {
        append_nonzero(frame, out, column, dense(row, column));
      });
    });
  });
}

void write_without_zeros(const Frame& frame) {
  frame.for_each(frame.length("indptr") - 1, [&](const Expr& row) {
    NewRow::write(frame, row, [&](const NewRow& out) {
      frame.serial(frame["indptr"](row), frame["indptr"](row + 1), [&](const Expr& at) {
        append_nonzero(frame, out, frame["indices"](at), frame["data"](at));
      });
    });
  });
}

}  // namespace

sparse::Compressed matrix::nonzeros(const NDArray& dense) {
  const int64_t columns = dense.shape()[1];
  NewPattern result("nonzeros", unchecked_target("cuda"), dense.device(), dense.shape()[0], columns,
                    (columns + kPiece - 1) / kPiece);
  const Loops operand = Loops().read("dense", dense.is_compact() ? dense : dense.copy());
  result.count(operand, write_from_dense);
  result.allocate({dense.dtype()});
  result.fill(operand, write_from_dense);
  return {result.pattern(), result.values()};
}

SparseMatrix SparseMatrix::without_zeros() const {
  if (is_stored_by_columns()) return transposed().without_zeros().transposed();
  const auto [data, indices, indptr] = stored_arrays();
  const Loops operand = Loops().read("data", data).read("indices", indices).read("indptr", indptr);
  NewPattern result("without_zeros", unchecked_target(target()), device(), rows(), columns());
  result.count(operand, write_without_zeros);
  result.allocate({dtype()});
  if (result.pattern().entries() == entries()) return *this;
  result.fill(operand, write_without_zeros);
  return with_entries(result.pattern(), result.values());
}

}  // namespace tulle::topi
