#include "solvers/levels.h"

#include <algorithm>
#include <numeric>

#include "matrix/derived.h"
#include "matrix/structure.h"
#include "tulle/base/error.h"
#include "tulle/runtime/tensor_view.h"

namespace tulle::topi::solvers {
namespace {

using runtime::NDArray;

// With fewer rows and entries, waking the threads for a level costs more than they gain.
constexpr int64_t kWideOnCpu = 1 << 14;
constexpr int64_t kWideOnGpu = 32;
// One thread also takes rows by levels, since each would otherwise wait for the one before. It does
// so within windows of rows, whose elements stay in its first caches.
constexpr int64_t kWindow = 4096;

template <typename Index>
class Analysis {
 public:
  Analysis(const sparse::Pattern& pattern, const Index* indptr, const Index* indices, bool is_lower)
      : rows_(pattern.rows),
        indptr_(indptr),
        indices_(indices),
        is_lower_(is_lower),
        splits_(rows_),
        levels_(rows_) {
    for (int64_t row = 0; row < rows_; ++row) {
      Index split = indptr[row];
      for (Index at = indptr[row]; at < indptr[row + 1]; ++at) split += indices[at] < row ? 1 : 0;
      splits_[row] = split;
      entries_ += end(row) - begin(row);
    }
  }

  Levels result(runtime::Device device) {
    const int64_t wide = device.is_cpu() ? kWideOnCpu : kWideOnGpu;
    int64_t depth = find_levels(rows_);
    const bool is_shared = !device.is_cpu() || (entries_ + rows_) / 2 >= depth * kWideOnCpu;
    if (!is_shared) depth = find_levels(kWindow);
    std::vector<Index> starts(depth + 1);
    for (const Index level : levels_) ++starts[level + 1];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    const NDArray order = array(rows_);
    std::vector<Index> next = starts;
    for (Index row = 0; row < rows_; ++row) order.data<Index>()[next[levels_[row]]++] = row;

    Levels found = arranged(order);
    const Index* offsets = found.offsets.data<Index>();
    for (int64_t level = 0; level < depth; ++level) {
      const int64_t first = starts[level];
      const int64_t count = starts[level + 1] - first;
      const bool is_wide =
          is_shared && count > 1 && count + offsets[first + count] - offsets[first] >= wide;
      if (is_wide || found.stages.empty() || found.stages.back().is_wide)
        found.stages.push_back({first, 0, is_wide});
      found.stages.back().count += count;
    }
    for (NDArray* each : {&found.order, &found.offsets, &found.columns, &found.sources,
                          &found.diagonal, &found.ordered_diagonal})
      *each = matrix::placed_on(device, *each);
    return found;
  }

 private:
  static NDArray array(int64_t count) {
    return NDArray::empty({count}, runtime::data_type_of<Index>());
  }

  bool has_diagonal(int64_t row) const {
    return splits_[row] < indptr_[row + 1] && indices_[splits_[row]] == row;
  }
  Index begin(int64_t row) const {
    return is_lower_ ? indptr_[row] : splits_[row] + (has_diagonal(row) ? 1 : 0);
  }
  Index end(int64_t row) const { return is_lower_ ? splits_[row] : indptr_[row + 1]; }

  /// The levels of each window come after those of the one before. Returns their number.
  int64_t find_levels(int64_t window) {
    Index depth = 0;
    for (int64_t first = 0; first < rows_; first += window) {
      const Index least = depth;
      for (int64_t step = first; step < std::min(first + window, rows_); ++step) {
        const int64_t row = is_lower_ ? step : rows_ - 1 - step;
        Index level = least;
        for (Index at = begin(row), last = end(row); at < last; ++at)
          level = std::max<Index>(level, levels_[indices_[at]] + 1);
        levels_[row] = level;
        depth = std::max<Index>(depth, level + 1);
      }
    }
    return depth;
  }

  Levels arranged(const NDArray& order) const {
    Levels found{
        order, {},  array(rows_ + 1), array(entries_), array(entries_), array(rows_), array(rows_),
        true,  true};
    auto* const offsets = found.offsets.data<Index>();
    auto* const columns = found.columns.data<Index>();
    auto* const sources = found.sources.data<Index>();
    auto* const diagonal = found.diagonal.data<Index>();
    auto* const ordered = found.ordered_diagonal.data<Index>();
    const auto* const rows = order.data<Index>();
    Index next = offsets[0] = 0;
    int64_t on_diagonal = 0;
    for (int64_t at = 0; at < rows_; ++at) {
      const Index row = rows[at];
      for (Index source = begin(row), last = end(row); source < last; ++source, ++next) {
        sources[next] = source;
        columns[next] = indices_[source];
      }
      offsets[at + 1] = next;
      ordered[at] = diagonal[row] = has_diagonal(row) ? splits_[row] : -1;
      on_diagonal += has_diagonal(row) ? 1 : 0;
    }
    found.has_diagonal = on_diagonal == rows_;
    found.is_triangular = entries_ + on_diagonal == indptr_[rows_];
    return found;
  }

  int64_t rows_;
  const Index* indptr_;
  const Index* indices_;
  bool is_lower_;
  /// The position of each row's first entry that is not left of the diagonal.
  std::vector<Index> splits_;
  std::vector<Index> levels_;
  int64_t entries_ = 0;
};

}  // namespace

void Levels::run(const runtime::Function& kernel, std::vector<runtime::Value> arguments,
                 int64_t threads) const {
  const size_t own = arguments.size();
  for (const auto& [first, count, is_wide] : stages) {
    const int64_t tasks = !is_wide ? 1 : order.device().is_cpu() ? threads : count;
    arguments.resize(own);
    arguments.insert(arguments.end(), {first, count, (count + tasks - 1) / tasks});
    kernel.call(arguments.data(), static_cast<int>(arguments.size()));
  }
}

const Levels& levels_of(const SparseMatrix& a, bool is_lower) {
  const std::string key = concat(is_lower ? "lower" : "upper", " levels on ", a.device().name());
  return std::any_cast<const Levels&>(matrix::Derived::with_pattern(a, key, [&]() -> std::any {
    return a.pattern().visit([&](const auto* indptr, const auto* indices) {
      return Analysis(a.pattern(), indptr, indices, is_lower).result(a.device());
    });
  }));
}

void for_each_row(const Frame& frame, const std::function<void(const Expr&, const Expr&)>& body) {
  const Expr& count = frame.size("count");
  const Expr& each = frame.size("each");
  frame.for_each(ceil_div(count, each), [&](const Expr& task) {
    frame.serial(task * each, min(task * each + each, count),
                 [&](const Expr& at) { body(task, frame.size("first") + at); });
  });
}

}  // namespace tulle::topi::solvers
