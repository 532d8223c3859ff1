// CSR, CSC and COO.
#include "tulle/topi/conversions.h"

#include "kernels/loops.h"
#include "tulle/topi/sparse.h"

namespace tulle::topi {
namespace {

using runtime::NDArray;

Kernel define_transpose(const Target& target, DataType dtype, DataType index) {
  const Expr entries = var("entries");
  const Expr width = var("columns");
  const Tensor data = placeholder({entries}, dtype, "data");
  const Tensor indices = placeholder({entries}, index, "indices");
  const Tensor indptr = placeholder({var("offsets")}, index, "indptr");
  const std::vector<Tensor> turned = sparse_transpose({data, indices, indptr}, width, target);
  return {"transpose", turned, {data, indices, indptr, width, turned[0], turned[1], turned[2]}};
}

void write_rows(const Frame& frame) {
  frame.for_each_entry(frame["indptr"], frame.length("rows"), [&](const Expr& row, const Expr& at) {
    frame.builder.store(frame["rows"], {at}, row);
  });
}

}  // namespace

CompressedArrays to_csr(const SparseMatrix& matrix) {
  const runtime::Device device = matrix.device();
  // The host keeps the transpose that it has made, and shares it with products.
  if (device.is_cpu()) return {matrix.data(), matrix.pattern().indices, matrix.pattern().indptr};
  const auto [data, indices, indptr] = matrix.stored_arrays();
  if (!matrix.is_stored_by_columns()) return {data, indices, indptr};
  CompressedArrays rows{NDArray::empty(data.shape(), data.dtype(), device),
                        NDArray::empty(data.shape(), indices.dtype(), device),
                        NDArray::empty({matrix.rows() + 1}, indices.dtype(), device)};
  compiled(unchecked_target(matrix.target()), define_transpose, data.dtype(), indices.dtype())(
      data, indices, indptr, matrix.rows(), rows.data, rows.indices, rows.indptr);
  return rows;
}

CompressedArrays to_csc(const SparseMatrix& matrix) { return to_csr(matrix.transposed()); }

CoordinateArrays to_coo(const SparseMatrix& matrix) {
  const CompressedArrays rows = to_csr(matrix);
  const NDArray row = NDArray::empty(rows.indices.shape(), rows.indices.dtype(), matrix.device());
  Loops()
      .read("indptr", rows.indptr)
      .write("rows", row)
      .run(unchecked_target(matrix.target()), "rows", write_rows);
  return {rows.data, row, rows.indices};
}

}  // namespace tulle::topi
