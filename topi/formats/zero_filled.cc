#include "formats/zero_filled.h"

#include "kernels/finite.h"

namespace tulle::topi::formats {
namespace {

Tensor stored_totals(const Folding& folding, const Folding::Total& total) {
  return folding.stage({folding.matrix.rows, folding.width()}, {"row", "j"},
                       folding.name + ".stored",
                       [&](At batch, At at) { return total(batch, at[0], at[1]); });
}

}  // namespace

Tensor fold_stored(const Folding& folding, const StoredFold& stored) {
  const Tensor totals = stored_totals(folding, [&](At batch, const Expr& row, const Expr& j) {
    return stored(batch, row, j, constant(DataType::boolean(), 0));
  });
  return folding.result(folding.matrix.rows, [&](At batch, const Expr& row, const Expr& j) {
    return totals(joined(batch, {row, j}));
  });
}

bool is_dense_product(const Folding& folding) {
  const DataType type = folding.dense.dtype();
  return folding.target.is_cuda() && folding.is_product() && folding.batch_axes == 0 &&
         type.is_float() && type == folding.matrix.values.dtype();
}

Tensor mended_product(const Folding& folding, const Folding::Total& quick, const StoredFold& stored,
                      std::vector<Tensor> stages, const ResultLoops& loops) {
  const auto is_right = [&](const Expr& row, const Expr& j) {
    return is_finite(quick({}, row, j));
  };
  const Tensor again = stored_totals(folding, [&](At batch, const Expr& row, const Expr& j) {
    return stored(batch, row, j, is_right(row, j));
  });
  const auto total = [&](At batch, const Expr& row, const Expr& j) {
    return select(is_right(row, j), quick(batch, row, j), again(row, j));
  };
  const auto place = [=](const Placing& placing) {
    const Stage result = placing.result();
    placing.schedule[again].compute_at(result, loops(placing, result));
  };
  stages.push_back(again);
  return folding.result(folding.matrix.rows, total, make_nest(std::move(stages), place));
}

}  // namespace tulle::topi::formats
