// The format "clustered", and when it pays.
#include "formats/clustered/clustered.h"

#include "formats/csr/csr.h"
#include "formats/sorted/sorted.h"

namespace tulle::topi::formats {
namespace {

Inspection inspect_clustered(const sparse::Pattern& pattern, const Layout& layout) {
  expect_small(layout, pattern, static_cast<double>(pattern.rows));
  return order_rows(pattern, layout, cluster_order(pattern));
}

/// A CPU stores each row of A·B where it belongs. Any other fold takes a second pass for that.
Tensor fold_clustered(const Folding& folding) {
  if (folding.target.is_cuda() || folding.is_vector() || folding.dense_transposed ||
      folding.result_transposed || folding.batch_axes != 0) {
    return sorted().fold(folding);
  }
  const std::vector<Tensor>& structure = folding.matrix.structure;
  Rows rows{{folding.matrix.values, structure[0], structure[1], folding.name}};
  rows.places = structure[2];
  rows.origins = structure[3];
  return fold_rows(folding, rows);
}

/// The rows of an operand that a cache must fetch, if it holds the last `capacity` that it did.
double misses(const sparse::Pattern& pattern, int64_t capacity) {
  return pattern.visit([&](const auto* /*indptr*/, const auto* indices) {
    std::vector<int64_t> kept_until(pattern.columns);
    int64_t count = 0;
    for (int64_t i = 0, entries = pattern.entries(); i < entries; ++i) {
      int64_t& until = kept_until[indices[i]];
      const bool is_missing = until <= count;
      count += is_missing ? 1 : 0;
      until = is_missing ? count + capacity : until;
    }
    return static_cast<double>(count);
  });
}

}  // namespace

std::optional<Inspection> useful_clusters(const sparse::Pattern& pattern, int64_t row_bytes,
                                          const Target& target) {
  if (pattern.rows != pattern.columns || pattern.rows > pattern.entries() ||
      pattern.entries() > kMaxSmallEntries) {
    return {};
  }
  // The matrix and the result take their share of the cache.
  const int64_t cached_rows = target.l2_bytes * 3 / 4 / row_bytes;
  // To store a row out of order costs about as much as three misses, or as fetching 1 KB.
  const double misses_per_row = std::max(3.0, 1024.0 / static_cast<double>(row_bytes));
  const double least_saved = std::max(0.2 * static_cast<double>(pattern.entries()),
                                      misses_per_row * static_cast<double>(pattern.rows));
  const double before = misses(pattern, cached_rows);
  // In any order, each row of the operand is fetched once.
  if (before - static_cast<double>(pattern.columns) < least_saved) return {};
  Inspection found = inspect_clustered(pattern, {"clustered", {}});
  const double after =
      misses({pattern.rows, pattern.columns, found.structure[1], found.structure[0]}, cached_rows);
  return before - after >= least_saved ? std::optional(std::move(found)) : std::nullopt;
}

Format clustered() {
  return {"clustered", {}, inspect_clustered, sorted().declare, fold_clustered};
}

}  // namespace tulle::topi::formats
