// The stages in which sparse factors meet. They make patterns, and so run while a graph is
// recorded.
#include <algorithm>

#include "einsum/factor.h"
#include "kernels/launcher.h"
#include "tulle/sparse/convert.h"

namespace tulle::topi::notation {
namespace {

using runtime::NDArray;
using runtime::Shape;
using tensor::Contents;
using tensor::levels_from;
using tensor::Tree;

/// `rows` are the levels of the matrix's rows, and its columns are places in an array of `lengths`.
tensor::SharedContents folded(sparse::Levels rows, const SparseMatrix& matrix,
                              const Shape& lengths) {
  const size_t depth = rows.size();
  rows.push_back({matrix.columns(), matrix.pattern()});
  const auto tree = std::make_shared<Tree>(rows, matrix);
  if (lengths.size() == 1) return Contents::of(tree);
  sparse::Columns columns;
  for (size_t level = 0; level <= depth; ++level)
    columns.push_back(sparse::coordinates(rows, level));
  for (size_t axis = lengths.size() - 1; axis > 0; --axis) {
    const NDArray& own = *columns.insert(columns.begin() + static_cast<std::ptrdiff_t>(depth) + 1,
                                         columns[depth].copy());
    for (int64_t i = 0; i < own.size(); ++i) {
      own.data<int64_t>()[i] %= lengths[axis];
      columns[depth].data<int64_t>()[i] /= lengths[axis];
    }
  }
  Shape all = tree->lengths();
  all.pop_back();
  all.insert(all.end(), lengths.begin(), lengths.end());
  return Contents::of(Tree::like(matrix, sparse::levels_of(columns, all).levels), matrix.data());
}

Factor multiply(const Work& work, const Stage& stage, const std::vector<Factor>& members,
                const std::optional<spgemm::Selection>& selection) {
  const ProductIndices indices(members[stage.lead].sparse, members[1 - stage.lead].sparse,
                               stage.kept);
  const Indices inner = indices.inner();
  const Factor left = work.arranged(members[stage.lead], stage.loops);
  const Factor right = work.arranged(members[1 - stage.lead], joined(inner, indices.columns));
  const size_t depth = indices.rows.size();
  // Empty rows do no harm, and a matrix has them already.
  const bool has_all_rows =
      depth == 0 || (depth == 1 && (selection || !left.tree().levels()[0].pattern));
  const SparseMatrix& a =
      left.tensor->unfolded({depth, has_all_rows, positions_in(left.sparse, inner)});
  const SparseMatrix& b =
      right.tensor->unfolded({inner.size(), true, levels_from(inner.size(), right.sparse.size())});
  const Arithmetic arithmetic = stage.lead == 0 ? work.arithmetic : work.arithmetic.swapped();
  const SparseMatrix product = selection ? spgemm::multiply_selecting(arithmetic, a, b, *selection)
                                         : spgemm::multiply_in(arithmetic, a, b);
  const sparse::Levels rows =
      has_all_rows ? sparse::Levels(depth, {a.rows(), {}}) : left.tree().prefix(depth)->levels();
  return {folded(rows, product, work.subscripts.lengths_of(indices.columns)),
          joined(indices.rows, indices.columns)};
}

/// Without kept indices, the result still has that of the first loop.
Factor reduce(const Work& work, const Stage& stage, std::vector<Factor> members) {
  for (Factor& member : members) member = work.arranged(member, stage.loops);
  size_t target = stage.lead;
  const auto turns = [&](const Factor& x) {
    return x.sparse[0] == stage.loops[0] ? sparse::position_count(x.tree().levels(), 1) : INT64_MAX;
  };
  for (size_t i = 0; stage.kept == 0 && i < members.size(); ++i) {
    if (turns(members[i]) < turns(members[target])) target = i;
  }
  const size_t depth = std::max<size_t>(size_of(stage.kept), 1);
  const auto [are_reached, totals] =
      tensor::reduce_terms(Work::walk_of(members, stage), target, depth, work.arithmetic);
  Factor& own = members[target];
  sparse::Levels leading = own.tree().levels();
  leading.resize(depth);
  own.sparse.resize(depth);
  const auto [levels, sources] = sparse::selected(leading, are_reached, true);
  const SparseMatrix last = own.tensor->last.with_entries(sparse::last_pattern(levels),
                                                          sparse::gather(totals.value(), sources));
  return {Contents::of(std::make_shared<Tree>(levels, last)), own.sparse};
}

Joint list_joint(const std::vector<Factor>& members, const Stage& stage, const Indices& order) {
  const tensor::Walk walk = Work::walk_of(members, stage);
  const tensor::Terms terms = tensor::list_terms(walk);
  std::vector<int64_t> length_of(kMostIndices);
  for (const Factor& member : members) {
    for (size_t level = 0; level < member.sparse.size(); ++level)
      length_of[member.sparse[level]] = member.tree().levels()[level].length;
  }
  const auto columns_of = [&](const Indices& indices) {
    std::pair<sparse::Columns, Shape> found;
    for (const int index : indices) {
      found.first.push_back(terms.coordinates[positions_in(stage.loops, {index})[0]]);
      found.second.push_back(length_of[index]);
    }
    return found;
  };
  auto [columns, lengths] = columns_of(order);
  const NDArray sources = sparse::sorting_order(columns, lengths);
  for (NDArray& column : columns) column = sparse::gather(column, sources);
  Joint joint{Tree::like(walk.walkers[0].tensor->last, sparse::levels_of(columns, lengths).levels),
              {}};
  auto entries = terms.entries.begin();
  for (const Factor& member : members) {
    joint.pickers.emplace_back();
    if (!member.tensor || member.is_mask) continue;
    auto [own, shape] = columns_of(among(member.block, set_of(order)));
    own.insert(own.begin(), *entries++);
    shape.insert(shape.begin(), member.tree().entries());
    joint.pickers.back() = joint.tree->picker(sparse::gather(sparse::places(own, shape), sources),
                                              sparse::volume(shape).value_or(0));
  }
  return joint;
}

}  // namespace

tensor::Walk Work::walk_of(const std::vector<Factor>& members, const Stage& stage) {
  tensor::Walk walk{{}, stage.steps};
  for (const Factor& member : members) {
    if (member.tensor)
      walk.walkers.push_back(
          {member.tensor, positions_in(stage.loops, member.sparse), !member.is_mask});
  }
  return walk;
}

Factor run_stage(const Work& work, const Stage& stage, std::vector<Factor> members,
                 const std::optional<spgemm::Selection>& selection) {
  return stage.method == Method::kProduct ? multiply(work, stage, members, selection)
                                          : reduce(work, stage, std::move(members));
}

Joint joint_of(const std::vector<Factor>& members, const Stage& stage, const Indices& order) {
  std::vector<tensor::SharedTree> trees;
  std::vector<std::tuple<Indices, Indices, bool>> roles;
  for (const Factor& member : members) {
    if (member.tensor) trees.push_back(member.tensor->tree);
    roles.emplace_back(member.sparse, member.block, member.is_mask);
  }
  const auto make = [&] { return list_joint(members, stage, order); };
  return std::any_cast<Joint>(Tree::kept_with(trees, KernelKey(roles, order).bytes(), make));
}

}  // namespace tulle::topi::notation
