// Laying a pattern out in spans.
#include <array>
#include <numeric>

#include "formats/spans/spans.h"

namespace tulle::topi::formats::span_format {
namespace {

template <typename Index>
class Inspector {
 public:
  Inspector(const sparse::Pattern& pattern, const Index* indptr, const Index* indices,
            const Layout& layout)
      : pattern_(pattern),
        indptr_(indptr),
        indices_(indices),
        lanes_(layout.parameters.at("lanes")),
        window_(int64_t{1} << shift_of(layout, "window")),
        bits_(bits_of_code(layout)),
        slots_(slots_of_step(layout)) {}

  int64_t windows() const { return (pattern_.rows + window_ - 1) / window_; }

  /// Rows of about the same length share a slice, since they advance at the same pace.
  void add_window(int64_t window) {
    const int64_t top = window * window_;
    const auto length = [&](int64_t row) { return start_of(top + row + 1) - start_of(top + row); };
    rows_.resize(rows_.size() + window_);
    uint8_t* const order = rows_.data() + rows_.size() - window_;
    std::iota(order, order + window_, 0);
    std::stable_sort(order, order + window_, [&](int a, int b) { return length(a) > length(b); });
    for (int64_t first = 0; first < window_; first += lanes_) add_slice(top, order + first);
    entries_ += start_of(top + window_) - start_of(top);
  }

  /// Makes room for slots that are half full, since growing would copy more than the rest does.
  void reserve() { sources_.reserve(2 * pattern_.entries()); }

  double fill() const {
    return static_cast<double>(entries_) / std::max(static_cast<double>(sources_.size()), 1.0);
  }

  Inspection result(const Layout& layout) const {
    std::vector<uint8_t> places(rows_.size());
    for (size_t place = 0; place < rows_.size(); ++place)
      places[place - place % window_ + rows_[place]] = static_cast<uint8_t>(place % window_);
    const int64_t steps = starts_.back();
    const runtime::NDArray origins =
        pattern_.columns <= UINT16_MAX
            ? array_of(std::vector<uint16_t>(origins_.begin(), origins_.end()), {steps, slots_})
            : array_of(origins_, {steps, slots_});
    return {layout,
            {array_of(codes_, {steps, lanes_}), origins, array_of(starts_),
             array_of(rows_, {windows(), window_}), array_of(places, {windows(), window_})},
            array_of(sources_, {steps, slots_ * lanes_})};
  }

 private:
  static constexpr int32_t kNoColumn = INT32_MAX;

  int32_t start_of(int64_t row) const {
    return static_cast<int32_t>(indptr_[std::min(row, pattern_.rows)]);
  }

  /// Each span starts at the lowest column that is left, which gives the fewest slots.
  void add_slice(int64_t top, const uint8_t* rows) {
    std::array<int32_t, kMaxLanes> next{};
    std::array<int32_t, kMaxLanes> ends{};
    std::array<int32_t, kMaxLanes> columns{};
    int32_t lowest = kNoColumn;
    const auto look_at = [&](int64_t lane) {
      columns[lane] =
          next[lane] < ends[lane] ? static_cast<int32_t>(indices_[next[lane]]) : kNoColumn;
      lowest = std::min(lowest, columns[lane]);
    };
    for (int64_t lane = 0; lane < lanes_; ++lane) {
      next[lane] = start_of(top + rows[lane]);
      ends[lane] = start_of(top + rows[lane] + 1);
      look_at(lane);
    }
    while (lowest != kNoColumn) {
      codes_.resize(codes_.size() + lanes_);
      sources_.resize(sources_.size() + slots_ * lanes_);
      int32_t* const words = codes_.data() + codes_.size() - lanes_;
      int32_t* source = sources_.data() + sources_.size() - slots_ * lanes_;
      for (int slot = 0; slot < slots_; ++slot) {
        const int32_t origin = origins_.emplace_back(lowest == kNoColumn ? 0 : lowest);
        lowest = kNoColumn;
        for (int64_t lane = 0; lane < lanes_; ++lane) {
          // This is arithmetic, as a branch would be a toss-up.
          const auto code =
              static_cast<uint32_t>(std::min<int64_t>(columns[lane] - origin, lanes_));
          const int32_t takes = code < lanes_ ? 1 : 0;
          words[lane] |= static_cast<int32_t>(code << (bits_ * slot));
          *source++ = next[lane] | (takes - 1);
          next[lane] += takes;
          look_at(lane);
        }
      }
    }
    starts_.push_back(static_cast<int32_t>(static_cast<int64_t>(codes_.size()) / lanes_));
  }

  const sparse::Pattern& pattern_;
  const Index* indptr_;
  const Index* indices_;
  int64_t lanes_;
  int64_t window_;
  int bits_;
  int slots_;
  int64_t entries_ = 0;
  std::vector<int32_t> codes_;
  std::vector<int32_t> origins_;
  std::vector<int32_t> starts_{0};
  std::vector<uint8_t> rows_;
  std::vector<int32_t> sources_;
};

}  // namespace

Inspection inspect(const sparse::Pattern& pattern, const Layout& layout) {
  expect_small(layout, pattern, 0);
  return pattern.visit([&](const auto* indptr, const auto* indices) {
    Inspector inspector(pattern, indptr, indices, layout);
    inspector.reserve();
    for (int64_t window = 0; window < inspector.windows(); ++window) inspector.add_window(window);
    return inspector.result(layout);
  });
}

double estimate_fill(const sparse::Pattern& pattern, const Layout& layout) {
  constexpr int64_t kSamples = 3;
  return pattern.visit([&](const auto* indptr, const auto* indices) {
    Inspector inspector(pattern, indptr, indices, layout);
    const int64_t stride = (inspector.windows() + kSamples - 1) / kSamples;
    for (int64_t window = stride / 2; window < inspector.windows(); window += stride)
      inspector.add_window(window);
    return inspector.fill();
  });
}

}  // namespace tulle::topi::formats::span_format
