// Laying a matrix of 8-bit integers out.
#include <array>
#include <numeric>
#include <utility>

#include "formats/bytes/bytes.h"

namespace tulle::topi::formats::byte_formats {
namespace {

using runtime::NDArray;

constexpr int32_t kPadding = -1;

/// The CSR data. Where it is unknown, every value reads as 0.
class Values {
 public:
  explicit Values(const NDArray* data)
      : bytes_(data != nullptr ? static_cast<const uint8_t*>(data->data()) : nullptr),
        is_signed_(data != nullptr && data->dtype().is_signed()) {}

  int operator[](int64_t entry) const {
    if (bytes_ == nullptr) return 0;
    return is_signed_ ? (bytes_[entry] ^ 128) - 128 : bytes_[entry];
  }

  /// With bytes of the other signedness, products sum to an int16 if the positive values add up to
  /// at most this, and the negative ones to at least -128.
  int limit() const { return is_signed_ ? 128 : 256; }
  bool are_small(int a, int b) const { return std::abs(a + b) <= limit(); }

 private:
  const uint8_t* bytes_;
  bool is_signed_;
};

/// Without the values, nothing can be fitted to them.
Layout feasible(Layout layout, const NDArray* data) {
  if (data != nullptr) return layout;
  layout.parameters["fitted"] = 0;
  layout.parameters["paired"] = 0;
  return layout;
}

NDArray row_sums(const sparse::Pattern& pattern, const Values& values) {
  std::vector<int32_t> sums(pattern.rows);
  pattern.visit([&](const auto* indptr, const auto* /*indices*/) {
    for (int64_t row = 0; row < pattern.rows; ++row) {
      uint32_t sum = 0;  // It wraps, as the products do.
      for (int64_t entry = indptr[row]; entry < indptr[row + 1]; ++entry) sum += values[entry];
      sums[row] = static_cast<int32_t>(sum);
    }
  });
  return array_of(sums);
}

/// Sums in int16 pay for their widening only in runs of about six quads or more.
Proof best_proof(const Values& values, int64_t entries) {
  int64_t total = 0;
  for (int64_t entry = 0; entry < entries; ++entry) total += std::abs(values[entry]);
  return total * 6 * kQuad <= 256 * entries ? kRuns : kPairs;
}

/// The runs of one window of rows in one panel.
class Cell {
 public:
  struct Run {
    int64_t row;
    /// Its part of `entries()`, which is whole quads.
    size_t first;
    size_t end;
  };

  Cell(const Values& values, Proof proof) : values_(values), proof_(proof) {}

  const std::vector<int32_t>& entries() const { return entries_; }

  void clear() {
    runs_.clear();
    entries_.clear();
  }

  void add(int64_t row, int32_t first, int32_t end) {
    if (proof_ == kRuns) return add_small_runs(row, first, end);
    bool are_small = true;
    for (int32_t entry = first + 1; proof_ == kPairs && entry < end; entry += 2)
      are_small &= values_.are_small(values_[entry - 1], values_[entry]);
    for (int32_t entry = first; are_small && entry < end; ++entry) entries_.push_back(entry);
    if (!are_small) add_in_pairs(first, end);
    end_run(row);
  }

  /// By length, so that each ends where the processor expects.
  const std::vector<Run>& sorted_runs() {
    std::stable_sort(runs_.begin(), runs_.end(),
                     [](const Run& a, const Run& b) { return a.end - a.first > b.end - b.first; });
    return runs_;
  }

 private:
  void end_run(int64_t row) {
    const size_t first = runs_.empty() ? 0 : runs_.back().end;
    entries_.resize((entries_.size() + kQuad - 1) / kQuad * kQuad, kPadding);
    if (entries_.size() > first) runs_.push_back({row, first, entries_.size()});
  }

  /// The lowest value that is left goes with the highest; if even they are too large, the larger
  /// one goes with a zero.
  void add_in_pairs(int32_t first, int32_t end) {
    std::vector<int32_t>& sorted = by_sign_[0];
    sorted.resize(end - first);
    std::iota(sorted.begin(), sorted.end(), first);
    std::sort(sorted.begin(), sorted.end(),
              [this](int32_t a, int32_t b) { return values_[a] < values_[b]; });
    for (size_t low = 0, high = sorted.size(); low < high;) {
      const int lowest = values_[sorted[low]];
      const int highest = values_[sorted[high - 1]];
      const bool fit = low + 1 < high && values_.are_small(lowest, highest);
      const bool takes_lowest = fit || lowest + highest < 0;
      entries_.push_back(takes_lowest ? sorted[low++] : kPadding);
      entries_.push_back(fit || !takes_lowest ? sorted[--high] : kPadding);
    }
  }

  /// Each takes entries of both signs for as long as they fit, and gives back an incomplete quad.
  void add_small_runs(int64_t row, int32_t first, int32_t end) {
    for (std::vector<int32_t>& left : by_sign_) left.clear();
    for (int32_t entry = first; entry < end; ++entry)
      by_sign_.at(values_[entry] < 0 ? 1 : 0).push_back(entry);
    const auto is_done = [this] { return by_sign_[0].empty() && by_sign_[1].empty(); };
    while (!is_done()) {
      const size_t start = entries_.size();
      for (std::vector<int32_t>& left : by_sign_) {
        for (int room = values_.limit(); !left.empty(); left.pop_back()) {
          room -= std::abs(values_[left.back()]);
          if (room < 0) break;
          entries_.push_back(left.back());
        }
      }
      const bool gives_back = !is_done() && entries_.size() > start + kQuad;
      for (; gives_back && entries_.size() % kQuad != 0; entries_.pop_back())
        by_sign_.at(values_[entries_.back()] < 0 ? 1 : 0).push_back(entries_.back());
      end_run(row);
    }
  }

  const Values& values_;
  Proof proof_;
  std::vector<Run> runs_;
  std::vector<int32_t> entries_;
  std::array<std::vector<int32_t>, 2> by_sign_;
};

/// The arrays of "quads", as they grow by one cell after another.
struct QuadArrays {
  std::vector<int32_t> sources;
  std::vector<uint16_t> columns;
  std::vector<int32_t> starts{0};
  std::vector<int32_t> origins;
  std::vector<uint16_t> rows;

  /// `origin` is the first column of its panel. Returns its work, in quads.
  template <typename Index>
  int64_t append(Cell& cell, const Index* indices, int64_t origin) {
    const std::vector<Cell::Run>& runs = cell.sorted_runs();
    for (const Cell::Run& run : runs) {
      for (size_t slot = run.first; slot < run.end; ++slot) {
        const int32_t entry = sources.emplace_back(cell.entries()[slot]);
        const int64_t column = entry == kPadding ? 0 : indices[entry] - origin;
        columns.push_back(static_cast<uint16_t>(column * kColumnScale));
      }
      starts.push_back(static_cast<int32_t>(sources.size() / kQuad));
      origins.push_back(static_cast<int32_t>(origin));
      rows.push_back(static_cast<uint16_t>(run.row));
    }
    return static_cast<int64_t>(cell.entries().size() / kQuad + runs.size());
  }
};

/// The arrays of "filled", as they grow by one block of rows after another.
struct FilledArrays {
  std::vector<int32_t> sources;
  std::vector<int32_t> columns;
  std::vector<int32_t> starts{0};
  /// The steps that hold only what would have saturated in another.
  int64_t extra_steps = 0;

  /// Takes the slots of a step, unless it is empty, and leaves them empty.
  void append(int32_t* slots, size_t count, int64_t column, const Values& to_pair) {
    int32_t* const end = slots + count;
    const auto is_entry = [](int32_t slot) { return slot != kPadding; };
    for (int round = 0; std::any_of(slots, end, is_entry); ++round) {
      for (int32_t* pair = slots; pair != end; pair += 2) {
        const bool fit = !is_entry(pair[0]) || !is_entry(pair[1]) ||
                         to_pair.are_small(to_pair[pair[0]], to_pair[pair[1]]);
        sources.push_back(std::exchange(pair[0], kPadding));
        sources.push_back(fit ? std::exchange(pair[1], kPadding) : kPadding);
      }
      columns.push_back(static_cast<int32_t>(column));
      extra_steps += round;
    }
  }
};

FilledArrays fill(const sparse::Pattern& pattern, const Layout& layout, const Values& to_pair) {
  const int64_t height = layout.parameters.at("height");
  const int shift = shift_of(layout, "depth");
  const int64_t depth = int64_t{1} << shift;
  const int64_t steps = (pattern.columns + depth - 1) / depth;
  expect_small(layout, pattern,
               2 * static_cast<double>(pattern.rows + height) * static_cast<double>(steps * depth));
  FilledArrays arrays;
  std::vector<int32_t> block(steps * height * depth, kPadding);
  pattern.visit([&](const auto* indptr, const auto* indices) {
    for (int64_t top = 0; top < pattern.rows; top += height) {
      for (int64_t row = top; row < std::min(top + height, pattern.rows); ++row) {
        for (int64_t entry = indptr[row]; entry < indptr[row + 1]; ++entry) {
          const int64_t column = indices[entry];
          block[((column >> shift) * height + row - top) * depth + (column & (depth - 1))] =
              static_cast<int32_t>(entry);
        }
      }
      for (int64_t step = 0; step < steps; ++step)
        arrays.append(&block[step * height * depth], height * depth, step * depth, to_pair);
      arrays.starts.push_back(static_cast<int32_t>(arrays.columns.size()));
    }
  });
  return arrays;
}

}  // namespace

Inspection inspect_quads(const sparse::Pattern& pattern, const Layout& wanted,
                         const NDArray* data) {
  Layout layout = feasible(wanted, data);
  const Values values(data);
  int64_t& proof = layout.parameters.at("paired");
  if (proof != kNothing) proof = best_proof(values, pattern.entries());
  const int64_t panel = layout.parameters.at("panel");
  const int64_t window = layout.parameters.at("window");
  const int64_t panels = (pattern.columns + panel - 1) / panel;
  const int64_t windows = (pattern.rows + window - 1) / window;
  expect_small(layout, pattern, static_cast<double>(panels) * static_cast<double>(windows + 1));
  expect_small(layout, pattern, kQuad * static_cast<double>(pattern.entries()));

  QuadArrays arrays;
  Cell cell(values, static_cast<Proof>(proof));
  std::vector<int32_t> turns;
  // Even an empty row is cleared and stored.
  std::vector<int64_t> work(windows + 1, 2 * window);
  work[0] = 0;
  pattern.visit([&](const auto* indptr, const auto* indices) {
    std::vector<int32_t> next(indptr, indptr + pattern.rows);
    for (int64_t origin = 0; origin < pattern.columns; origin += panel) {
      turns.push_back(static_cast<int32_t>(arrays.rows.size()));
      for (int64_t top = 0; top < pattern.rows; top += window) {
        cell.clear();
        for (int64_t row = top; row < std::min(top + window, pattern.rows); ++row) {
          const int32_t first = next[row];
          while (next[row] < indptr[row + 1] && indices[next[row]] < origin + panel) ++next[row];
          cell.add(row - top, first, next[row]);
        }
        work[top / window + 1] += arrays.append(cell, indices, origin);
        turns.push_back(static_cast<int32_t>(arrays.rows.size()));
      }
    }
  });
  std::partial_sum(work.begin(), work.end(), work.begin());
  return {
      layout,
      {array_of(arrays.columns), array_of(arrays.starts), array_of(arrays.origins), array_of(work),
       array_of(arrays.rows), array_of(turns, {panels, windows + 1}), row_sums(pattern, values)},
      array_of(arrays.sources)};
}

Inspection inspect_filled(const sparse::Pattern& pattern, const Layout& wanted,
                          const NDArray* data) {
  Layout layout = feasible(wanted, data);
  if (layout.parameters.at("depth") != kQuad) layout.parameters["paired"] = kNothing;
  const bool pairs = layout.parameters.at("paired") == kPairs;
  const FilledArrays arrays = fill(pattern, layout, Values(pairs ? data : nullptr));
  // Pairs of int16 take about a third longer, but need no extra step.
  if (4 * arrays.extra_steps > static_cast<int64_t>(arrays.columns.size())) {
    layout.parameters["depth"] = 2;
    return inspect_filled(pattern, layout, data);
  }
  return {layout,
          {array_of(arrays.columns), array_of(arrays.starts), row_sums(pattern, Values(data))},
          array_of(arrays.sources)};
}

}  // namespace tulle::topi::formats::byte_formats
