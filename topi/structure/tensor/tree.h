// The levels of a sparse tensor, its values, and what is derived from each and kept. All of it is
// in the order of the levels, whichever axes those stand for.
#pragma once

#include <any>
#include <functional>
#include <memory>

#include "kernels/memo.h"
#include "tulle/sparse/levels.h"
#include "tulle/topi/matrix.h"

namespace tulle::topi::tensor {

class Tree;
using SharedTree = std::shared_ptr<const Tree>;

/// A tensor's entries, in their order, as those of a matrix.
struct Unfolding {
  /// So many leading levels make the row.
  size_t depth;
  /// Whether there is a row for each tuple of their coordinates, or only for those of `prefix`.
  bool has_all_rows;
  /// The levels that make the column. Without any, it is the entry's number.
  std::vector<int> columns;

  bool operator==(const Unfolding& other) const {
    return depth == other.depth && has_all_rows == other.has_all_rows && columns == other.columns;
  }
};

/// Some of a tensor's entries, or all in another order.
struct Choice {
  SharedTree tree;
  /// Its column in row i says which entry became entry i.
  SparseMatrix picker;
};

/// Safe from any thread. What it returns lives as long as it does. Its matrices are patterns for
/// the tensor's target, whose values mean nothing.
class Tree {
 public:
  /// `last` has the last level's pattern.
  Tree(sparse::Levels levels, SparseMatrix last);
  /// With the target of `model`.
  static SharedTree like(const SparseMatrix& model, const sparse::Levels& levels);

  const sparse::Levels& levels() const { return levels_; }
  size_t rank() const { return levels_.size(); }
  int64_t entries() const { return last_.entries(); }
  runtime::Shape lengths() const;
  const SparseMatrix& last() const { return last_; }
  /// A compressed level, on the device.
  sparse::Pattern placed(size_t level) const;
  const sparse::Spread& spread(size_t level) const;

  /// The leading levels, without the positions that have no entry below them.
  const SharedTree& prefix(size_t depth) const;
  const SparseMatrix& unfolded(const Unfolding& unfolding) const;
  /// Level i is the former level `order[i]`.
  const Choice& arranged(const std::vector<int>& order) const;
  /// With dense levels below.
  const SharedTree& extended(const runtime::Shape& lengths) const;
  Choice selected(const runtime::NDArray& flags, bool wanted) const;

  /// What `make` gives for these trees and this key. The newest of them keeps it.
  static const std::any& kept_with(const std::vector<SharedTree>& trees, const std::string& key,
                                   const std::function<std::any()>& make);

  /// A picker for these sources, among so many.
  SparseMatrix picker(const runtime::NDArray& sources, int64_t count) const;
  /// The row-major place of each entry in an array of these levels' axes.
  runtime::NDArray places(const std::vector<int>& levels) const;

 private:
  bool has_empty_fibers(size_t from) const;
  sparse::Placed grouped(size_t depth) const;

  sparse::Levels levels_;
  SparseMatrix last_;
  int64_t serial_;
  Memo<std::string, std::any> kept_;
  Memo<size_t, sparse::Pattern> placed_;
  Memo<size_t, sparse::Spread> spreads_;
  Memo<size_t, SharedTree> prefixes_;
  Memo<Unfolding, SparseMatrix> unfoldings_;
  Memo<std::vector<int>, Choice> arrangements_;
  Memo<runtime::Shape, SharedTree> extensions_;
};

class Contents;
using SharedContents = std::shared_ptr<const Contents>;

/// A tree with values, which `last` holds on the pattern of its last level.
class Contents {
 public:
  Contents(SharedTree tree, SparseMatrix last) : tree(std::move(tree)), last(std::move(last)) {}
  /// For a use of the pattern alone.
  static SharedContents of(const SharedTree& tree);
  static SharedContents of(const SharedTree& tree, const runtime::NDArray& values);
  static SharedContents of(const SparseMatrix& matrix);

  // Each gives what the tree's method of that name does, with these values.

  const SparseMatrix& unfolded(const Unfolding& unfolding) const;
  const SharedContents& arranged(const std::vector<int>& order) const;

  SharedContents chosen(const Choice& choice) const;
  const SharedContents& converted(DataType type) const;

  const SharedTree tree;
  const SparseMatrix last;

 private:
  Memo<Unfolding, SparseMatrix> unfoldings_;
  Memo<std::vector<int>, SharedContents> arrangements_;
  Memo<DataType, SharedContents> conversions_;
};

/// `first`, `first + 1` and so on, up to `end`.
std::vector<int> levels_from(size_t first, size_t end);

}  // namespace tulle::topi::tensor
