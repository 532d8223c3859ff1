#include "ops/matrix_views.h"

#include <algorithm>
#include <any>

#include "shapes.h"
#include "tulle/te/views.h"

namespace tulle::topi {
namespace {

// Each reshape that is read through may double the length of the subscripts.
constexpr int kMostViews = 12;
constexpr int64_t kMostNodes = 400;
// A smaller part of a computed tensor is better computed by itself.
constexpr int64_t kSmallestPart = 4;

/// The note on what `seen_through` gives.
struct InPlace {};

bool has(const std::vector<int>& axes, int axis) {
  return std::find(axes.begin(), axes.end(), axis) != axes.end();
}

/// The one read of a compute that is not of a single number, if there is just one.
std::optional<Read> only_read(const Tensor& x) {
  std::vector<Read> reads = reads_of(x.op());
  const auto is_number = [](const Read& read) {
    return is_one(element_count(read.tensor.shape()));
  };
  reads.erase(std::remove_if(reads.begin(), reads.end(), is_number), reads.end());
  return reads.size() == 1 ? std::optional(reads[0]) : std::nullopt;
}

/// Whether each step along a row or a column is the same step in memory.
bool has_strides(const Read& read, int rank) {
  return std::all_of(read.subscripts.begin(), read.subscripts.end(), [&](const Subscript& each) {
    return has(each.mentions, rank - 1) == has(each.steps_with, rank - 1) &&
           has(each.mentions, rank - 2) == has(each.steps_with, rank - 2);
  });
}

/// The width of the panels, if it reads [panel, row, column within the panel], and else 0.
int64_t panel_width(const Read& read, int rank) {
  const std::vector<Subscript>& at = read.subscripts;
  const std::vector column{rank - 1};
  const bool is_panelled = at.size() == 3 && at[0].mentions == column && at[1].axis == rank - 2 &&
                           at[2].mentions == column;
  return is_panelled ? constant_value(read.tensor.shape()[2]).value_or(0) : 0;
}

/// Whether `x` is a view, or is one operation on each element of one.
bool is_transparent(const Tensor& x) {
  const Operation op = x.op();
  if (op.kind() != Operation::Kind::kCompute || !op.reduce_axes().empty()) return false;
  const std::any& note = op.label().note;
  if (note.has_value()) return std::any_cast<Transposition>(&note) != nullptr;
  const std::optional<Read> read = only_read(x);
  if (!read) return false;
  const Tensor& source = read->tensor;
  if (!is_view(x)) {
    return arithmetic_cost(op) <= 1 && same_shape(x.shape(), source.shape()) && is_view(source) &&
           is_transparent(source);
  }
  const auto count = [](const Tensor& t) { return typical_value(element_count(t.shape())); };
  return source.op().kind() == Operation::Kind::kPlaceholder ||
         count(x) >= count(source).value_or(0) / kSmallestPart;
}

}  // namespace

ContractionOperand operand_of(const Tensor& matrices) {
  const std::optional<Read> read = only_read(matrices);
  if (!read) return {matrices};
  const int rank = matrices.rank();
  return {matrices, is_view(matrices) && has_strides(*read, rank),
          read->subscripts.back().steps_with == std::vector{rank - 2},
          is_view(matrices) ? panel_width(*read, rank) : 0};
}

Tensor seen_through(const Tensor& x) {
  if (x.rank() < 2) return x;
  const std::vector<Axis> axes = make_axes(x.shape());
  Expr value = x(std::vector<Expr>(axes.begin(), axes.end()));
  Tensor deepest = x;
  Tensor next = x;
  for (int count = 0; count < kMostViews && is_transparent(next); ++count) {
    value = with_inlined(value, next);
    const Tensor view = compute(axes, {value}, {"view", "", InPlace()})[0];
    const std::optional<Read> read = only_read(view);
    if (!read || node_count(view.op()) > kMostNodes) break;
    if (has_strides(*read, x.rank()) || panel_width(*read, x.rank()) > 0) deepest = view;
    next = read->tensor;
  }
  return deepest;
}

Expr element_in_place(const Tensor& x, const std::vector<Expr>& at) {
  const Operation op = x.op();
  if (const auto* moved = std::any_cast<Transposition>(&op.label().note))
    return element_in_place(moved->source, moved->subscripts(at));
  return std::any_cast<InPlace>(&op.label().note) != nullptr ? with_inlined(x(at), x) : x(at);
}

}  // namespace tulle::topi
