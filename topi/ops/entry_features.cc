#include "ops/entry_features.h"

#include <algorithm>
#include <unordered_map>

#include "expect.h"
#include "ops/entry_nests.h"
#include "schedule/stage_traits.h"
#include "shapes.h"
#include "tulle/te/restate.h"
#include "tulle/te/views.h"

namespace tulle::topi {
namespace {

using At = const std::vector<Expr>&;

// A longer formula is stored, since each reading of one that is shared writes it out again.
constexpr int64_t kMostNodes = 2000;
constexpr int kLongestChain = 64;

/// Writes the element-wise stages behind the features of entries as one formula, which a loop over
/// the entries of a known column can evaluate.
class Formulas {
 public:
  Formulas(Tensor columns, const Tensor& features)
      : columns_(std::move(columns)), shape_(features.shape()) {}

  /// The element `at` of `x`, whose entry lies in `column`.
  Expr element(const Tensor& x, const Expr& column, At at, int depth = 0) {
    if (x == columns_) return cast(x.dtype(), column);
    if (depth > kLongestChain || !is_formula(x)) return x(at);
    auto found = by_column_.find(x.op().get());
    if (found == by_column_.end())
      found = by_column_.emplace(x.op().get(), by_column(x.op(), depth)).first;
    const Tensor& whole = found->second;
    if (node_count(whole.op()) > kMostNodes) return x(at);
    return with_inlined(whole(joined({column}, at)), whole);
  }

 private:
  /// What has fewer elements, as a weight for each head has, costs less if it is stored.
  bool is_formula(const Tensor& x) const {
    const Operation op = x.op();
    return op.kind() == Operation::Kind::kCompute && op.reduce_axes().empty() &&
           op.outputs().size() == 1 && nest_of(op, {}) == nullptr &&
           (same_count(x.shape(), shape_) || is_view(x) || op.label().tag == kAtEntriesTag);
  }

  /// `op`, with the column of its entry as a further, first axis.
  Tensor by_column(const Operation& op, int depth) {
    const std::vector<Axis> axes = make_axes(joined({shape_[0]}, op.outputs()[0].shape()));
    const auto read = [&](const Tensor& source, At at) {
      const bool is_same_entry = !at.empty() && at[0].same_as(op.axes()[0]);
      return is_same_entry ? element(source, axes[0], at, depth + 1) : source(at);
    };
    return restated(op, axes, {axes.begin() + 1, axes.end()}, read, op.name());
  }

  Tensor columns_;
  Shape shape_;
  std::unordered_map<const te::OperationNode*, Tensor> by_column_;
};

Shape with_first(Shape items, const Expr& first) {
  items[0] = first;
  return items;
}

void expect_rows(const char* user, const Tensor& x, const Expr& wanted, const char* noun) {
  if (x.rank() > 0 && provably_equal(x.shape()[0], wanted)) return;
  throw ValueError(user, ": there must be ", wanted, " rows, one for each ", noun,
                   ", but the shape is ", shape_text(x.shape()));
}

}  // namespace

Tensor at_columns(const SparseOperand& pattern, const Tensor& x) {
  expect_rows("at_columns", x, pattern.length(1), "column");
  const Tensor columns = pattern.coordinates(1);
  const auto element = [&](At at) { return x(with_first(at, to_index(columns(at[0])))); };
  return compute(with_first(x.shape(), pattern.entries()), element, {"at_columns", kAtEntriesTag});
}

Tensor column_totals(const SparseOperand& pattern, const Tensor& features,
                     const std::optional<Reducer>& reducer, bool gives_identity) {
  constexpr const char* kUser = "column_totals";
  expect_rows(kUser, features, pattern.entries(), "entry");
  const DataType type = features.dtype();
  const SparseOperand lines = pattern.transposed();
  Formulas formulas(pattern.coordinates(1), features);
  const auto total = [&](At at) {
    const auto term = [&](const Expr& position) {
      const Expr own = formulas.element(features, at[0], with_first(at, lines.entry_at(position)));
      return cast(working_type(type), own);
    };
    return lines.fold_row(at[0], term, reducer);
  };
  const Tensor totals = compute(with_first(features.shape(), lines.length(0)), total, "totals");
  const auto finished = [&](At at) {
    const Tensor starts = lines.offsets();
    return cast(type, reducer && !gives_identity
                          ? select(starts(at[0]) < starts(at[0] + 1), totals(at), 0)
                          : totals(at));
  };
  return compute(totals.shape(), finished, with_nest(kUser, nest_of_neighbours(lines, totals)));
}

}  // namespace tulle::topi
