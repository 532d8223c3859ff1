#include "structure/tensor/tree.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "kernels/arrays.h"
#include "tulle/base/error.h"

namespace tulle::topi::tensor {
namespace {

using runtime::NDArray;
using runtime::Shape;

std::atomic<int64_t> tree_count{0};

SparseMatrix without_values(const SparseMatrix& model, const sparse::Pattern& pattern) {
  const NDArray zeros = NDArray::empty({pattern.entries()}, DataType::signed_int(8));
  std::memset(zeros.data(), 0, zeros.size());
  return model.with_entries(pattern, zeros);
}

int64_t checked_volume(const Shape& lengths) {
  const std::optional<int64_t> count = sparse::volume(lengths);
  if (!count) throw MemoryError("a dense array of a sparse tensor's axes does not fit in memory");
  return *count;
}

template <typename Item>
std::vector<Item> picked(const std::vector<Item>& items, const std::vector<int>& which) {
  std::vector<Item> some;
  some.reserve(which.size());
  for (const int each : which) some.push_back(items[each]);
  return some;
}

sparse::Columns columns_of(const sparse::Levels& levels, const std::vector<int>& which) {
  sparse::Columns columns;
  for (const int level : which) columns.push_back(sparse::coordinates(levels, level));
  return columns;
}

}  // namespace

std::vector<int> levels_from(size_t first, size_t end) {
  std::vector<int> levels(end - first);
  std::iota(levels.begin(), levels.end(), static_cast<int>(first));
  return levels;
}

Tree::Tree(sparse::Levels levels, SparseMatrix last)
    : levels_(std::move(levels)), last_(std::move(last)), serial_(++tree_count) {}

const std::any& Tree::kept_with(const std::vector<SharedTree>& trees, const std::string& key,
                                const std::function<std::any()>& make) {
  const Tree* newest = trees[0].get();
  std::string whole = key;
  for (const SharedTree& tree : trees) {
    whole += concat(" ", tree->serial_);
    if (tree->serial_ > newest->serial_) newest = tree.get();
  }
  return newest->kept_.get(whole, make);
}

SharedTree Tree::like(const SparseMatrix& model, const sparse::Levels& levels) {
  return std::make_shared<Tree>(levels, without_values(model, sparse::last_pattern(levels)));
}

Shape Tree::lengths() const {
  Shape all;
  for (const sparse::Level& level : levels_) all.push_back(level.length);
  return all;
}

sparse::Pattern Tree::placed(size_t level) const {
  if (level + 1 == rank()) return last_.placed_pattern();
  return placed_.get(level, [&] {
    const sparse::Pattern own = sparse::last_pattern(
        {levels_.begin(), levels_.begin() + static_cast<std::ptrdiff_t>(level) + 1});
    const runtime::Device device = last_.device();
    return sparse::Pattern{own.rows, own.columns, moved(own.indptr, device),
                           moved(own.indices, device)};
  });
}

const sparse::Spread& Tree::spread(size_t level) const {
  return spreads_.get(level, [&] { return sparse::spread_of(levels_, level); });
}

bool Tree::has_empty_fibers(size_t from) const {
  const auto has_some = [](const sparse::Level& level) {
    if (!level.pattern) return level.length == 0;
    return level.pattern->visit([&](const auto* indptr, const auto* /*indices*/) {
      const auto* end = indptr + level.pattern->rows + 1;
      return std::adjacent_find(indptr, end) != end;
    });
  };
  return std::any_of(levels_.begin() + static_cast<std::ptrdiff_t>(from), levels_.end(), has_some);
}

sparse::Placed Tree::grouped(size_t depth) const {
  const std::vector<int> leading = levels_from(0, depth);
  if (!has_empty_fibers(depth))
    return {picked(levels_, leading), sparse::ancestors(levels_, depth)};
  return sparse::levels_of(columns_of(levels_, leading), picked(lengths(), leading));
}

const SharedTree& Tree::prefix(size_t depth) const {
  return prefixes_.get(depth, [&] {
    return like(last_, has_empty_fibers(depth) ? grouped(depth).levels
                                               : picked(levels_, levels_from(0, depth)));
  });
}

NDArray Tree::places(const std::vector<int>& levels) const {
  if (levels.empty()) return sparse::ancestors(levels_, 0);
  return sparse::places(columns_of(levels_, levels), picked(lengths(), levels));
}

const SparseMatrix& Tree::unfolded(const Unfolding& unfolding) const {
  return unfoldings_.get(unfolding, [&] {
    const size_t depth = unfolding.depth;
    const std::vector<int>& columns = unfolding.columns;
    const std::vector<int> leading = levels_from(0, depth);
    const int64_t rows = unfolding.has_all_rows ? checked_volume(picked(lengths(), leading))
                         : depth == rank()      ? entries()
                                                : prefix(depth)->entries();
    const bool has_own_rows = rows == sparse::position_count(levels_, depth);
    if (has_own_rows && depth + 1 == rank() &&
        (columns.empty() || columns == levels_from(depth, rank())))
      return last_;
    const NDArray row = has_own_rows             ? sparse::ancestors(levels_, depth)
                        : unfolding.has_all_rows ? places(leading)
                                                 : grouped(depth).entries;
    return without_values(
        last_, columns.empty()
                   ? sparse::pattern_of(row, rows, sparse::numbers_below(entries()), entries())
                   : sparse::pattern_of(row, rows, places(columns),
                                        checked_volume(picked(lengths(), columns))));
  });
}

SparseMatrix Tree::picker(const NDArray& sources, int64_t count) const {
  const int64_t rows = sources.size();
  return without_values(last_,
                        sparse::pattern_of(sparse::numbers_below(rows), rows, sources, count));
}

const Choice& Tree::arranged(const std::vector<int>& order) const {
  return arrangements_.get(order, [&] {
    sparse::Columns columns = columns_of(levels_, order);
    const Shape own = picked(lengths(), order);
    // The sort is stable, and the entries are in the order of the levels that still come in turn.
    auto unsorted = static_cast<std::ptrdiff_t>(order.size()) - 1;
    while (unsorted > 1 && order[unsorted - 1] < order[unsorted]) --unsorted;
    const NDArray sources = sparse::sorting_order({columns.begin(), columns.begin() + unsorted},
                                                  {own.begin(), own.begin() + unsorted});
    for (NDArray& column : columns) column = sparse::gather(column, sources);
    return Choice{like(last_, sparse::levels_of(columns, own).levels), picker(sources, entries())};
  });
}

const SharedTree& Tree::extended(const Shape& lengths) const {
  return extensions_.get(lengths, [&] {
    sparse::Levels all = levels_;
    for (const int64_t length : lengths) all.push_back({length, {}});
    checked_volume({entries(), checked_volume(lengths)});
    return like(last_, all);
  });
}

Choice Tree::selected(const NDArray& flags, bool wanted) const {
  const auto [levels, sources] = sparse::selected(levels_, flags, wanted);
  return {like(last_, levels), picker(sources, entries())};
}

SharedContents Contents::of(const SharedTree& tree) {
  return std::make_shared<Contents>(tree, tree->last());
}

SharedContents Contents::of(const SharedTree& tree, const NDArray& values) {
  return std::make_shared<Contents>(tree, tree->last().adopting(values));
}

SharedContents Contents::of(const SparseMatrix& matrix) {
  const sparse::Levels levels{{matrix.rows(), {}}, {matrix.columns(), matrix.pattern()}};
  return of(std::make_shared<Tree>(levels, matrix));
}

const SparseMatrix& Contents::unfolded(const Unfolding& unfolding) const {
  const SparseMatrix& pattern = tree->unfolded(unfolding);
  if (pattern.shares_pattern(last)) return last;
  return unfoldings_.get(unfolding, [&] { return pattern.adopting(last.data()); });
}

SharedContents Contents::chosen(const Choice& choice) const {
  return of(choice.tree, sparse::gather(last.data(), choice.picker.pattern().indices));
}

const SharedContents& Contents::arranged(const std::vector<int>& order) const {
  return arrangements_.get(order, [&] { return chosen(tree->arranged(order)); });
}

const SharedContents& Contents::converted(DataType type) const {
  return conversions_.get(type, [&]() -> SharedContents {
    return std::make_shared<Contents>(tree, last.astype(type));
  });
}

}  // namespace tulle::topi::tensor
