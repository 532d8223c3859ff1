#include "lower/precise.h"

#include <limits>

#include "ir/complex.h"
#include "ir/walk.h"

namespace tulle::lowering {
namespace {

using ir::as;
using ir::BinaryOp;

/// A product that is fused into an addition would not be the value whose error is known.
Expr fenced(const Expr& value) { return ir::Call::make(ir::Intrinsic::kFence, {value}); }

/// Knuth's two-sum, which holds for operands of any sizes.
Parts compensated_sum(const Parts& x, const Parts& y) {
  const Expr a = fenced(x[0]);
  const Expr b = fenced(y[0]);
  const Expr total = a + b;
  const Expr taken = total - a;
  const Expr left_over = y.size() == 2 ? (b - taken) + y[1] : b - taken;
  const Expr error = (a - (total - taken)) + left_over;
  return {total, x.size() == 2 ? x[1] + error : error};
}

Parts compensated_product(const Parts& x, const Parts& y) {
  Expr error = ir::Call::make(ir::Intrinsic::kProductError, {x[0], y[0], x[0] * y[0]});
  if (x.size() == 2) error = error + x[1] * y[0];
  if (y.size() == 2) error = error + x[0] * y[1];
  return {x[0] * y[0], error};
}

/// What `each` gives for the real and for the imaginary part, as complex values.
Parts by_parts(const std::function<Parts(Expr (*part)(const Expr&))>& each) {
  const Parts reals = each(real_part);
  const Parts imaginaries = each(imaginary_part);
  const auto at = [&](const Parts& parts, size_t i) {
    return i < parts.size() ? parts[i] : constant(reals[0].type(), 0);
  };
  Parts both;
  for (size_t i = 0; i < std::max(reals.size(), imaginaries.size()); ++i)
    both.push_back(make_complex(at(reals, i), at(imaginaries, i)));
  return both;
}

Parts mapped(Parts parts, Expr (*part)(const Expr&)) {
  for (Expr& each : parts) each = part(each);
  return parts;
}

Parts negated(Parts parts) {
  for (Expr& part : parts) part = -part;
  return parts;
}

class Evaluator {
 public:
  Evaluator(const te::Accumulation& accumulation, const UnroundedTensors& unrounded)
      : type_(accumulation.dtype),
        compensates_(accumulation.method == Summation::kCompensated),
        unrounded_(unrounded) {}

  Parts values(const Operation& op) {
    const ir::Reduce* reduction = op->reduction();
    if (reduction == nullptr) return precise(op.body()[0]);
    const Reducer adding{[this](const Parts& x, const Parts& y) { return add(x, y); },
                         [this](const std::vector<DataType>& types) {
                           return Parts(types.size(), constant(type_, 0));
                         }};
    return reduce(adding, padded(precise(reduction->values()[0]), compensates_ ? 2 : 1),
                  op.reduce_axes(), plain(reduction->where()));
  }

 private:
  bool fits(const Expr& expr) const {
    return expr.type().is_float() && expr.type().bits <= type_.bits;
  }

  Parts padded(Parts parts, size_t count) const {
    parts.resize(count, constant(parts[0].type(), 0));
    return parts;
  }

  Parts add(const Parts& x, const Parts& y) const {
    if (x[0].type().is_complex())
      return by_parts([&](auto part) { return add(mapped(x, part), mapped(y, part)); });
    return compensates_ ? compensated_sum(x, y) : Parts{x[0] + y[0]};
  }

  Parts multiply(const Parts& x, const Parts& y) const {
    return compensates_ ? compensated_product(x, y) : Parts{x[0] * y[0]};
  }

  /// Empty unless `expr` reads a result that was left unrounded.
  Parts handed_on(const Expr& expr, const ir::ExprRewrite& on_subscript) const {
    const auto* load = as<ir::Load>(expr);
    if (load == nullptr || unrounded_.count(load->buffer.get()) == 0) return {};
    const std::vector<Expr> subscripts = ir::map_args(expr, on_subscript)->args;
    Parts parts;
    for (const Tensor& part : unrounded_.at(load->buffer.get())) parts.push_back(part(subscripts));
    return parts;
  }

  /// `expr` as it is written, which rounds what it reads.
  Expr plain(const Expr& expr) const {
    return ir::rewrite_exprs(expr, [this](const Expr& node) {
      const Parts parts = handed_on(node, [](const Expr& subscript) { return subscript; });
      return parts.empty() ? node : rounded(parts, node.type());
    });
  }

  const Parts& precise(const Expr& expr) {
    if (const auto found = known_.find(expr); found != known_.end()) return found->second;
    Parts parts = evaluate(expr);
    return known_[expr] = std::move(parts);
  }

  bool is_plain(const Expr& expr) { return ir::equal(precise(expr), {cast(type_, expr)}); }

  Parts evaluate(const Expr& expr) {
    if (expr.type().is_complex()) return by_parts([&](auto part) { return precise(part(expr)); });
    const std::vector<Expr>& args = expr->args;
    const auto same = [this](const Expr& subscript) { return plain(subscript); };
    if (!args.empty() && args[0].type().is_complex()) {
      const auto part =
          as<ir::Call>(expr)->intrinsic == ir::Intrinsic::kReal ? real_part : imaginary_part;
      if (const Parts whole = handed_on(args[0], same); !whole.empty()) return mapped(whole, part);
    }
    if (ir::as_binary(expr, BinaryOp::kAdd) != nullptr)
      return add(precise(args[0]), precise(args[1]));
    if (ir::as_binary(expr, BinaryOp::kSub) != nullptr)
      return add(precise(args[0]), negated(precise(args[1])));
    if (ir::as_binary(expr, BinaryOp::kMul) != nullptr)
      return multiply(precise(args[0]), precise(args[1]));
    if (const auto* call = as<ir::Call>(expr); call && call->intrinsic == ir::Intrinsic::kNegate)
      return negated(precise(args[0]));
    if (as<ir::Cast>(expr) != nullptr && fits(args[0])) {
      if (args[0].type().bits < expr.type().bits) return precise(args[0]);
      return {cast(type_, rounded(precise(args[0]), expr.type()))};
    }
    // A select of plain values stays in their type, whose masks and vectors are narrower.
    const auto* choice = as<ir::Select>(expr);
    if (choice != nullptr && !(is_plain(args[1]) && is_plain(args[2]))) return chosen(*choice);
    const Parts parts = handed_on(expr, same);
    return parts.empty() ? Parts{cast(type_, plain(expr))} : parts;
  }

  Parts chosen(const ir::Select& choice) {
    const size_t count =
        std::max(precise(choice.if_true()).size(), precise(choice.if_false()).size());
    Parts parts = padded(precise(choice.if_true()), count);
    const Parts others = padded(precise(choice.if_false()), count);
    const Expr condition = plain(choice.condition());
    for (size_t i = 0; i < count; ++i) parts[i] = select(condition, parts[i], others[i]);
    return parts;
  }

  DataType type_;
  bool compensates_;
  const UnroundedTensors& unrounded_;
  std::unordered_map<Expr, Parts, ir::ExprHash, ir::ExprEqual> known_;
};

}  // namespace

Expr rounded(const Parts& parts, DataType type) {
  if (parts.size() == 1) return cast(type, parts[0]);
  if (type.is_complex()) {
    return by_parts([&](auto part) { return Parts{rounded(mapped(parts, part), type.part())}; })[0];
  }
  const Expr& error = parts[1];
  const Expr infinity = constant(error.type(), std::numeric_limits<double>::infinity());
  return cast(type, fenced(parts[0]) +
                        select(math("abs", {error}) < infinity, error, constant(error.type(), 0)));
}

Expr fuse_product_errors(const Expr& expr) {
  return ir::rewrite_exprs(expr, [](const Expr& node) {
    const auto* sum = ir::as_binary(node, BinaryOp::kAdd);
    if (sum == nullptr) return node;
    const auto* rest = ir::as_binary(sum->a(), BinaryOp::kSub);
    const auto* error = as<ir::Call>(sum->b());
    if (rest == nullptr || error == nullptr || error->intrinsic != ir::Intrinsic::kProductError ||
        !ir::equal(rest->a(), fenced(error->args[2])))
      return node;
    return ir::Call::make(error->intrinsic, {error->args[0], error->args[1], rest->b()});
  });
}

Parts precise_values(const Operation& op, const te::Accumulation& accumulation,
                     const UnroundedTensors& unrounded) {
  return Evaluator(accumulation, unrounded).values(op);
}

}  // namespace tulle::lowering
