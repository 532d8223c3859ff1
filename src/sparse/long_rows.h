// Sorts the columns of long rows without comparing them.
#pragma once

#include <array>
#include <cstdint>
#include <numeric>
#include <vector>

namespace tulle::sparse {

/// Rows wait until they are worth a radix sort together, after which their entries are dealt back
/// to them. Equal columns keep their order, and `sources` move along with `indices`.
template <typename Index>
class LongRowSorter {
 public:
  LongRowSorter(Index* indices, Index* sources, int64_t columns)
      : indices_(indices), sources_(sources) {
    while (int64_t{1} << bits_ < columns) ++bits_;
  }

  /// The row from position `begin` up to `end`. It is sorted by the time that `flush` returns.
  void add(Index begin, Index end) {
    const auto row = static_cast<Index>(next_.size());
    next_.push_back(begin);
    const size_t waiting = entries_.size();
    entries_.resize(waiting + (end - begin));
    Entry* entry = entries_.data() + waiting;
    for (Index i = begin; i < end; ++i) *entry++ = {indices_[i], sources_[i], row};
    if (entries_.size() >= kBatch) flush();
  }

  void flush() {
    if (entries_.empty()) return;
    const int passes = (bits_ + kMostDigitBits - 1) / kMostDigitBits;
    const int digit_bits = (bits_ + passes - 1) / passes;
    for (int pass = 0; pass < passes; ++pass) sort_by_digit(pass * digit_bits, 1 << digit_bits);
    for (const Entry& entry : entries_) {
      const Index position = next_[entry.row]++;
      indices_[position] = entry.column;
      sources_[position] = entry.source;
    }
    entries_.clear();
    next_.clear();
  }

 private:
  struct Entry {
    Index column;
    Index source;
    Index row;
  };

  static constexpr size_t kBatch = 2048;
  static constexpr int kMostDigitBits = 10;

  void sort_by_digit(int shift, int digits) {
    const auto digit = [=](const Entry& entry) { return (entry.column >> shift) & (digits - 1); };
    std::array<Index, 1 << kMostDigitBits> places{};
    for (const Entry& entry : entries_) ++places[digit(entry)];
    std::exclusive_scan(places.begin(), places.begin() + digits, places.begin(), Index{0});
    spare_.resize(entries_.size());
    for (const Entry& entry : entries_) spare_[places[digit(entry)]++] = entry;
    entries_.swap(spare_);
  }

  Index* indices_;
  Index* sources_;
  /// Those that a column may have set.
  int bits_ = 1;
  std::vector<Entry> entries_;
  std::vector<Entry> spare_;
  /// For each waiting row, where its next entry goes.
  std::vector<Index> next_;
};

}  // namespace tulle::sparse
