// The operators that write where coordinates point, which no compute can.
#include "expect.h"
#include "formats/csr/arrays.h"
#include "kernels/prefix.h"
#include "kernels/radix_sort.h"
#include "tulle/te/extern.h"
#include "tulle/topi/sparse.h"

namespace tulle::topi {
namespace {

void expect_csr(const char* user, const CompressedRows& matrix) {
  if (matrix.is_blocked()) throw ValueError(user, ": data must have rank 1 (CSR), but has rank 3");
}

/// Calls `body(position, column)` for each entry of `row`, having checked both.
void for_each_entry(StmtBuilder& builder, const CompressedRows& matrix, const Expr& row,
                    const Expr& columns,
                    const std::function<void(const Expr&, const Expr&)>& body) {
  const auto [begin, end] = checked_row(builder, matrix.indptr(), row, capacity(matrix));
  builder.loop("position", begin, end, LoopKind::kSerial, [&](const Expr& position) {
    body(position, checked_column(builder, matrix.indices(), position, columns));
  });
}

void transpose_serially(StmtBuilder& builder, const CompressedRows& sparse, const Expr& width,
                        const CompressedRows& result) {
  const Expr rows = sparse.block_rows();
  const Tensor& data = result.data();
  const Tensor& indices = result.indices();
  const Tensor& indptr = result.indptr();
  const auto each_entry =
      [&](const std::function<void(const Expr&, const Expr&, const Expr&)>& body) {
        builder.loop("row", 0, rows, LoopKind::kSerial, [&](const Expr& row) {
          for_each_entry(
              builder, sparse, row, width,
              [&](const Expr& position, const Expr& column) { body(row, position, column); });
        });
      };

  // A counting sort. indptr[column + 1] is first that column's count, then its next free position.
  builder.loop("column", 0, width + 1, LoopKind::kVectorized,
               [&](const Expr& column) { builder.store(indptr, {column}, 0); });
  each_entry([&](const Expr& /*row*/, const Expr& /*position*/, const Expr& column) {
    builder.store(indptr, {column + 1}, indptr(column + 1) + 1);
  });
  exclusive_sum(builder, indptr, Target::Kind::kLlvm);
  each_entry([&](const Expr& row, const Expr& position, const Expr& column) {
    const Expr place = builder.let("place", to_index(indptr(column + 1)));
    builder.store(indptr, {column + 1}, place + 1);
    builder.store(indices, {place}, row);
    builder.store(data, {place}, sparse.data()(position));
  });
  // The arrays may be longer than the offsets use.
  builder.loop("spare", indptr(width), sparse.positions(), LoopKind::kSerial,
               [&](const Expr& place) {
                 builder.store(indices, {place}, 0);
                 builder.store(data, {place}, 0);
               });
}

/// Sorts the positions by column, and finds rows and new offsets by bisection.
void transpose_in_parallel(StmtBuilder& builder, const CompressedRows& sparse, const Expr& width,
                           const CompressedRows& result) {
  const Expr rows = sparse.block_rows();
  const Expr& count = sparse.positions();
  builder.loop("at", 0, max(rows, count), LoopKind::kParallel,
               [&](const Expr& at) { require_well_formed(builder, sparse, at, width); });
  // The arrays may be longer than the offsets use. Spare positions go after the last column.
  const SortedKeys sorted = radix_sort(builder, count, width, [&](const Expr& position) {
    const Expr used =
        to_index(sparse.indptr()(0)) <= position && position < to_index(sparse.indptr()(rows));
    return select(used, to_index(sparse.indices()(position)), width);
  });

  const Expr steps = builder.let("steps", digit_count(max(rows, count), 1));
  builder.loop("column", 0, width + 1, LoopKind::kParallel, [&](const Expr& column) {
    const auto reached = [&](const Expr& place) { return sorted.key(place) >= column; };
    builder.store(result.indptr(), {column}, first_reached(builder, count, steps, reached));
  });
  builder.loop("place", 0, count, LoopKind::kParallel, [&](const Expr& place) {
    const Expr used = builder.let("used", sorted.key(place) < width);
    const Expr position = builder.let("position", sorted.origin(place));
    builder.store(result.indices(), {place},
                  select(used, row_of(builder, sparse, position, steps), 0));
    builder.store(result.data(), {place},
                  select(used, sparse.data()(position), constant(sparse.data().dtype(), 0)));
  });
}

}  // namespace

Tensor sparse_add(const Tensor& dense, const CompressedRows& sparse, const Target& target) {
  expect_csr("sparse_add", sparse);
  expect_rank("sparse_add", "the dense operand", dense, 2);
  const Expr& rows = dense.shape()[0];
  const Expr& columns = dense.shape()[1];
  expect_equal("sparse_add", "the number of the dense operand's rows", rows,
               "the number that indptr gives", sparse.block_rows());
  const Tensor result = placeholder(dense.shape(), (dense(0, 0) + sparse.data()(0)).type(), "sum");

  StmtBuilder builder;
  builder.require(
      rows, sparse.block_rows(), sparse.block_rows(),
      {dense, " has ", rows, " rows, but ", sparse.indptr(), " gives ", sparse.block_rows()});
  // A GPU copies fastest with a thread per element, and a CPU just before it needs the row.
  if (target.is_cuda()) {
    for_each_element(builder, dense.shape(),
                     [&](const std::vector<Expr>& at) { builder.store(result, at, dense(at)); });
  }
  builder.loop("row", 0, rows, LoopKind::kParallel, [&](const Expr& row) {
    if (!target.is_cuda()) {
      builder.loop("j", 0, columns, LoopKind::kVectorized,
                   [&](const Expr& j) { builder.store(result, {row, j}, dense(row, j)); });
    }
    for_each_entry(builder, sparse, row, columns, [&](const Expr& position, const Expr& column) {
      builder.store(result, {row, column}, result(row, column) + sparse.data()(position));
    });
  });
  return extern_op({dense, sparse.data(), sparse.indices(), sparse.indptr()}, {result},
                   builder.finish(), {"sparse_add", "sparse_add"})[0];
}

std::vector<Tensor> sparse_transpose(const CompressedRows& sparse, const Expr& columns,
                                     const Target& target) {
  expect_csr("sparse_transpose", sparse);
  const Expr rows = sparse.block_rows();
  const Expr width = columns.defined() ? to_index(columns) : rows;
  if (constant_value(width).value_or(0) < 0)
    throw ValueError("sparse_transpose: the number of columns is negative: ", width);
  const Tensor data = placeholder({sparse.positions()}, sparse.data().dtype(), "data");
  const Tensor indices = placeholder({sparse.positions()}, sparse.indices().dtype(), "indices");
  const Tensor indptr = placeholder({width + 1}, sparse.indptr().dtype(), "indptr");
  StmtBuilder builder;
  const Expr largest = to_index(max_value(DataType::signed_int(64)));
  builder.require(width, 0, largest, {"the number of columns is negative: ", width});
  builder.require(rows, 0, largest,
                  {sparse.indptr(), " needs one entry more than there are rows, but is empty"});
  if (indices.dtype().bits < 64) {
    builder.require(
        rows - 1, -1, max_value(indices.dtype()),
        {"there are ", rows, concat(" rows, too many for ", indices.dtype(), " indices")});
  }

  (target.is_cuda() ? transpose_in_parallel : transpose_serially)(builder, sparse, width,
                                                                  {data, indices, indptr});
  return extern_op({sparse.data(), sparse.indices(), sparse.indptr()}, {data, indices, indptr},
                   builder.finish(), {"sparse_transpose", "sparse_transpose"});
}

}  // namespace tulle::topi
