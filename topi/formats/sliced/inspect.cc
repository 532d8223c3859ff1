// Laying a pattern out in slices and diagonals.
#include <array>
#include <numeric>

#include "formats/sliced/sliced.h"
#include "tulle/sparse/parts.h"
#include "tulle/sparse/scarce_memory.h"

namespace tulle::topi::formats::slice_format {
namespace {

using runtime::NDArray;

// A window's padding is about half a slice of such pieces.
constexpr int kLongestPiece = 64;

/// Counts the entries on each diagonal of one group of adjacent rows.
template <typename Index>
class DiagonalFinder {
 public:
  DiagonalFinder(const sparse::Pattern& pattern, const Index* indptr, const Index* indices,
                 int64_t lanes)
      : rows_(pattern.rows),
        indptr_(indptr),
        indices_(indices),
        lanes_(lanes),
        diagonals_(pattern.entries() > 0 ? pattern.columns + lanes : 0) {}

  /// What is known of the diagonal whose lane 0 has one column.
  struct Diagonal {
    /// The lanes that have an entry on it, and above those bits their number.
    uint32_t tally;
    int32_t slot;

    bool has(int64_t least) const { return tally >> kMaxLanes >= least; }
  };

  /// Calls `visit(lane, begin, end, diagonals)` for each row in order, with the positions of its
  /// entries, and their diagonals by column.
  template <typename Visit>
  void visit_rows(int64_t first_row, const Visit& visit) {
    const auto each_row = [&](const auto& action) {
      for (int lane = 0; lane < lanes_ && first_row + lane < rows_; ++lane) {
        const Index* const span = indptr_ + first_row + lane;
        if (span[0] < span[1]) action(lane, span[0], span[1], &diagonals_[lanes_ - lane]);
      }
    };
    each_row([&](int lane, int64_t begin, int64_t end, Diagonal* diagonals) {
      for (int64_t entry = begin; entry < end; ++entry)
        diagonals[indices_[entry]].tally += (1 << kMaxLanes) + (1 << lane);
    });
    each_row(visit);
    each_row([&](int /*lane*/, int64_t begin, int64_t end, Diagonal* diagonals) {
      for (int64_t entry = begin; entry < end; ++entry) diagonals[indices_[entry]].tally = 0;
    });
  }

 private:
  int64_t rows_;
  const Index* indptr_;
  const Index* indices_;
  int64_t lanes_;
  std::vector<Diagonal> diagonals_;
};

NDArray windows_of_slices(const NDArray& slice_starts) {
  const auto* starts = slice_starts.data<int32_t>();
  std::vector<int32_t> windows;
  for (int32_t window = 0; window + 1 < slice_starts.size(); ++window)
    windows.resize(starts[window + 1], window);
  return array_of(windows);
}

/// Aligned, since each thread keeps writing to its own.
template <typename Index>
class alignas(64) Inspector {
 public:
  Inspector(const sparse::Pattern& pattern, const Index* indptr, const Index* indices,
            const Layout& layout)
      : pattern_(pattern),
        indptr_(indptr),
        indices_(indices),
        least_(layout.parameters.at("diagonal")),
        lanes_(int64_t{1} << shift_of(layout, "lanes")),
        window_(int64_t{1} << shift_of(layout, "window")),
        panel_shift_(layout.parameters.at("panel") == 0 ? 30 : shift_of(layout, "panel")) {}

  /// Inspects the windows from the row `first` up to `end`, or until they outgrow the format.
  void run(int64_t first, int64_t end) {
    const int64_t entries = indptr_[end] - indptr_[first];
    sources_.reserve(entries + entries / 4);
    if (least_ > 0) diagonal_sources_.reserve(3 * entries);  // What is not touched is free.
    if (least_ > 0) finder_.emplace(pattern_, indptr_, indices_, lanes_);
    for (; first < end && stored() <= 2 * kMaxSmallEntries; first += window_) add_window(first);
    resize_diagonals(diagonal_starts_.back());
  }

  /// Puts together the inspections of consecutive windows.
  static Inspection join(const std::vector<Inspector>& parts, const Layout& layout) {
    const Inspector& any = parts[0];
    const int64_t lanes = any.lanes_;
    double stored = 0;
    for (const Inspector& part : parts) stored += static_cast<double>(part.stored());
    expect_small(layout, any.pattern_, stored);
    const NDArray slot_starts = joined(parts, &Inspector::slot_starts_, true);
    const auto by_lane = [&](const NDArray& x) {
      return x.view({x.size() / lanes, lanes}, {lanes, 1});
    };
    const int64_t slots = slot_starts.data<int32_t>()[slot_starts.size() - 1];
    const NDArray columns = any.pattern_.columns <= 1 << 16
                                ? integer_array<uint16_t>({slots, lanes})
                                : integer_array<int32_t>({slots, lanes});
    std::vector<NDArray> structure{columns,
                                   slot_starts,
                                   by_lane(joined(parts, &Inspector::lengths_)),
                                   by_lane(joined(parts, &Inspector::rows_)),
                                   joined(parts, &Inspector::slice_starts_, true),
                                   joined(parts, &Inspector::work_, true)};
    structure.push_back(windows_of_slices(structure[kSliceStarts]));
    if (any.least_ > 0) {
      structure.insert(structure.end(), {joined(parts, &Inspector::diagonal_starts_, true),
                                         joined(parts, &Inspector::diagonal_columns_),
                                         joined(parts, &Inspector::diagonal_masks_)});
    }
    const NDArray sources = integer_array<int32_t>({static_cast<int64_t>(stored) / lanes, lanes});
    runtime::parallel_for(0, static_cast<int64_t>(parts.size()), [&](int64_t begin, int64_t end) {
      // The diagonals' values follow those of the slices.
      size_t at = 0;
      int32_t* diagonals = sources.data<int32_t>() + slots * lanes;
      for (int64_t i = 0; i < end; ++i) {
        const Inspector& part = parts[i];
        if (i >= begin) {
          std::copy(part.sources_.begin(), part.sources_.end(), sources.data<int32_t>() + at);
          std::copy(part.diagonal_sources_.begin(), part.diagonal_sources_.end(), diagonals);
          columns.dtype().bits == 16 ? part.write_columns(columns.data<uint16_t>() + at)
                                     : part.write_columns(columns.data<int32_t>() + at);
        }
        at += part.sources_.size();
        diagonals += part.diagonal_sources_.size();
      }
    });
    return {layout, structure, sources};
  }

 private:
  /// Up to kLongestPiece entries of one row, which are listed in `rest_` from `first` on.
  struct Piece {
    int32_t first;
    uint16_t row;
    uint8_t length;
    uint8_t panel;
  };

  int64_t stored() const {
    return static_cast<int64_t>(sources_.size()) + diagonal_starts_.back() * lanes_;
  }

  /// One list of all parts. If it has offsets, each part's start at 0, and go on from the last
  /// one's.
  template <typename Integer>
  static NDArray joined(const std::vector<Inspector>& parts, std::vector<Integer> Inspector::* list,
                        bool has_offsets = false) {
    std::vector<Integer> all(has_offsets ? 1 : 0);
    for (const Inspector& part : parts) {
      const Integer base = has_offsets ? all.back() : 0;
      const size_t first = all.size();
      all.insert(all.end(), (part.*list).begin() + (has_offsets ? 1 : 0), (part.*list).end());
      for (size_t i = first; base != 0 && i < all.size(); ++i) all[i] += base;
    }
    return array_of(all);
  }

  void add_window(int64_t first_row) {
    pieces_.clear();
    const int64_t rows = std::min(window_, pattern_.rows - first_row);
    const Index* const offsets = indptr_ + first_row;
    rest_.resize(offsets[rows] - offsets[0] + 1);
    if (least_ > 0) {
      int32_t listed = 0;
      for (int64_t row = 0; row < rows; row += lanes_) add_group(first_row, row, listed);
    } else {
      std::iota(rest_.begin(), rest_.end(), static_cast<int32_t>(offsets[0]));
      for (int64_t row = 0; row < rows; ++row)
        add_pieces(row, offsets[row] - offsets[0], offsets[row + 1] - offsets[0]);
    }
    sort_pieces();
    for (size_t first = 0; first < pieces_.size(); first += lanes_) add_slice(first);
    slice_starts_.push_back(static_cast<int32_t>(slot_starts_.size() - 1));
    // In about the cycles that each takes.
    work_.push_back(static_cast<int64_t>(sources_.size() + 2 * rows_.size()) +
                    diagonal_starts_.back() * lanes_ / 3 +
                    static_cast<int64_t>(work_.size()) * window_ / 2);
  }

  void resize_diagonals(size_t count) {
    diagonal_masks_.resize(count);
    diagonal_columns_.resize(count);
    diagonal_sources_.resize(count * lanes_, -1);
  }

  /// Sorts the entries of one group of a window's rows into diagonals, and into `rest_` from
  /// `listed` on.
  void add_group(int64_t first_row, int64_t row, int32_t& listed) {
    int32_t next = diagonal_starts_.back();
    const int64_t entries =
        indptr_[std::min(first_row + row + lanes_, pattern_.rows)] - indptr_[first_row + row];
    const size_t most = next + entries / least_ + 1;
    if (most > diagonal_masks_.size()) resize_diagonals(most + kLongestPiece);
    // A branch would be mispredicted. So each entry is written everywhere, to a place that is still
    // free unless it belongs there.
    finder_->visit_rows(
        first_row + row, [&](int lane, int64_t begin, int64_t end, auto* diagonals) {
          int32_t rest = listed;
          int32_t free = next;
          for (auto entry = static_cast<int32_t>(begin); entry < end; ++entry) {
            const auto column = static_cast<int32_t>(indices_[entry]);
            const auto diagonal = diagonals[column];
            const int32_t is_on = diagonal.has(least_);
            const int32_t is_known = is_on & ((diagonal.tally & ((1 << lane) - 1)) != 0);
            const int32_t slot = free + ((diagonal.slot - free) & -is_known);
            diagonals[column].slot = slot;
            diagonal_sources_[slot * lanes_ + lane] = entry | (is_on - 1);
            diagonal_masks_[free] = static_cast<uint16_t>(diagonal.tally);
            diagonal_columns_[free] = column - lane;
            free += is_on - is_known;
            rest_[rest] = entry;
            rest += 1 - is_on;
          }
          add_pieces(row + lane, std::exchange(listed, rest), rest);
          next = free;
        });
    diagonal_starts_.push_back(next);
  }

  /// Cuts up the entries of a row, which are listed in `rest_` from `first` up to `end`.
  void add_pieces(int64_t row, int64_t first, int64_t end) {
    const auto panel_of = [&](int64_t at) { return indices_[rest_[at]] >> panel_shift_; };
    while (first < end) {
      const Index panel = panel_of(first);
      int64_t last = std::min(end, first + kLongestPiece);
      if (panel_of(last - 1) != panel) {
        for (last = first + 1; panel_of(last) == panel;) ++last;
      }
      pieces_.push_back({static_cast<int32_t>(first), static_cast<uint16_t>(row),
                         static_cast<uint8_t>(last - first), static_cast<uint8_t>(panel)});
      first = last;
    }
  }

  /// By panel, and then by length: falling and rising in turn, so that neighbours always differ
  /// little.
  void sort_pieces() {
    const auto key = [](const Piece& piece) {
      return piece.panel * kLongestPiece +
             (piece.panel % 2 == 0 ? kLongestPiece - piece.length : piece.length - 1);
    };
    const int64_t panels = std::min<int64_t>((pattern_.columns >> panel_shift_) + 1, 256);
    next_.assign(panels * kLongestPiece + 1, 0);
    for (const Piece& piece : pieces_) ++next_[key(piece) + 1];
    std::partial_sum(next_.begin(), next_.end(), next_.begin());
    sorted_.resize(pieces_.size());
    for (const Piece& piece : pieces_) sorted_[next_[key(piece)]++] = piece;
    pieces_.swap(sorted_);
  }

  /// A lane without a piece adds 0 to the window's first row.
  void add_slice(size_t first) {
    std::array<Piece, kMaxLanes> pieces{};
    std::copy_n(&pieces_[first], std::min<size_t>(lanes_, pieces_.size() - first), pieces.begin());
    int64_t slots = 0;
    for (const Piece& piece : pieces) slots = std::max<int64_t>(slots, piece.length);
    const int64_t lanes = lanes_;
    sources_.resize(sources_.size() + slots * lanes, -1);
    int32_t* const slice = sources_.data() + sources_.size() - slots * lanes;
    for (int64_t lane = 0; lane < lanes; ++lane) {
      const Piece piece = pieces[lane];
      const int32_t* const entries = rest_.data() + piece.first;
      for (int slot = 0; slot < piece.length; ++slot) slice[slot * lanes + lane] = entries[slot];
      rows_.push_back(piece.row);
      lengths_.push_back(piece.length);
    }
    slot_starts_.push_back(static_cast<int32_t>(sources_.size() / lanes_));
  }

  template <typename Column>
  void write_columns(Column* to) const {
    // Padding reads the first entry's column, which needs no branch.
    for (const int32_t source : sources_)
      *to++ = static_cast<Column>(indices_[std::max(source, 0)]);
  }

  const sparse::Pattern& pattern_;
  const Index* indptr_;
  const Index* indices_;
  /// The entries that make a diagonal, or 0 if there are to be none.
  int64_t least_;
  int64_t lanes_;
  int64_t window_;
  int panel_shift_;
  std::optional<DiagonalFinder<Index>> finder_;

  // Of the current window.
  std::vector<int32_t> rest_;
  std::vector<Piece> pieces_;
  std::vector<Piece> sorted_;
  std::vector<int32_t> next_;

  std::vector<int32_t> sources_;
  std::vector<int32_t> slot_starts_{0};
  std::vector<uint8_t> lengths_;
  std::vector<uint16_t> rows_;
  std::vector<int32_t> slice_starts_{0};
  std::vector<int64_t> work_{0};
  std::vector<int32_t> diagonal_sources_;
  std::vector<int32_t> diagonal_starts_{0};
  std::vector<int32_t> diagonal_columns_;
  std::vector<uint16_t> diagonal_masks_;
};

}  // namespace

Inspection inspect(const sparse::Pattern& pattern, const Layout& layout) {
  expect_small(layout, pattern, 0);
  // A part that looks for diagonals has a workspace as long as a row.
  const int64_t workspace = layout.parameters.at("diagonal") > 0 ? pattern.columns : 0;
  const int64_t count =
      std::min<int64_t>({sparse::threads_for(pattern.entries()), runtime::get_num_threads(),
                         pattern.entries() / (workspace + 1) + 1});
  return pattern.visit([&](const auto* indptr, const auto* indices) {
    const auto first_row = [&, window = layout.parameters.at("window")](int64_t part) {
      const int64_t row =
          std::lower_bound(indptr, indptr + pattern.rows, pattern.entries() * part / count) -
          indptr;
      return part == count ? pattern.rows : row / window * window;
    };
    std::vector parts(count, Inspector(pattern, indptr, indices, layout));
    sparse::parallel_for_allocating(count, count, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part)
        parts[part].run(first_row(part), first_row(part + 1));
    });
    return parts[0].join(parts, layout);
  });
}

double estimate_diagonal_share(const sparse::Pattern& pattern, int64_t lanes, int64_t diagonal) {
  constexpr int64_t kSamples = 64;
  int64_t on = 0;
  int64_t all = 0;
  pattern.visit([&](const auto* indptr, const auto* indices) {
    DiagonalFinder finder(pattern, indptr, indices, lanes);
    // An odd step meets every phase of a mesh whose period is a power of two.
    const int64_t step = (std::max<int64_t>(pattern.rows / lanes / kSamples, 4) | 1) * lanes;
    for (int64_t row = 0; row < pattern.rows; row += step) {
      finder.visit_rows(row, [&](int /*lane*/, int64_t begin, int64_t end, const auto* diagonals) {
        on += std::count_if(indices + begin, indices + end,
                            [&](int64_t column) { return diagonals[column].has(diagonal); });
        all += end - begin;
      });
    }
  });
  return on == 0 ? 0 : static_cast<double>(on) / static_cast<double>(all);
}

}  // namespace tulle::topi::formats::slice_format
