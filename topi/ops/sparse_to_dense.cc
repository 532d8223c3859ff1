// A dense tensor from coordinates and values.
#include "tulle/topi/sparse_to_dense.h"

#include "expect.h"
#include "kernels/flat.h"
#include "kernels/radix_sort.h"
#include "shapes.h"

namespace tulle::topi {
namespace {

constexpr const char* kUser = "sparse_to_dense";

using Values = const std::vector<Expr>&;

Expr count_of(const Tensor& indices) { return indices.rank() == 0 ? 1 : indices.shape()[0]; }

void expect_operands(const Tensor& indices, const Shape& shape, const Tensor& values) {
  if (!indices.dtype().is_integer())
    throw TypeError(kUser, ": sparse_indices must be integers, but are ", indices.dtype());
  if (indices.rank() > 2)
    throw ValueError(kUser, ": sparse_indices must have rank 0 to 2, but has rank ",
                     indices.rank());
  if (values.rank() > 1)
    throw ValueError(kUser, ": sparse_values must have rank 0 or 1, but has rank ", values.rank());
  expect_same(kUser, "the number of coordinates in each of sparse_indices",
              indices.rank() == 2 ? indices.shape()[1] : 1, "the rank of output_shape",
              static_cast<int64_t>(shape.size()));
  if (values.rank() == 1) {
    expect_equal(kUser, "the length of sparse_values", values.shape()[0], "that of sparse_indices",
                 count_of(indices));
  }
}

std::vector<Expr> coordinates(const Tensor& indices, size_t rank, const Expr& entry) {
  std::vector<Expr> found;
  for (size_t d = 0; d < rank; ++d) {
    std::vector<Expr> at = {entry, static_cast<int64_t>(d)};
    at.resize(indices.rank());
    found.push_back(to_index(indices(at)));
  }
  return found;
}

}  // namespace

Tensor sparse_to_dense(const Tensor& indices, const Shape& shape, const Tensor& values,
                       const Expr& fill, const Target& target) {
  expect_operands(indices, shape, values);
  const Expr count = count_of(indices);
  const Tensor result = placeholder(shape, values.dtype(), "dense");
  const auto place = [&](const Expr& entry) { return coordinates(indices, shape.size(), entry); };

  StmtBuilder builder;
  const auto write = [&](const Expr& entry) {
    builder.store(result, place(entry), values(std::vector<Expr>(values.rank(), entry)));
  };
  if (values.rank() == 1) {
    builder.require(values.shape()[0], count, count,
                    {values, " has ", values.shape()[0], " values, but ", indices, " has ", count});
  }
  builder.loop("entry", 0, count, LoopKind::kParallel, [&](const Expr& entry) {
    const std::vector<Expr> at = place(entry);
    for (size_t d = 0; d < at.size(); ++d) {
      builder.require(at[d], 0, shape[d] - 1,
                      {indices, "[", entry, "] is ", at[d],
                       concat(" along axis ", d, " (valid: 0.."), shape[d] - 1, ")"});
    }
  });
  for_each_element(builder, shape,
                   [&](Values at) { builder.store(result, at, cast(result.dtype(), fill)); });
  if (target.is_cuda()) {
    // The sort is stable, so the last of equal coordinates is the last entry.
    const SortedKeys sorted =
        radix_sort(builder, count, element_count(shape),
                   [&](const Expr& entry) { return flat_position(shape, place(entry)); });
    builder.loop("rank", 0, count, LoopKind::kParallel, [&](const Expr& rank) {
      builder.when(rank == count - 1 || sorted.key(rank) != sorted.key(min(rank + 1, count - 1)),
                   [&] { write(builder.let("entry", sorted.origin(rank))); });
    });
  } else {
    builder.loop("entry", 0, count, LoopKind::kSerial, write);
  }
  return extern_op(indices == values ? std::vector{indices} : std::vector{indices, values},
                   {result}, builder.finish(), {kUser, kUser})[0];
}

}  // namespace tulle::topi
