// To BSR and back.
#include "kernels/cell.h"
#include "kernels/loops.h"
#include "structure/algebra/arrays.h"
#include "tulle/base/error.h"
#include "tulle/runtime/operands.h"
#include "tulle/sparse/convert.h"
#include "tulle/topi/conversions.h"

namespace tulle::topi {
namespace {

using runtime::NDArray;

/// Merges the rows of a row of blocks. The first inputs are the indices and the offsets, and the
/// numbers are a block's height and width.
class BlockWalker {
 public:
  /// Takes the number of a block and its column of blocks.
  using OnBlock = std::function<void(const Expr&, const Expr&)>;
  /// Takes the subscripts in the blocks' data, and the entry's position.
  using OnEntry = std::function<void(const std::vector<Expr>&, const Expr&)>;

  explicit BlockWalker(const Frame& frame)
      : builder_(frame.builder),
        indices_(frame.inputs[0]),
        indptr_(frame.inputs[1]),
        height_(frame.numbers[0]),
        width_(frame.numbers[1]),
        cursors_(builder_.allocate(indptr_.shape(), DataType::signed_int(64), "cursors")) {}

  /// Numbers the blocks from `first` on, and gives the number after the last.
  Expr walk(const Expr& block_row, const Expr& first, const OnBlock& on_block,
            const OnEntry& on_entry) const {
    const Expr top = builder_.let("top", block_row * height_);
    const Cell blocks(builder_, "blocks", kInt64, first);
    // The least column that is left, or -1.
    const Cell least(builder_, "least", kInt64, -1);
    for_each_row(top, least,
                 [&](const Expr& row) { builder_.store(cursors_, {row}, indptr_(row)); });
    const Expr most = to_index(indptr_(top + height_)) - to_index(indptr_(top));
    builder_.loop("step", 0, most, LoopKind::kSerial, [&](const Expr& /*step*/) {
      const Expr column = least.now();
      builder_.when(column >= 0, [&] {
        const Expr block = blocks.now();
        const Expr block_column = builder_.let("block_column", column / width_);
        on_block(block, block_column);
        for_each_row(top, least, [&](const Expr& row) {
          advance(row, block_column * width_, [&](const Expr& inner, const Expr& position) {
            on_entry({block, row - top, inner}, position);
          });
        });
        blocks.set(block + 1);
      });
    });
    return blocks.now();
  }

 private:
  /// Lets `move` set the cursor of each row, and finds the least column under the cursors.
  void for_each_row(const Expr& top, const Cell& least,
                    const std::function<void(const Expr&)>& move) const {
    least.set(-1);
    builder_.loop("row", top, top + height_, LoopKind::kSerial, [&](const Expr& row) {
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
    builder_.loop("position", begin, begin + count, LoopKind::kSerial, [&](const Expr& position) {
      const Expr inner = builder_.let("inner", to_index(indices_(position)) - left);
      builder_.when(inner < width_, [&] {
        visit(inner, position);
        builder_.store(cursors_, {row}, position + 1);
      });
    });
  }

  StmtBuilder& builder_;
  Tensor indices_;
  Tensor indptr_;
  Expr height_;
  Expr width_;
  Tensor cursors_;
};

void write_count(const Frame& frame) {
  const BlockWalker walker(frame);
  const auto nothing = [](const auto&, const auto&) {};
  frame.count_into(frame.outputs[0], [&](const Expr& block_row) {
    return walker.walk(block_row, 0, nothing, nothing);
  });
}

/// The further inputs are the data and the blocks' offsets. The outputs are those of BSR.
void write_fill(const Frame& frame) {
  StmtBuilder& builder = frame.builder;
  const BlockWalker walker(frame);
  const Tensor& offsets = frame.inputs[3];
  const Tensor& blocks = frame.outputs[0];
  frame.for_each(offsets.shape()[0], [&](const Expr& block_row) {
    builder.store(frame.outputs[2], {block_row}, offsets(block_row));
    builder.when(block_row < offsets.shape()[0] - 1, [&] {
      walker.walk(
          block_row, offsets(block_row),
          [&](const Expr& block, const Expr& column) {
            builder.store(frame.outputs[1], {block}, column);
            builder.loop("i", 0, blocks.shape()[1], LoopKind::kSerial, [&](const Expr& i) {
              builder.loop("j", 0, blocks.shape()[2], LoopKind::kSerial,
                           [&](const Expr& j) { builder.store(blocks, {block, i, j}, 0); });
            });
          },
          [&](const std::vector<Expr>& at, const Expr& position) {
            builder.store(blocks, at, frame.inputs[2](position));
          });
    });
  });
}

/// From the indices and offsets of BSR to the row and the column of each element of its data.
void write_coordinates(const Frame& frame) {
  StmtBuilder& builder = frame.builder;
  const Tensor& indices = frame.inputs[0];
  const Expr& height = frame.numbers[0];
  const Expr& width = frame.numbers[1];
  frame.for_each_entry(
      frame.inputs[1], indices.shape()[0], [&](const Expr& row, const Expr& block) {
        builder.loop("i", 0, height, LoopKind::kSerial, [&](const Expr& i) {
          builder.loop("j", 0, width, LoopKind::kSerial, [&](const Expr& j) {
            const Expr at = (block * height + i) * width + j;
            builder.store(frame.outputs[0], {at}, row * height + i);
            builder.store(frame.outputs[1], {at}, to_index(indices(block)) * width + j);
          });
        });
      });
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
  const Target& target = unchecked_target(matrix.target());
  const auto empty = [&](const runtime::Shape& shape, DataType dtype) {
    return NDArray::empty(shape, dtype, matrix.device());
  };
  const CompressedArrays rows = to_csr(matrix);
  const NDArray offsets = empty({matrix.rows() / height + 1}, DataType::signed_int(64));
  Loops({rows.indices, rows.indptr}, {height, width}, {offsets})
      .run(target, "count_blocks", write_count);
  const int64_t blocks = algebra::total_of(offsets);
  const DataType index = rows.indices.dtype();
  CompressedArrays result{empty({blocks, height, width}, matrix.dtype()), empty({blocks}, index),
                          empty(offsets.shape(), index)};
  Loops({rows.indices, rows.indptr, rows.data, offsets}, {height, width},
        {result.data, result.indices, result.indptr})
      .run(target, "blocks", write_fill);
  return result;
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
  const Loops::Arrays pattern{indices.copy(device), indptr.copy(device)};
  // This checks the index arrays, which the kernel trusts.
  sparse::compress_rows(rows / height, columns / width, {}, pattern[0], pattern[1],
                        DataType::floating(32), {"block rows", "block columns"});
  const DataType index = algebra::index_type_holding({rows, columns});
  const NDArray row = NDArray::empty({data.size()}, index, device);
  const NDArray column = NDArray::empty({data.size()}, index, device);
  Loops(pattern, {height, width}, {row, column})
      .run(unchecked_target(device.is_cpu() ? "llvm" : "cuda"), "coordinates", write_coordinates);
  const NDArray compact = data.is_compact() ? data : data.copy();
  return SparseMatrix::from_coo(rows, columns, compact.view({data.size()}, {1}), row, column,
                                options);
}

}  // namespace tulle::topi
