// Finds the clusters of a graph by label propagation.
#include <algorithm>
#include <numeric>

#include "formats/clustered/clustered.h"

namespace tulle::topi::formats {
namespace {

// About as many rows of a wide operand as a second cache holds.
constexpr int32_t kLargestCluster = 600;
constexpr int kRounds = 4;

/// Each node starts as a cluster of its own. In turn, each then joins the one that most of its
/// neighbours are in, if that has room. A column beyond the rows is no node.
template <typename Index>
std::vector<int32_t> labels_of(int64_t nodes, const Index* indptr, const Index* indices) {
  std::vector<int32_t> labels(nodes);
  std::iota(labels.begin(), labels.end(), 0);
  std::vector<int32_t> sizes(nodes, 1);
  std::vector<int32_t> votes(nodes);
  std::vector<int32_t> named;
  for (int round = 0; round < kRounds; ++round) {
    for (int64_t node = 0; node < nodes; ++node) {
      named.clear();
      for (Index i = indptr[node]; i < indptr[node + 1]; ++i) {
        if (indices[i] < nodes) named.push_back(labels[indices[i]]);
      }
      int32_t best = labels[node];
      int32_t most = 0;
      --sizes[best];
      for (const int32_t label : named) {
        if (++votes[label] <= most || sizes[label] >= kLargestCluster) continue;
        most = votes[label];
        best = label;
      }
      for (const int32_t label : named) votes[label] = 0;
      ++sizes[best];
      labels[node] = best;
    }
  }
  return labels;
}

}  // namespace

std::vector<int32_t> cluster_order(const sparse::Pattern& pattern) {
  return pattern.visit([&](const auto* indptr, const auto* indices) {
    const std::vector<int32_t> labels = labels_of(pattern.rows, indptr, indices);
    std::vector<int32_t> order(pattern.rows);
    std::iota(order.begin(), order.end(), 0);
    // After rows of the same length, the processor guesses where the next one ends.
    const auto key = [&](int32_t row) {
      return std::pair(labels[row], indptr[row + 1] - indptr[row]);
    };
    std::stable_sort(order.begin(), order.end(),
                     [&](int32_t a, int32_t b) { return key(a) < key(b); });
    return order;
  });
}

}  // namespace tulle::topi::formats
