// To BSR and back.
#include "kernels/new_pattern.h"
#include "tulle/base/error.h"
#include "tulle/runtime/operands.h"
#include "tulle/sparse/convert.h"
#include "tulle/topi/conversions.h"

namespace tulle::topi {
namespace {

using runtime::NDArray;

/// Merges the rows of each row of blocks, which have a `height` and a `width`.
class BlockWalker {
 public:
  explicit BlockWalker(const Frame& frame)
      : frame_(frame),
        builder_(frame.builder),
        indices_(frame["indices"]),
        indptr_(frame["indptr"]),
        height_(frame.size("height")),
        width_(frame.size("width")),
        cursors_(builder_.allocate(indptr_.shape(), kInt64, "cursors")) {}

  void walk(const Expr& block_row, const NewRow& out) const {
    const Expr top = builder_.let("top", block_row * height_);
    // The least column that is left, or -1.
    const Cell least(builder_, "least", kInt64, -1);
    for_each_row(top, least,
                 [&](const Expr& row) { builder_.store(cursors_, {row}, indptr_(row)); });
    builder_.repeat_while(least.get() >= 0, [&] {
      const Expr block_column = builder_.let("block_column", least.index() / width_);
      const Expr block = out.position();
      out.append(block_column);
      if (!out.is_counting()) clear(out.values(), block);
      for_each_row(top, least, [&](const Expr& row) {
        advance(row, block_column * width_, [&](const Expr& inner, const Expr& position) {
          if (!out.is_counting())
            builder_.store(out.values(), {block, row - top, inner}, frame_["data"](position));
        });
      });
    });
  }

 private:
  void clear(const Tensor& blocks, const Expr& block) const {
    frame_.serial(0, blocks.shape()[1], [&](const Expr& i) {
      frame_.serial(0, blocks.shape()[2],
                    [&](const Expr& j) { builder_.store(blocks, {block, i, j}, 0); });
    });
  }

  /// Lets `move` set the cursor of each row, and finds the least column under the cursors.
  void for_each_row(const Expr& top, const Cell& least,
                    const std::function<void(const Expr&)>& move) const {
    least.set(-1);
    frame_.serial(top, top + height_, [&](const Expr& row) {
      move(row);
      const Expr at = builder_.let("at", to_index(cursors_(row)));
      builder_.when(at < to_index(indptr_(row + 1)), [&] {
        const Expr column = to_index(indices_(at));
        const Expr known = least.now();
        least.set(select(known < 0, column, min(known, column)));
      });
    });
  }

  /// Moves a row's cursor over the block that starts at the column `left`.
  void advance(const Expr& row, const Expr& left,
               const std::function<void(const Expr&, const Expr&)>& visit) const {
    const Expr begin = builder_.let("begin", to_index(cursors_(row)));
    const Expr count = min(width_, to_index(indptr_(row + 1)) - begin);
    frame_.serial(begin, begin + count, [&](const Expr& position) {
      const Expr inner = builder_.let("inner", to_index(indices_(position)) - left);
      builder_.when(inner < width_, [&] {
        visit(inner, position);
        builder_.store(cursors_, {row}, position + 1);
      });
    });
  }

  const Frame& frame_;
  StmtBuilder& builder_;
  Tensor indices_;
  Tensor indptr_;
  Expr height_;
  Expr width_;
  Tensor cursors_;
};

void write_blocks(const Frame& frame) {
  const BlockWalker walker(frame);
  frame.for_each(frame.size("block_rows"), [&](const Expr& row) {
    NewRow::write(frame, row, [&](const NewRow& out) { walker.walk(row, out); });
  });
}

/// From the indices and offsets of BSR to the row and the column of each element of its data.
void write_coordinates(const Frame& frame) {
  const Tensor& indices = frame["indices"];
  const Expr& height = frame.size("height");
  const Expr& width = frame.size("width");
  frame.for_each_entry(
      frame["indptr"], indices.shape()[0], [&](const Expr& row, const Expr& block) {
        frame.serial(0, height, [&](const Expr& i) {
          frame.serial(0, width, [&](const Expr& j) {
            const Expr at = (block * height + i) * width + j;
            frame.builder.store(frame["rows"], {at}, row * height + i);
            frame.builder.store(frame["columns"], {at}, to_index(indices(block)) * width + j);
          });
        });
      });
}

Loops in_blocks(const NDArray& indices, const NDArray& indptr, int64_t height, int64_t width) {
  return Loops()
      .read("indices", indices)
      .read("indptr", indptr)
      .size("height", height)
      .size("width", width);
}

void expect_tiling(const char* user, int64_t rows, int64_t columns, int64_t height, int64_t width) {
  if (height < 1 || width < 1 || rows % height != 0 || columns % width != 0) {
    throw ValueError(user, ": blocks of shape (", height, ", ", width,
                     ") do not tile a matrix of shape (", rows, ", ", columns, ")");
  }
}

}  // namespace

CompressedArrays to_bsr(const SparseMatrix& matrix, int64_t height, int64_t width) {
  expect_tiling("to_bsr", matrix.rows(), matrix.columns(), height, width);
  const CompressedArrays rows = to_csr(matrix);
  const int64_t block_rows = matrix.rows() / height;
  Loops operands =
      in_blocks(rows.indices, rows.indptr, height, width).size("block_rows", block_rows);
  NewPattern result("to_bsr", unchecked_target(matrix.target()), matrix.device(), block_rows,
                    matrix.columns());
  result.count(operands, write_blocks);
  result.allocate({matrix.dtype()}, {height, width});
  result.fill(operands.read("data", rows.data), write_blocks);
  return {result.values(), result.pattern().indices, result.pattern().indptr};
}

SparseMatrix from_bsr(int64_t rows, int64_t columns, const NDArray& data, const NDArray& indices,
                      const NDArray& indptr, const MatrixOptions& options) {
  if (data.rank() != 3 || data.shape()[0] != indices.size()) {
    throw ValueError("sparse: data must have shape (", indices.size(),
                     ", height, width), a block for each index, but has shape ",
                     runtime::shape_text(data.shape().data(), data.rank()));
  }
  const int64_t height = data.shape()[1];
  const int64_t width = data.shape()[2];
  expect_tiling("sparse", rows, columns, height, width);
  const runtime::Device device = data.device();
  const std::array pattern{indices.copy(device), indptr.copy(device)};
  // This checks the index arrays, which the kernel trusts.
  sparse::compress_rows(rows / height, columns / width, {}, pattern[0], pattern[1],
                        DataType::floating(32), {"block rows", "block columns"});
  const DataType index = sparse::index_type(rows, columns, 0);
  const NDArray row = NDArray::empty({data.size()}, index, device);
  const NDArray column = NDArray::empty({data.size()}, index, device);
  in_blocks(pattern[0], pattern[1], height, width)
      .write("rows", row)
      .write("columns", column)
      .run(unchecked_target(device.is_cpu() ? "llvm" : "cuda"), "coordinates", write_coordinates);
  const NDArray compact = data.is_compact() ? data : data.copy();
  return SparseMatrix::from_coo(rows, columns, compact.view({data.size()}, {1}), row, column,
                                options);
}

}  // namespace tulle::topi
