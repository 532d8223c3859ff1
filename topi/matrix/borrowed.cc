#include "tulle/topi/borrowed.h"

#include <algorithm>

#include "kernels/cell.h"
#include "kernels/flat.h"
#include "kernels/loops.h"
#include "schedule/powers_of_two.h"
#include "tulle/base/error.h"
#include "tulle/sparse/pattern.h"
#include "tulle/topi/layouts.h"

namespace tulle::topi {
namespace {

using runtime::NDArray;
using Types = std::vector<DataType>;

// By rows.

/// `types` are those of data, indices, indptr and the dense operand.
Kernel define_by_rows(const Target& target, const Types& types, int rank, const Choices& choices) {
  const Expr entries = var("entries");
  LaidOutMatrix matrix{{"csr"}, var("rows"), var("columns")};
  matrix.values = placeholder({entries}, types[0], "data");
  matrix.structure = {placeholder({entries}, types[1], "indices"),
                      placeholder({matrix.rows + 1}, types[2], "indptr")};
  Shape shape{matrix.columns, var("width")};
  shape.resize(rank);
  const Tensor dense = placeholder(shape, types[3], "dense");
  const Tensor out = product(matrix, dense, false, target, choices);
  return {"matmul", {out}, {matrix.values, matrix.structure[0], matrix.structure[1], dense, out}};
}

void multiply_by_rows(const BorrowedMatrix& matrix, const NDArray& dense, const NDArray& out) {
  const Target& target = named_target("llvm");
  const int64_t mean = matrix.data.size() / out.shape()[0];
  const int64_t lanes = target.vector_lanes(out.dtype());
  Choices choices{{"lanes", mean < 6 ? 1 : mean < 100 ? 4 : 8}};
  if (dense.rank() == 2) {
    const int64_t width = dense.shape()[1];
    const int64_t vectors = std::min(power_of_two_above((width + lanes - 1) / lanes, 1, 16),
                                     int64_t{target.vector_registers / 4});
    choices = {{"pack", 0}, {"vectors", vectors}};
  }
  const Types types{matrix.data.dtype(), matrix.indices.dtype(), matrix.indptr.dtype(),
                    dense.dtype()};
  compiled(target, define_by_rows, types, dense.rank(), choices)(matrix.data, matrix.indices,
                                                                 matrix.indptr, dense, out);
}

// By columns. Each part of the columns adds to sums of its own.

void for_each_lane(const Frame& frame, const Expr& count,
                   const std::function<void(const Expr&)>& body) {
  frame.builder.loop("j", 0, count, LoopKind::kVectorized, body);
}

void write_by_columns(const Frame& frame, bool is_vector, bool prefetches) {
  constexpr int kAhead = 8;
  StmtBuilder& builder = frame.builder;
  const Tensor& sums = frame["sums"];
  const Expr width = is_vector ? 1 : frame.size("width");
  frame.for_each(sums.shape()[0], [&](const Expr& part) {
    for_each_lane(frame, sums.shape()[1],
                  [&](const Expr& at) { builder.store(sums, {part, at}, 0); });
    frame.serial(frame["starts"](part), frame["starts"](part + 1), [&](const Expr& column) {
      const auto [begin, end] = checked_row(builder, frame["indptr"], column, frame.length("data"));
      frame.serial(begin, end, [&](const Expr& position) {
        const Expr row = checked_column(builder, frame["indices"], position, frame.size("rows"));
        if (prefetches) {
          const Expr later = min(position + kAhead, frame.length("data") - 1);
          const Expr first = builder.let("first", to_index(frame["indices"](later)) * width);
          const int64_t line = Target::kCacheLineBytes / sums.dtype().bytes();
          frame.serial(0, ceil_div(width, line),
                       [&](const Expr& j) { builder.prefetch(sums, {part, first + j * line}); });
        }
        const Expr value = builder.let("value", cast(sums.dtype(), frame["data"](position)));
        for_each_lane(frame, width, [&](const Expr& j) {
          const std::vector at{part, row * width + j};
          builder.store(sums, at, sums(at) + value * frame["dense"](column * width + j));
        });
      });
    });
  });
}

Kernel define_total(const Target& /*target*/, DataType type) {
  const Tensor sums = placeholder({size_var("parts", 4), size_var("n", 1 << 20)}, type, "sums");
  const Axis part = reduce_axis(0, sums.shape()[0], "part");
  const auto total = [&](const std::vector<Expr>& at) { return sum(sums(part, at[0]), {part}); };
  const Tensor out = compute({sums.shape()[1]}, total, "total");
  return {"total", {out}, {sums, out}};
}

/// It does not depend on the threads, and so neither does the result.
int64_t parts_for(int64_t entries, const NDArray& out) {
  // Beyond two, all parts' sums together stay in the caches.
  constexpr int64_t kMostBytes = 1 << 22;
  const int64_t most = std::clamp<int64_t>(kMostBytes / out.size() / out.dtype().bytes(), 2, 16);
  int64_t parts = 1;
  for (int64_t least = 4; 2 * parts <= most && entries / out.shape()[0] >= least; least *= 6)
    parts *= 2;
  return parts;
}

void multiply_by_columns(const BorrowedMatrix& matrix, const NDArray& dense, const NDArray& out) {
  const int64_t rows = out.shape()[0];
  const int64_t columns = dense.shape()[0];
  const int64_t entries = matrix.data.size();
  const int64_t parts = parts_for(entries, out);
  const NDArray starts = NDArray::empty({parts + 1}, kInt64);
  sparse::Pattern{columns, rows, matrix.indptr, matrix.indptr}.visit(
      [&](const auto* offsets, const auto*) {
        auto* start = starts.data<int64_t>();
        start[0] = 0;
        for (int64_t part = 1; part < parts; ++part) {
          const auto* from = offsets + start[part - 1];
          start[part] = std::lower_bound(from, offsets + columns, entries / parts * part) - offsets;
        }
        start[parts] = columns;
      });
  const NDArray sums = parts == 1 ? out.view({1, out.size()}, {out.size(), 1})
                                  : NDArray::empty({parts, out.size()}, out.dtype());
  const Target& target = named_target("llvm");
  Loops loops;
  loops.read("data", matrix.data).read("indices", matrix.indices).read("indptr", matrix.indptr);
  loops.read("starts", starts).read("dense", dense.view({dense.size()}, {1})).write("sums", sums);
  loops.size("rows", rows).size("width", out.size() / rows);
  loops.run(target, "matmul", write_by_columns, out.size() == rows,
            out.size() > rows && out.size() * out.dtype().bytes() > target.l2_bytes);
  if (parts > 1) compiled(target, define_total, out.dtype())(sums, out.view({out.size()}, {1}));
}

}  // namespace

void multiply(const BorrowedMatrix& matrix, const NDArray& dense, const NDArray& out) {
  const auto& [data, indices, indptr, by_columns] = matrix;
  for (const NDArray* array : {&data, &indices, &indptr, &dense, &out}) {
    if (!array->device().is_cpu() || !array->is_compact())
      throw ValueError("matmul: a borrowed matrix takes compact arrays on the host");
  }
  if (dense.rank() < 1 || dense.rank() > 2 || out.rank() != dense.rank() ||
      (out.rank() == 2 && out.shape()[1] != dense.shape()[1]))
    throw ValueError("matmul: the dense operand and out must be vectors, or of one width");
  const int64_t lines = (by_columns ? dense : out).shape()[0];
  if (indptr.size() != lines + 1 || indices.size() != data.size()) {
    throw ValueError("matmul: indptr must have ", lines + 1, " elements and indices ", data.size(),
                     ", but they have ", indptr.size(), " and ", indices.size());
  }
  if (!indptr.dtype().is_signed() || indptr.dtype().bits < 32)
    throw TypeError("matmul: indptr must be int32 or int64, but is ", indptr.dtype());
  if (out.size() > 0) (by_columns ? multiply_by_columns : multiply_by_rows)(matrix, dense, out);
}

}  // namespace tulle::topi
