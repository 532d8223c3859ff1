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
    // Halves are widened: cuSPARSE's mixed precision is wrong or inexact before CUDA 13.1.
    const Tensor dense = converted(builder, product.dense, type);
    builder.append(call_packed(
        kProductName, {csr.data(), csr.indices(), csr.indptr(), dense, sums,
                       Expr(int{product.dense_transposed}), Expr(int{product.result_transposed})}));
  });
  return extern_op({product.dense, matrix.data(), matrix.indices(), matrix.indptr()}, {sums},
                   builder.finish(), {name, name})[0];
}

}  // namespace tulle::topi::formats
