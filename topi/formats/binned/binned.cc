#include "formats/binned/binned.h"

#include <array>

#include "formats/csr/csr.h"
#include "formats/csr/plans.h"
#include "formats/sorted/sorted.h"
#include "tulle/base/error.h"

namespace tulle::topi::formats {
namespace {

/// The first structure arrays are the offsets of each bin's rows, in this order.
enum Structure : uint8_t { kGiant, kMedium, kShort, kIndices, kPlaces, kOrigins };

template <typename Index>
std::vector<runtime::NDArray> offsets_of_bins(const Index* offsets, int64_t rows,
                                              const std::function<Structure(int64_t)>& bin_of) {
  std::vector<runtime::NDArray> bins;
  int64_t row = 0;
  for (const Structure bin : {kGiant, kMedium, kShort}) {
    const int64_t first = row;
    while (row < rows && bin_of(offsets[row + 1] - offsets[row]) == bin) ++row;
    bins.push_back(array_of(std::vector<Index>(offsets + first, offsets + row + 1)));
  }
  return bins;
}

Inspection inspect_binned(const sparse::Pattern& pattern, const Layout& layout) {
  const int64_t longest_short = layout.parameters.at("short");
  const int64_t longest_medium = layout.parameters.at("medium");
  const auto bin_of = [&](int64_t length) {
    return length <= longest_short ? kShort : length <= longest_medium ? kMedium : kGiant;
  };
  const Inspection sorted =
      sort_rows(pattern, layout, [&](int64_t length) { return kShort - bin_of(length); });
  const runtime::NDArray& offsets = sorted.structure[1];
  std::vector<runtime::NDArray> structure =
      offsets.dtype().bits == 32 ? offsets_of_bins(offsets.data<int32_t>(), pattern.rows, bin_of)
                                 : offsets_of_bins(offsets.data<int64_t>(), pattern.rows, bin_of);
  structure.insert(structure.end(),
                   {sorted.structure[0], sorted.structure[2], sorted.structure[3]});
  return {layout, structure, sorted.sources};
}

void declare_binned(const Inspection& inspection, DataType dtype, LaidOutMatrix& matrix) {
  const Expr entries = var("entries");
  matrix.values = placeholder({entries}, dtype, "values");
  matrix.structure = placeholders_like(inspection, {{"giant_indptr", {var("giant_rows") + 1}},
                                                    {"medium_indptr", {var("medium_rows") + 1}},
                                                    {"short_indptr", {var("short_rows") + 1}},
                                                    {"indices", {entries}},
                                                    {"places", {matrix.rows}},
                                                    {"origins", {matrix.rows}}});
}

/// The place of the first row of a bin.
Expr start_of(const LaidOutMatrix& matrix, Structure bin) {
  Expr start = 0;
  for (int earlier = kGiant; earlier < bin; ++earlier)
    start = start + (matrix.structure[earlier].shape()[0] - 1);
  return start;
}

Tensor fold_bin(const Folding& whole, Structure bin, const char* name) {
  const LaidOutMatrix& matrix = whole.matrix;
  Folding folding = whole.part(name);
  if (bin != kGiant) folding.choices["segment"] = 0;
  if (bin == kShort) folding.choices["ways"] = 1;
  const auto origin = [origins = matrix.structure[kOrigins], start = start_of(matrix, bin)](
                          const Expr& row) { return to_index(origins(start + row)); };
  return fold_rows(folding,
                   {{matrix.values, matrix.structure[kIndices], matrix.structure[bin], whole.name},
                    bin == kGiant,
                    origin});
}

/// A last pass puts the rows back, and an epilogue fuses into that.
Tensor fold_bins(const Folding& folding) {
  const LaidOutMatrix& matrix = folding.matrix;
  const std::array bins{fold_bin(folding, kGiant, "giant"), fold_bin(folding, kMedium, "medium"),
                        fold_bin(folding, kShort, "short")};
  return folding.result(matrix.rows, [&](At batch, const Expr& row, const Expr& j) {
    const Expr place = to_index(matrix.structure[kPlaces](row));
    const auto in = [&](Structure bin) {
      return bins[bin](folding.place(batch, place - start_of(matrix, bin), j));
    };
    return select(place < start_of(matrix, kMedium), in(kGiant),
                  select(place < start_of(matrix, kShort), in(kMedium), in(kShort)));
  });
}

struct Bins {
  Layout layout;
  /// The mean length of the rows that are not short, each counted up to that of a medium one.
  double mean = 0;
  /// The start of a plan's reason.
  std::string reason;
};

Bins count_bins(const sparse::Pattern& pattern, int64_t longest_short, int64_t longest_medium) {
  int64_t longer = 0;
  int64_t giant = 0;
  int64_t entries = 0;
  pattern.visit([&](const auto* indptr, const auto*) {
    for (int64_t row = 0; row < pattern.rows; ++row) {
      const int64_t length = indptr[row + 1] - indptr[row];
      if (length <= longest_short) continue;
      ++longer;
      giant += length > longest_medium ? 1 : 0;
      entries += std::min(length, longest_medium);
    }
  });
  return {{"binned", {{"short", longest_short}, {"medium", longest_medium}}},
          static_cast<double>(entries) / static_cast<double>(std::max<int64_t>(longer, 1)),
          concat("The schedule 'adaptive' bins the rows by length: ", pattern.rows - longer,
                 " short, ", longer - giant, " medium and ", giant, " giant.")};
}

}  // namespace

Plan adaptive_plan(const Survey& survey) {
  const bool on_gpu = survey.target.is_cuda();
  const Bins bins = count_bins(survey.pattern, 8, on_gpu ? 4 * gpu_rows::kSegment : 8192);
  Plan plan = (on_gpu ? gpu_rows::shared : cpu_rows::shared)(survey, bins.mean);
  plan.layout = bins.layout;
  if (on_gpu) {
    plan.choices["segment"] = gpu_rows::kSegment;
    plan.reason = concat(bins.reason, " Short rows share a warp. For the others: ", plan.reason,
                         " Giant rows are summed in segments of ", gpu_rows::kSegment, ".");
  } else {
    plan.reason = concat(
        bins.reason, " A short row has one lane, and the others have ", plan.choices["ways"], ".",
        survey.job.transposed ? "" : " Giant rows are cut into segments that all threads share.");
  }
  return plan;
}

Format binned() {
  return {"binned",
          {{"short", 8, 0, kMaxSmallEntries}, {"medium", 1024, 0, kMaxSmallEntries}},
          inspect_binned,
          declare_binned,
          fold_bins};
}

}  // namespace tulle::topi::formats
