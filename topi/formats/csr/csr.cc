// The formats "csr" and "segments" use the CSR arrays as they are, and differ in their schedules.
#include "formats/csr/csr.h"

#include "expect.h"
#include "formats/csr/plans.h"

namespace tulle::topi::formats {
namespace {

Inspection keep_arrays(const sparse::Pattern& pattern, const Layout& layout) {
  return {layout, {pattern.indices, pattern.indptr}};
}

void declare_arrays(const Inspection& inspection, DataType dtype, LaidOutMatrix& matrix) {
  const Expr entries = var("entries");
  matrix.values = placeholder({entries}, dtype, "values");
  matrix.structure =
      placeholders_like(inspection, {{"indices", {entries}}, {"indptr", {matrix.rows + 1}}});
}

/// Tensors that no inspector has seen may also be blocks.
Tensor fold_arrays(const Folding& folding) {
  const LaidOutMatrix& matrix = folding.matrix;
  const CompressedRows arrays(matrix.values, matrix.structure[0], matrix.structure[1],
                              folding.name);
  expect_equal(folding.name, "the number of the matrix's rows", matrix.rows,
               "the number that indptr gives", arrays.block_rows() * arrays.block_height());
  const bool is_plain = folding.is_product() && !folding.finish && folding.batch_axes == 0;
  // A plan with choices is one for a generated kernel.
  if (is_plain && folding.choices.empty() && calls_cusparse(folding.target, folding.type()))
    return cusparse_sums(folding, arrays);
  return fold_rows(folding, {arrays, matrix.layout.format == "segments"});
}

std::optional<Plan> claim_csr(const Survey& survey) {
  return survey.target.is_cuda() ? std::nullopt : cpu_rows::claim(survey);
}

std::vector<Plan> rivals_in_csr(const Survey& survey, const Plan& first) {
  return survey.target.is_cuda() ? gpu_rows::rivals(survey, first) : cpu_rows::rivals(survey);
}

std::optional<Plan> claim_segments(const Survey& survey) {
  return (survey.target.is_cuda() ? gpu_rows::claim_segments : cpu_rows::claim_segments)(survey);
}

}  // namespace

Tensor fold_rows(const Folding& folding, const Rows& rows) {
  const CompressedRows& arrays = rows.arrays;
  const int64_t height = arrays.block_height();
  const Expr count = rows.count.defined() ? rows.count : arrays.block_rows() * height;
  const auto ones = folding.choices.find("ones");
  const bool has_ones = ones != folding.choices.end() && ones->second != 0;
  const auto total = [&](At batch, const Expr& block_row, const Expr& line, const Expr& j) {
    const Expr place = rows.places.defined() ? to_index(rows.places(block_row)) : block_row;
    const auto [axes, column, value] = arrays.entries(place, line);
    const Expr row = block_row * height + line;
    Slot slot{rows.origin ? rows.origin(row) : row, column, value,
              folding.factor(batch, column, j)};
    if (has_ones) slot.value = constant(value.type(), 1);
    if (rows.mask.defined()) slot.is_stored = rows.mask(axes[0], line, axes[1]) != 0;
    return folding.reduced(slot, batch, j, axes);
  };
  // A plain product is one compute, which a schedule that is written by hand expects.
  if (!arrays.is_blocked() && !folding.finish && folding.batch_axes == 0) {
    return folding.result(
        count, [&](At batch, const Expr& row, const Expr& j) { return total(batch, row, 0, j); },
        std::make_shared<RowNest>(folding, rows, Tensor()));
  }

  const auto laid_out = [&](const Expr& block_row, const Expr& line, const Expr& j) {
    Shape at{block_row};
    if (arrays.is_blocked()) at.push_back(line);
    if (!folding.is_vector()) at.push_back(j);
    return at;
  };
  const Shape shape = laid_out(arrays.block_rows(), height, folding.width());
  std::vector<std::string> names{"row", "j"};
  if (arrays.is_blocked()) names.insert(names.begin(), "block_row");
  names.resize(shape.size());
  const Tensor totals =
      folding.stage(shape, names, folding.name + (arrays.is_blocked() ? ".blocks" : ".totals"),
                    [&](At batch, At at) {
                      return total(batch, at[0], arrays.is_blocked() ? at[1] : 0, at.back());
                    });
  const auto stored = [&](At batch, const Expr& row, const Expr& j) {
    return totals(joined(batch, laid_out(row / height, row % height, j)));
  };
  return folding.result(count, stored, std::make_shared<RowNest>(folding, rows, totals));
}

Tensor RowNest::place(const Placing& placing) const {
  if (placing.target.is_cuda()) return place_on_gpu(*this, placing);
  place_on_cpu(*this, placing);
  return {};
}

Tensor RowNest::separate_totals(const Placing& placing) const {
  const std::vector<int> order =
      folding().result_transposed ? std::vector{1, 0} : std::vector<int>();
  Tensor totals = stages().empty()
                      ? placing.schedule.cache_write(placing.group.product, "global", order)[0]
                      : stages()[0];
  placing.result();
  return totals;
}

Format csr() {
  return {"csr", {}, keep_arrays, declare_arrays, fold_arrays, claim_csr, rivals_in_csr};
}

Format segments() {
  return {"segments", {}, keep_arrays, declare_arrays, fold_arrays, claim_segments};
}

}  // namespace tulle::topi::formats
