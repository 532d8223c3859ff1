// Laying a pattern out in panels.
#include <array>
#include <numeric>

#include "formats/panels/panels.h"

namespace tulle::topi::formats::panel_format {
namespace {

using runtime::NDArray;

/// Of a mask of at most kMaxHeight bits.
int count_rows(int64_t mask) { return static_cast<int>(0x4332322132212110 >> (4 * mask) & 15); }

/// While the inspector works, runs are numbered by panel, group and kind. In its result, a group's
/// turn takes the place of its number.
template <typename Index>
class Inspector {
 public:
  Inspector(const sparse::Pattern& pattern, const Index* indptr, const Index* indices,
            const Layout& layout)
      : pattern_(pattern),
        indptr_(indptr),
        indices_(indices),
        height_(layout.parameters.at("height")),
        shift_(shift_of(layout, "panel")),
        window_(int64_t{1} << shift_of(layout, "window")),
        windows_((pattern.rows + height_ * window_ - 1) / (height_ * window_)),
        panels_((pattern.columns >> shift_) + (offset_in_panel(pattern.columns) != 0)),
        masks_(masks_of(layout)),
        kinds_(static_cast<int64_t>(masks_.size())) {
    expect_small(layout, pattern,
                 static_cast<double>(panels_) * static_cast<double>(windows_ * window_ * kinds_));
    kind_of_.fill(-1);
    for (int kind = 0; kind < kinds_; ++kind) kind_of_[masks_[kind]] = kind;
    lengths_.resize(panels_ * windows_ * window_ * kinds_);
    if (windows_ > 0 && height_ > 1) rows_of_.resize(pattern.columns);
  }

  Inspection run(const Layout& layout) {
    for_each_entry([&](int64_t run, int64_t /*entry*/, int /*mask*/, int rank) {
      lengths_[run] += rank == 0 ? 1 : 0;
    });
    const NDArray groups = integer_array<uint8_t>({panels_, windows_, window_});
    const NDArray turns = integer_array<int32_t>({panels_, windows_});
    const auto runs = static_cast<int64_t>(lengths_.size());
    const NDArray starts = integer_array<int32_t>({runs + 1});
    // Value `rank` of position p is at origin + p · (rows in the mask) + rank.
    const NDArray origins = integer_array<int32_t>({height_ > 1 ? runs : 0});
    auto* start = starts.data<int32_t>();
    auto* origin = origins.data<int32_t>();
    auto* const counts = turns.data<int32_t>();
    auto* const orders = groups.data<uint8_t>();
    int32_t positions = 0;
    int32_t values = 0;
    cursors_.resize(runs);
    for (int64_t cell = 0; cell < panels_ * windows_; ++cell) {
      uint8_t* const order = orders + cell * window_;
      counts[cell] = longest_first(cell, order);
      for (int64_t turn = 0; turn < window_; ++turn) {
        for (int64_t kind = 0; kind < kinds_; ++kind) {
          const int64_t run = (cell * window_ + order[turn]) * kinds_ + kind;
          const int rows = count_rows(masks_[kind]);
          cursors_[run] = {positions, values - positions * rows};
          *start++ = positions;
          if (height_ > 1) *origin++ = cursors_[run].origin;
          positions += lengths_[run];
          values += lengths_[run] * rows;
        }
      }
    }
    *start = positions;

    const NDArray columns = integer_array<uint16_t>({positions});
    const NDArray sources = integer_array<int32_t>({values});
    fill(columns.data<uint16_t>(), sources.data<int32_t>());
    return {layout, {columns, starts, origins, work(), groups, turns}, sources};
  }

 private:
  struct Cursor {
    int32_t position;
    int32_t origin;
  };

  int64_t offset_in_panel(int64_t column) const { return column & ((1 << shift_) - 1); }
  int64_t start_of(int64_t row) const { return indptr_[std::min(row, pattern_.rows)]; }

  /// Calls `visit(run, entry, mask, rank)`, where `rank` rows of the mask lie above the entry.
  template <typename Visit>
  void for_each_entry(const Visit& visit) {
    const int64_t groups = windows_ * window_;
    for (int64_t group = 0; group < groups; ++group) {
      const auto each = [&](const auto& action) {
        for (int line = 0; line < height_; ++line) {
          const int64_t row = group * height_ + line;
          for (int64_t entry = start_of(row), end = start_of(row + 1); entry < end; ++entry)
            action(line, entry, indices_[entry]);
        }
      };
      const auto first_run = [&](int64_t column) {
        return ((column >> shift_) * groups + group) * kinds_;
      };
      if (height_ == 1) {
        each([&](int, int64_t entry, int64_t column) { visit(first_run(column), entry, 1, 0); });
        continue;
      }
      each([&](int line, int64_t /*entry*/, int64_t column) { rows_of_[column] |= 1 << line; });
      each([&](int line, int64_t entry, int64_t column) {
        const int mask = kind_of_[rows_of_[column]] < 0 ? 1 << line : rows_of_[column];
        visit(first_run(column) + kind_of_[mask], entry, mask,
              count_rows(mask & ((1 << line) - 1)));
      });
      each([&](int /*line*/, int64_t /*entry*/, int64_t column) { rows_of_[column] = 0; });
    }
  }

  /// Orders the groups of one window and panel, and returns how many of them have entries there.
  int32_t longest_first(int64_t cell, uint8_t* order) const {
    constexpr int kLong = 255;  // From here on, the end of a loop costs nothing to speak of.
    std::array<uint8_t, kWidestWindow> keys{};
    std::array<int16_t, kLong + 2> before{};
    const int32_t* lengths = lengths_.data() + cell * window_ * kinds_;
    for (int64_t group = 0; group < window_; ++group, lengths += kinds_) {
      keys[group] = kLong - std::min(std::accumulate(lengths, lengths + kinds_, 0), kLong);
      ++before[keys[group] + 1];
    }
    std::partial_sum(before.begin(), before.end(), before.begin());
    const int32_t with_entries = before[kLong];
    for (int64_t group = 0; group < window_; ++group)
      order[before[keys[group]]++] = static_cast<uint8_t>(group);
    return with_entries;
  }

  void fill(uint16_t* offsets, int32_t* entries) {
    std::vector<int32_t> positions(std::max<size_t>(rows_of_.size(), 1));
    for_each_entry([&](int64_t run, int64_t entry, int mask, int rank) {
      // A column's first entry takes a position. This is arithmetic, as a branch would be a
      // toss-up.
      Cursor& cursor = cursors_[run];
      int32_t& position = positions[height_ > 1 ? indices_[entry] : 0];
      const int32_t is_first = rank == 0 ? 1 : 0;
      position += (cursor.position - position) & -is_first;
      cursor.position += is_first;
      offsets[position] = static_cast<uint16_t>(offset_in_panel(indices_[entry]));
      entries[cursor.origin + position * count_rows(mask) + rank] = static_cast<int32_t>(entry);
    });
  }

  /// A row costs as much as a few entries, since even an empty one is cleared and stored. Counting
  /// to a window's middle gives it to the thread in whose share most of it lies.
  NDArray work() const {
    std::vector<int64_t> before(windows_ + 1);
    for (int64_t window = 1; window <= windows_; ++window) {
      const int64_t row = std::min((window * window_ + window_ / 2) * height_, pattern_.rows);
      before[window] = start_of(row) + 8 * row;
    }
    return array_of(before);
  }

  const sparse::Pattern& pattern_;
  const Index* indptr_;
  const Index* indices_;
  int64_t height_;
  int shift_;
  int64_t window_;
  int64_t windows_;
  int64_t panels_;
  std::vector<int> masks_;
  int64_t kinds_;
  /// For each mask, or -1 if it has no runs.
  std::array<int, 1 << kMaxHeight> kind_of_{};
  std::vector<int32_t> lengths_;
  std::vector<Cursor> cursors_;
  /// For each column, the mask of the current group.
  std::vector<uint16_t> rows_of_;
};

}  // namespace

std::vector<int> masks_of(const Layout& layout) {
  const int all = (1 << layout.parameters.at("height")) - 1;
  std::vector<int> masks;
  for (int mask = 1; mask <= all; ++mask) {
    if (layout.parameters.at("blocks") == 0 || mask == all || count_rows(mask) == 1)
      masks.push_back(mask);
  }
  return masks;
}

Inspection inspect(const sparse::Pattern& pattern, const Layout& layout) {
  return pattern.visit([&](const auto* indptr, const auto* indices) {
    return Inspector(pattern, indptr, indices, layout).run(layout);
  });
}

}  // namespace tulle::topi::formats::panel_format
