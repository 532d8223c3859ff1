// Laying a pattern out in panels.
#include "formats/panels/panels.h"

namespace tulle::topi::formats::panel_format {
namespace {

using runtime::NDArray;

/// Of a mask of at most kMaxHeight bits.
int count_rows(int64_t mask) { return static_cast<int>(0x4332322132212110 >> (4 * mask) & 15); }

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
        groups_((pattern.rows + height_ - 1) / height_),
        kinds_((1 << height_) - 1) {
    const int64_t panels = (pattern.columns >> shift_) + (offset_in_panel(pattern.columns) != 0);
    expect_small(layout, pattern,
                 static_cast<double>(panels) * static_cast<double>(groups_ * kinds_));
    starts_.resize(panels * groups_ * kinds_ + 1);
    if (groups_ > 0) masks_.resize(pattern.columns);
  }

  Inspection run(const Layout& layout) {
    for_each_entry([&](int64_t run, int64_t /*entry*/, int /*mask*/, int rank) {
      starts_[run + 1] += rank == 0 ? 1 : 0;
    });
    // Value `rank` of position p is at origin + p · (rows in the mask) + rank.
    std::vector<int32_t> origins(starts_.size() - 1);
    int32_t values = 0;
    for (size_t run = 0, mask = 1; run < origins.size();
         ++run, mask = mask == static_cast<size_t>(kinds_) ? 1 : mask + 1) {
      const int rows = count_rows(static_cast<int64_t>(mask));
      origins[run] = values - starts_[run] * rows;
      values += starts_[run + 1] * rows;
      starts_[run + 1] += starts_[run];
    }

    const NDArray starts = array_of(starts_);
    const NDArray columns = integer_array<uint16_t>({starts_.back()});
    const NDArray sources = integer_array<int32_t>({values});
    std::vector<int32_t> positions(masks_.size());
    auto* const offsets = columns.data<uint16_t>();
    auto* const entries = sources.data<int32_t>();
    for_each_entry([&](int64_t run, int64_t entry, int mask, int rank) {
      // A column's first entry takes a position. This is arithmetic, as a branch would be a
      // toss-up.
      int32_t& position = positions[indices_[entry]];
      const int32_t is_first = rank == 0 ? 1 : 0;
      position += (starts_[run] - position) & -is_first;
      starts_[run] += is_first;
      offsets[position] = static_cast<uint16_t>(offset_in_panel(indices_[entry]));
      entries[origins[run] + position * count_rows(mask) + rank] = static_cast<int32_t>(entry);
    });
    return {layout, {columns, starts, array_of(origins), work()}, sources};
  }

 private:
  int64_t offset_in_panel(int64_t column) const { return column & ((1 << shift_) - 1); }
  int64_t start_of(int64_t row) const { return indptr_[std::min(row, pattern_.rows)]; }

  /// Calls `visit(run, entry, mask, rank)`, where `rank` entries of the group lie above this one.
  template <typename Visit>
  void for_each_entry(const Visit& visit) {
    for (int64_t group = 0; group < groups_; ++group) {
      const auto each = [&](const auto& action) {
        for (int line = 0; line < height_; ++line) {
          const int64_t row = group * height_ + line;
          for (int64_t entry = start_of(row), end = start_of(row + 1); entry < end; ++entry)
            action(line, entry, masks_[indices_[entry]]);
        }
      };
      each([](int line, int64_t /*entry*/, uint16_t& mask) { mask |= 1 << line; });
      each([&](int line, int64_t entry, int mask) {
        const int64_t panel = indices_[entry] >> shift_;
        visit((panel * groups_ + group) * kinds_ + mask - 1, entry, mask,
              count_rows(mask & ((1 << line) - 1)));
      });
      each([](int /*line*/, int64_t /*entry*/, uint16_t& mask) { mask = 0; });
    }
  }

  /// A row costs as much as a few entries, since even an empty one is cleared, added and stored.
  NDArray work() const {
    std::vector<int64_t> before(groups_ + 1);
    for (int64_t group = 0; group <= groups_; ++group)
      before[group] = start_of(group * height_) + 8 * group * height_;
    return array_of(before);
  }

  const sparse::Pattern& pattern_;
  const Index* indptr_;
  const Index* indices_;
  int64_t height_;
  int shift_;
  int64_t groups_;
  int64_t kinds_;
  std::vector<int32_t> starts_;
  std::vector<uint16_t> masks_;
};

}  // namespace

Inspection inspect(const sparse::Pattern& pattern, const Layout& layout) {
  return pattern.visit([&](const auto* indptr, const auto* indices) {
    return Inspector(pattern, indptr, indices, layout).run(layout);
  });
}

}  // namespace tulle::topi::formats::panel_format
