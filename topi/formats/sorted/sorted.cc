// CSR with the longest rows first, so that neighbours take equally long and none starts late.
#include "formats/sorted/sorted.h"

#include <limits>
#include <numeric>

#include "formats/csr/csr.h"
#include "formats/csr/plans.h"
#include "tulle/base/error.h"

namespace tulle::topi::formats {
namespace {

/// Each row's place when the highest keys come first. Equal rows keep their order.
template <typename Index>
void rank_rows(const Index* indptr, int64_t rows, const std::function<int64_t(int64_t)>& key,
               Index* places) {
  Index highest = 0;
  for (int64_t row = 0; row < rows; ++row) {
    places[row] = static_cast<Index>(key(indptr[row + 1] - indptr[row]));
    highest = std::max(highest, places[row]);
  }
  std::vector<Index> next(static_cast<size_t>(highest) + 1);
  for (int64_t row = 0; row < rows; ++row) ++next[places[row]];
  std::exclusive_scan(next.rbegin(), next.rend(), next.rbegin(), Index{0});
  for (int64_t row = 0; row < rows; ++row) places[row] = next[places[row]]++;
}

/// `place_rows(places)` says where each row goes.
template <typename Index, typename Placer>
Inspection move_arrays(const sparse::Pattern& pattern, const Layout& layout, const Index* indptr,
                       const Index* indices, const Placer& place_rows) {
  if (pattern.rows > std::numeric_limits<Index>::max())
    throw ValueError("the format ", layout.format, " needs int64 indices for ", pattern.rows,
                     " rows");
  Inspection sorted{
      layout,
      {integer_array<Index>({pattern.entries()}), integer_array<Index>({pattern.rows + 1}),
       integer_array<Index>({pattern.rows}), integer_array<Index>({pattern.rows})},
      integer_array<Index>({pattern.entries()})};
  auto* const coordinates = sorted.structure[0].data<Index>();
  auto* const offsets = sorted.structure[1].data<Index>();
  auto* const places = sorted.structure[2].data<Index>();
  auto* const origins = sorted.structure[3].data<Index>();
  auto* const sources = sorted.sources->data<Index>();
  place_rows(places);
  offsets[0] = 0;
  for (int64_t row = 0; row < pattern.rows; ++row)
    offsets[places[row] + 1] = indptr[row + 1] - indptr[row];
  std::partial_sum(offsets, offsets + pattern.rows + 1, offsets);
  for (int64_t row = 0; row < pattern.rows; ++row) {
    origins[places[row]] = static_cast<Index>(row);
    const Index* const place = offsets + places[row];
    std::copy(indices + indptr[row], indices + indptr[row + 1], coordinates + place[0]);
    std::iota(sources + place[0], sources + place[1], indptr[row]);
  }
  return sorted;
}

Inspection inspect_sorted(const sparse::Pattern& pattern, const Layout& layout) {
  return sort_rows(pattern, layout, [](int64_t length) { return length; });
}

void declare_sorted(const Inspection& inspection, DataType dtype, LaidOutMatrix& matrix) {
  const DataType index = inspection.structure[0].dtype();
  const Expr entries = var("entries");
  matrix.values = placeholder({entries}, dtype, "values");
  matrix.structure = {
      placeholder({entries}, index, "indices"), placeholder({matrix.rows + 1}, index, "indptr"),
      placeholder({matrix.rows}, index, "places"), placeholder({matrix.rows}, index, "origins")};
}

/// A second pass puts the rows back, and an epilogue fuses into that.
Tensor fold_sorted(const Folding& folding) {
  const std::vector<Tensor>& structure = folding.matrix.structure;
  Rows rows{{folding.matrix.values, structure[0], structure[1], folding.name}};
  rows.origin = [origins = structure[3]](const Expr& place) { return to_index(origins(place)); };
  const Tensor totals = fold_rows(folding.part("sorted"), rows);
  return folding.result(folding.matrix.rows, [&](At batch, const Expr& row, const Expr& j) {
    return totals(folding.place(batch, to_index(structure[2](row)), j));
  });
}

Plan sorted_plan(const Survey& survey) {
  Plan plan = gpu_rows::plain(survey);
  plan.layout = {"sorted", {}};
  plan.reason += " Longer rows go first.";
  return plan;
}

std::optional<Plan> claim_sorted(const Survey& survey) {
  // Sorting costs a second pass over the result, which only long rows make small beside the first.
  constexpr double kLeastMean = 16;
  const sparse::RowStatistics& rows = survey.rows;
  if (!survey.target.is_cuda() || !survey.prepare) return {};
  if (rows.deviation <= rows.mean / 2 || rows.mean < kLeastMean) return {};
  // Blocks that all start at once have no order to gain from.
  if (gpu_rows::thread_blocks(survey) <= gpu_rows::kMultiprocessors) return {};
  return sorted_plan(survey);
}

std::vector<Plan> sorted_rivals(const Survey& survey, const Plan& first) {
  if (!survey.target.is_cuda() || !survey.prepare || first.choices.count("segment") == 0 ||
      first.layout.format == "bsr")
    return {};
  if (survey.rows.deviation <= survey.rows.mean / 4) return {};
  return {sorted_plan(survey)};
}

}  // namespace

Inspection sort_rows(const sparse::Pattern& pattern, const Layout& layout,
                     const std::function<int64_t(int64_t)>& key) {
  return pattern.visit([&](const auto* indptr, const auto* indices) {
    return move_arrays(pattern, layout, indptr, indices,
                       [&](auto* places) { rank_rows(indptr, pattern.rows, key, places); });
  });
}

Inspection order_rows(const sparse::Pattern& pattern, const Layout& layout,
                      const std::vector<int32_t>& origins) {
  return pattern.visit([&](const auto* indptr, const auto* indices) {
    return move_arrays(pattern, layout, indptr, indices, [&](auto* places) {
      int32_t place = 0;
      for (const int32_t row : origins) places[row] = place++;
    });
  });
}

Format sorted() {
  return {"sorted", {}, inspect_sorted, declare_sorted, fold_sorted, claim_sorted, sorted_rivals};
}

}  // namespace tulle::topi::formats
