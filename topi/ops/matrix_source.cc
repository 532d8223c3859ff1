// The source of an operand that is made of tensors.
#include "ops/matrix_source.h"

#include "formats/csr/arrays.h"
#include "tulle/base/error.h"
#include "tulle/topi/sparse.h"

namespace tulle::topi {
namespace {

class GivenTensors final : public MatrixSource {
 public:
  explicit GivenTensors(const LaidOutMatrix& matrix)
      : MatrixSource({matrix.rows, matrix.columns}, matrix.values.shape()[0],
                     matrix.values.dtype()),
        matrix_(matrix) {}

  bool has_arrays() const override {
    return matrix_.layout.format == "csr" && matrix_.values.rank() == 1;
  }

  Tensor array(MatrixArray name) override {
    if (!has_arrays()) {
      throw ValueError("this use of a sparse operand needs the format csr, but its tensors are in ",
                       matrix_.layout.format == "csr" ? "bsr" : matrix_.layout.format);
    }
    switch (name) {
      case MatrixArray::kData: return matrix_.values;
      case MatrixArray::kIndices: return matrix_.structure[0];
      case MatrixArray::kIndptr: return matrix_.structure[1];
      case MatrixArray::kRows: return rows_of_entries();
      case MatrixArray::kByColumns: return by_columns()[0];
      case MatrixArray::kColumnOffsets: return by_columns()[2];
      default: throw ValueError("only a matrix in a graph can be shrunk");
    }
  }

  std::optional<PlannedMatrix> laid_out(const LayoutDemand& demand, const SparseOperand& rows,
                                        const Target& target) override {
    if (!rows.is_transposed() && !demand.request.takes_values && !demand.shrinking)
      return PlannedMatrix{matrix_, target, {}};
    return PlannedMatrix{
        as_laid_out(rows.csr("sparse"), rows.length(0), rows.length(1)), target, {}};
  }

 private:
  CompressedRows with_data(const Tensor& data) const {
    return {data, matrix_.structure[0], matrix_.structure[1]};
  }

  const Tensor& rows_of_entries() {
    if (rows_.defined()) return rows_;
    const Tensor& indptr = matrix_.structure[1];
    const Tensor rows = placeholder({entries()}, indptr.dtype(), "rows");
    StmtBuilder builder;
    const Expr steps = builder.let("steps", digit_count(matrix_.rows, 1));
    for_each_element(builder, rows.shape(), [&](const std::vector<Expr>& at) {
      builder.store(rows, at, row_of(builder, with_data(matrix_.values), at[0], steps));
    });
    return rows_ = extern_op({indptr}, {rows}, builder.finish(), "rows")[0];
  }

  /// The transpose of the entries' numbers.
  const std::vector<Tensor>& by_columns() {
    if (!by_columns_.empty()) return by_columns_;
    const DataType type = matrix_.structure[1].dtype();
    const Tensor numbers = compute(
        {entries()}, [&](const std::vector<Expr>& at) { return cast(type, at[0] + 1); }, "numbers");
    return by_columns_ = sparse_transpose(with_data(numbers), matrix_.columns);
  }

  LaidOutMatrix matrix_;
  Tensor rows_;
  std::vector<Tensor> by_columns_;
};

}  // namespace

std::shared_ptr<MatrixSource> source_of(const LaidOutMatrix& matrix) {
  return std::make_shared<GivenTensors>(matrix);
}

}  // namespace tulle::topi
