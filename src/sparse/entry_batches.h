// The entries of a file as it lists them, and their way into rows.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <limits>
#include <memory>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "sparse/row_order.h"
#include "tulle/base/error.h"
#include "tulle/sparse/csr.h"
#include "tulle/sparse/files.h"

namespace tulle::sparse {

/// Of the nodes, and of the edges, in a graph's file.
constexpr int64_t kMaxCount = std::numeric_limits<int32_t>::max();

/// Its coordinates are as narrow as the shape allows, since filling fresh memory is much of
/// reading's cost.
template <typename Index, typename Value>
struct ListedEntry {
  Index row;
  Index column;
  Value value;
};

/// In the file's order. Small batches need neither a trusted count nor copying as they grow.
template <typename Index, typename Value>
using EntryBatches = std::vector<std::vector<ListedEntry<Index, Value>>>;

template <typename Index, typename Value>
void append(EntryBatches<Index, Value>& batches, const ListedEntry<Index, Value>& entry) {
  constexpr size_t kBatchEntries = size_t{1} << 12;
  if (batches.empty() || batches.back().size() == kBatchEntries) {
    batches.emplace_back().reserve(kBatchEntries);
  }
  batches.back().push_back(entry);
}

/// Asks for huge pages before touching any, since faults on small ones cost a third of reading.
template <typename Element>
std::vector<Element> zeros(size_t count) {
  constexpr size_t kLeastBytes = size_t{4} << 20;
  std::vector<Element> elements;
  elements.reserve(count);
  void* start = elements.data();
  size_t bytes = count * sizeof(Element);
  const auto page = static_cast<size_t>(getpagesize());
  if (bytes >= kLeastBytes && std::align(page, page, start, bytes) != nullptr) {
    madvise(start, bytes - bytes % page, MADV_HUGEPAGE);
  }
  elements.resize(count);
  return elements;
}

template <typename Value>
Value mirrored(Value value, Symmetry symmetry) {
  if constexpr (!std::is_arithmetic_v<Value>) {
    if (symmetry == Symmetry::kHermitian) return std::conj(value);
  }
  return symmetry == Symmetry::kSkewSymmetric ? -value : value;
}

/// Gives the matrix, with mirror images if it has a symmetry. The coordinates must lie inside the
/// shape, and `Index` must hold the number of entries, mirror images included.
template <typename Index, typename Value>
AnyCsr collect_rows(const std::string& path, int64_t rows, int64_t columns, Symmetry symmetry,
                    EntryBatches<Index, Value> batches) {
  const auto for_each_entry = [&](const auto& visit) {
    for (const auto& batch : batches) {
      for (const auto [row, column, value] : batch) {
        visit(row, column, value);
        if (symmetry == Symmetry::kGeneral || row == column) continue;
        visit(column, row, mirrored(value, symmetry));
      }
    }
  };
  Csr<Index, Value> csr{rows, columns};
  // Counting two places ahead leaves each row's start one place ahead. That slot is the row's
  // cursor, and finishes at the row's end, which is where `indptr` wants it.
  csr.indptr = zeros<Index>(static_cast<size_t>(rows) + 2);
  Index* const cursors = csr.indptr.data() + 1;
  for_each_entry([&](int64_t row, Index, Value) { ++cursors[row + 1]; });
  std::partial_sum(csr.indptr.begin(), csr.indptr.end(), csr.indptr.begin());
  csr.indices = zeros<Index>(csr.indptr.back());
  csr.data = zeros<Value>(csr.indptr.back());
  for_each_entry([&](Index row, Index column, Value value) {
    const Index position = cursors[row]++;
    csr.indices[position] = column;
    csr.data[position] = value;
  });
  csr.indptr.pop_back();
  batches.clear();
  try {
    return sort_and_add_duplicates(std::move(csr));
  } catch (const ValueError& error) {
    throw ValueError(path, ": ", error.what());
  }
}

}  // namespace tulle::sparse
