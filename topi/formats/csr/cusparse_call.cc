// Products as a call of cuSPARSE.
#include "formats/csr/arrays.h"
#include "formats/csr/csr.h"
#include "tulle/base/error.h"
#include "tulle/te/extern.h"

namespace tulle::topi::formats {
namespace {

// The runtime has it built in, and deals with all that is known only in a call: strides, alignment,
// empty arrays and their sizes.
constexpr const char* kProductName = "tulle.cusparse.product";

/// cuSPARSE takes the number of entries from the host, and to fetch it from the offsets would make
/// every call wait. So they must use the arrays from end to end.
void require_whole_arrays(StmtBuilder& builder, const CompressedRows& matrix) {
  const auto require = [&](const Expr& row, const Expr& expected, const char* what) {
    const Expr offset = builder.let("offset", to_index(matrix.indptr()(row)));
    builder.require(offset, expected, expected,
                    {matrix.indptr(), "[", row, "] is ", offset, ", but cuSPARSE needs ", what,
                     expected, ". Pass just the part of the data and the indices that is in use."});
  };
  require(0, 0, "the first offset to be ");
  require(matrix.block_rows(), capacity(matrix), "the last offset to be the number of entries, ");
}

void require_valid(StmtBuilder& builder, const Folding& product, const CompressedRows& matrix) {
  const std::string axis =
      product.is_vector() ? "" : concat("axis ", product.dense_transposed ? 1 : 0, " of ");
  const Expr count = max(matrix.block_rows(), capacity(matrix));
  builder.loop("at", 0, count, LoopKind::kParallel, [&](const Expr& at) {
    require_well_formed(builder, matrix, at, product.depth() / matrix.block_width(),
                        {axis, product.dense, " has length ", product.depth()});
    builder.when(at == count - 1, [&] { require_whole_arrays(builder, matrix); });
  });
}

/// `source` itself if it has that type, or else a copy.
Tensor converted(StmtBuilder& builder, const Tensor& source, DataType type) {
  if (source.dtype() == type) return source;
  Tensor copy = builder.allocate(source.shape(), type, concat(source.name(), ".", type));
  for_each_element(builder, source.shape(),
                   [&](const std::vector<Expr>& at) { builder.store(copy, at, source(at)); });
  return copy;
}

/// cuSPARSE needs offsets and coordinates of one width, 32 or 64 bits.
CompressedRows converted(StmtBuilder& builder, const Folding& product,
                         const CompressedRows& matrix) {
  DataType index = matrix.indices().dtype();
  if (index != matrix.indptr().dtype() || !index.is_signed() || index.bits < 32)
    index = index_type_for({matrix.block_rows(), matrix.positions(), product.depth()});
  return {converted(builder, matrix.data(), product.type()),
          converted(builder, matrix.indices(), index), converted(builder, matrix.indptr(), index)};
}

/// Blocks as CSR. cuSPARSE takes only square ones, and those only in some versions and layouts.
CompressedRows expanded(StmtBuilder& builder, const Folding& product,
                        const CompressedRows& blocks) {
  const int64_t height = blocks.block_height();
  const int64_t width = blocks.block_width();
  const Expr rows = blocks.block_rows() * height;
  const Expr entries = capacity(blocks) * (height * width);
  const DataType index = index_type_for({rows, entries, product.depth()});
  const Tensor data = builder.allocate({entries}, product.type(), "expanded.data");
  const Tensor indices = builder.allocate({entries}, index, "expanded.indices");
  const Tensor indptr = builder.allocate({rows + 1}, index, "expanded.indptr");

  const auto offset = [&](const Expr& block_row) { return to_index(blocks.indptr()(block_row)); };
  const auto row_start = [&](const Expr& block_row, const Expr& row) {
    return (offset(block_row) * height + (offset(block_row + 1) - offset(block_row)) * row) * width;
  };
  builder.loop("row", 0, rows + 1, LoopKind::kParallel, [&](const Expr& row) {
    builder.store(indptr, {row},
                  select(row < rows, row_start(row / height, row % height), entries));
  });
  const Expr steps = builder.let("steps", digit_count(blocks.block_rows(), 1));
  for_each_element(builder, {capacity(blocks), height, width}, [&](const std::vector<Expr>& at) {
    const Expr block_row = row_of(builder, blocks, at[0], steps);
    const Expr place = builder.let(
        "place", row_start(block_row, at[1]) + (at[0] - offset(block_row)) * width + at[2]);
    builder.store(data, {place}, blocks.data()(at));
    builder.store(indices, {place}, to_index(blocks.indices()(at[0])) * width + at[2]);
  });
  return {data, indices, indptr};
}

/// Whether some row is not in strictly rising order, and so may have a column twice.
Expr may_have_duplicates(StmtBuilder& builder, const CompressedRows& matrix) {
  const Tensor flag = builder.allocate({1}, DataType::signed_int(32), "is_unsorted");
  for_each_element(builder, {1}, [&](const std::vector<Expr>& at) { builder.store(flag, at, 0); });
  const Expr steps = builder.let("steps", digit_count(matrix.block_rows(), 1));
  builder.loop("at", 1, capacity(matrix), LoopKind::kParallel, [&](const Expr& at) {
    builder.when(matrix.indices()(at) <= matrix.indices()(at - 1), [&] {
      const Expr row = row_of(builder, matrix, at, steps);
      builder.when(to_index(matrix.indptr()(row)) != at, [&] { builder.store(flag, {0}, 1); });
    });
  });
  return builder.let("is_unsorted", flag(0) != 0);
}

/// The product with a thread for each of its elements, for what cuSPARSE does not take.
void add_up(StmtBuilder& builder, const Folding& product, const CompressedRows& csr,
            const Tensor& sums) {
  for_each_element(builder, sums.shape(), [&](const std::vector<Expr>& at) {
    const Expr& row = at[product.result_transposed ? 1 : 0];
    const Expr& j = at[product.result_transposed || product.is_vector() ? 0 : 1];
    const Tensor sum = builder.allocate({1}, sums.dtype(), "sum");
    builder.store(sum, {0}, constant(sums.dtype(), 0));
    builder.loop("p", to_index(csr.indptr()(row)), to_index(csr.indptr()(row + 1)),
                 LoopKind::kSerial, [&](const Expr& p) {
                   const Expr factor = product.factor({}, to_index(csr.indices()(p)), j);
                   builder.store(sum, {0}, sum(0) + csr.data()(p) * factor);
                 });
    builder.store(sums, at, sum(0));
  });
}

}  // namespace

Tensor cusparse_sums(const Folding& product, const CompressedRows& matrix) {
  const DataType type = product.type();
  const std::string& name = product.name;
  const Expr rows = matrix.block_rows() * matrix.block_height();
  const Tensor sums = placeholder(product.place({}, rows, product.width()), type, name);

  StmtBuilder builder;
  builder.when(rows > 0 && product.width() > 0, [&] {
    require_valid(builder, product, matrix);
    const CompressedRows csr = matrix.is_blocked() ? expanded(builder, product, matrix)
                                                   : converted(builder, product, matrix);
    const auto call = [&] {
      // Halves are widened: cuSPARSE's mixed precision is wrong or inexact before CUDA 13.1.
      const Tensor dense = converted(builder, product.dense, type);
      builder.append(call_packed(kProductName, {csr.data(), csr.indices(), csr.indptr(), dense,
                                                sums, Expr(int{product.dense_transposed}),
                                                Expr(int{product.result_transposed})}));
    };
    if (!product.target.checked) return call();
    // cuSPARSE promises nothing for a column that a row has twice.
    const Expr is_unsorted = may_have_duplicates(builder, matrix);
    builder.when(!is_unsorted, call);
    builder.when(is_unsorted, [&] { add_up(builder, product, csr, sums); });
  });
  return extern_op({product.dense, matrix.data(), matrix.indices(), matrix.indptr()}, {sums},
                   builder.finish(), {name, name})[0];
}

}  // namespace tulle::topi::formats
