// CSR, CSC and COO.
#include "tulle/topi/conversions.h"

#include "algebra/launcher.h"

namespace tulle::topi {

using algebra::Frame;
using algebra::Launcher;
using runtime::NDArray;

CompressedArrays to_csr(const SparseMatrix& matrix) {
  // The host keeps the transpose that it has made, and shares it with products.
  if (matrix.device().is_cpu())
    return {matrix.data(), matrix.pattern().indices, matrix.pattern().indptr};
  if (matrix.is_stored_by_columns())
    return Launcher(matrix).transpose(to_csc(matrix), matrix.rows());
  const auto [data, indices, indptr] = matrix.stored_arrays();
  return {data, indices, indptr};
}

CompressedArrays to_csc(const SparseMatrix& matrix) { return to_csr(matrix.transposed()); }

CoordinateArrays to_coo(const SparseMatrix& matrix) {
  const Launcher launcher(matrix);
  const CompressedArrays rows = to_csr(matrix);
  const NDArray row = launcher.empty(rows.indices.shape(), rows.indices.dtype());
  launcher.run("rows of entries", {rows.indptr}, {}, {row}, [](const Frame& frame) {
    const Tensor& result = frame.outputs[0];
    frame.for_each_entry(frame.inputs[0], result.shape()[0], [&](const Expr& line, const Expr& at) {
      frame.builder.store(result, {at}, line);
    });
  });
  return {rows.data, row, rows.indices};
}

}  // namespace tulle::topi
