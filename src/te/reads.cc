#include "tulle/te/reads.h"

#include <algorithm>
#include <unordered_set>

#include "ir/linear.h"
#include "ir/walk.h"
#include "te/operation.h"

namespace tulle {
namespace {

Subscript describe(const Expr& subscript, const std::vector<Axis>& axes) {
  Subscript result;
  result.axis = te::position_of(axes, subscript);
  const ir::Linear form = ir::Linear::of(subscript);
  for (const Axis& axis : te::axes_in(subscript)) {
    const int position = te::position_of(axes, axis);
    if (position < 0) continue;
    result.mentions.push_back(position);
    if (form.coefficient_of(axis) == 1 && !ir::uses(form.without(axis).to_expr(), axis))
      result.steps_with.push_back(position);
  }
  const std::function<void(const Expr&)> visit = [&](const Expr& node) {
    if (const int position = te::position_of(axes, node); position >= 0)
      result.leaves.push_back(position);
    for (const Expr& child : node->args) visit(child);
  };
  visit(subscript);
  return result;
}

/// The first of the subscripts up to `last` that are the digits of `position`, as `p / n, p % n`
/// are of p if n is the length of the second axis. Absent if they are not.
std::optional<size_t> first_digit(const std::vector<Expr>& at, const Shape& shape, size_t last,
                                  const Expr& position) {
  if (ir::ExprEqual()(at[last], position)) return last;
  if (last == 0 || !ir::ExprEqual()(at[last], position % shape[last])) return {};
  return first_digit(at, shape, last - 1, position / shape[last]);
}

/// The digits of a position move as it does, along the axis of the last.
std::vector<Subscript> describe(const ir::Load& load, const std::vector<Axis>& axes) {
  const std::vector<Expr> at = load.subscripts();
  const Shape shape = Tensor(load.buffer).shape();
  std::vector<Subscript> result;
  for (size_t d = 0; d < at.size(); ++d) {
    result.push_back(describe(at[d], axes));
    const auto* rest = ir::as_binary(at[d], ir::BinaryOp::kMod);
    if (d == 0 || rest == nullptr || !provably_equal(rest->b(), shape[d])) continue;
    const std::optional<size_t> first = first_digit(at, shape, d - 1, rest->a() / shape[d]);
    if (!first) continue;
    for (size_t digit = *first; digit < d; ++digit) {
      result[digit].mentions.clear();
      result[digit].steps_with.clear();
    }
    result[d].steps_with = describe(rest->a(), axes).steps_with;
  }
  return result;
}

int64_t cost_of(const Expr& node) {
  constexpr int64_t kDivision = 8;
  constexpr int64_t kTranscendental = 20;
  if (const auto* binary = ir::as<ir::Binary>(node)) {
    if (binary->op == ir::BinaryOp::kDiv || binary->op == ir::BinaryOp::kMod) return kDivision;
    return node.type() == DataType::index() ? 0 : 1;
  }
  if (const auto* call = ir::as<ir::Call>(node)) {
    switch (call->intrinsic) {
      case ir::Intrinsic::kAbs:
      case ir::Intrinsic::kCeil:
      case ir::Intrinsic::kFloor:
      case ir::Intrinsic::kNegate:
      case ir::Intrinsic::kPopcount:
      case ir::Intrinsic::kRound:
      case ir::Intrinsic::kTrunc: return 1;
      case ir::Intrinsic::kSqrt: return kDivision;
      default: return kTranscendental;
    }
  }
  return ir::as<ir::Select>(node) != nullptr ? 1 : 0;
}

}  // namespace

std::vector<Axis> all_axes(const Operation& op) {
  std::vector<Axis> axes = op.axes();
  axes.insert(axes.end(), op.reduce_axes().begin(), op.reduce_axes().end());
  return axes;
}

std::vector<Read> reads_of(const Operation& op) {
  const std::vector<Axis> axes = all_axes(op);
  std::vector<Read> reads;
  std::unordered_map<Expr, size_t, ir::ExprHash, ir::ExprEqual> numbers;
  const std::function<void(const Expr&, bool)> visit = [&](const Expr& node, bool is_bound) {
    if (!node->reads_memory) return;
    for (const Expr& child : node->args) visit(child, is_bound);
    const auto* load = ir::as<ir::Load>(node);
    if (load == nullptr) return;
    const auto [found, is_new] = numbers.emplace(node, reads.size());
    if (is_new) reads.push_back({Tensor(load->buffer), describe(*load, axes)});
    ++reads[found->second].copies;
    reads[found->second].is_bound |= is_bound;
  };
  const std::vector<Expr> exprs = te::expressions_of(*op.get());
  for (size_t i = 0; i < exprs.size(); ++i) visit(exprs[i], i < 2 * op.reduce_axes().size());
  return reads;
}

int64_t node_count(const Operation& op) {
  int64_t count = 0;
  for (const Expr& expr : te::expressions_of(*op.get())) count += expr->size;
  return count;
}

bool is_size(const Expr& expr) { return !expr->reads_memory && te::axes_in(expr).empty(); }

bool bounds_another(const Operation& op, const Axis& axis) {
  return std::any_of(op.reduce_axes().begin(), op.reduce_axes().end(), [&](const Axis& other) {
    return ir::uses(other.begin(), axis) || ir::uses(other.end(), axis);
  });
}

bool compares(const Operation& op, const Axis& axis) {
  const auto is_comparison = [&](const Expr& node) {
    const auto* binary = ir::as<ir::Binary>(node);
    return binary != nullptr && binary->a().type().is_index() && !node->reads_memory &&
           (ir::is_comparison(binary->op) || binary->op == ir::BinaryOp::kMin ||
            binary->op == ir::BinaryOp::kMax) &&
           ir::Linear::of(binary->a() - binary->b()).coefficient_of(axis) != 0;
  };
  return std::any_of(op.body().begin(), op.body().end(),
                     [&](const Expr& value) { return ir::any_expr(value, is_comparison); });
}

int64_t arithmetic_cost(const Operation& op) {
  int64_t cost = 0;
  std::unordered_set<Expr, ir::ExprHash, ir::ExprEqual> seen;
  for (const Expr& expr : te::expressions_of(*op.get())) {
    ir::for_each_expr(expr, [&](const Expr& node) {
      if (seen.insert(node).second) cost += cost_of(node);
    });
  }
  return cost;
}

std::vector<Expr> factors_of(const Expr& size) {
  const auto* product = ir::as_binary(size, ir::BinaryOp::kMul);
  if (product == nullptr) return {size};
  std::vector<Expr> factors = factors_of(product->a());
  for (const Expr& factor : factors_of(product->b())) factors.push_back(factor);
  return factors;
}

}  // namespace tulle
