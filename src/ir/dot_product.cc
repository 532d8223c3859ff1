#include "ir/dot_product.h"

#include <algorithm>

#include "ir/linear.h"
#include "ir/patterns.h"
#include "ir/walk.h"

namespace tulle::ir {
namespace {

/// What `factor` widens, if an int16 holds that; else undefined.
Expr narrow_factor(const Expr& factor) {
  const auto* widened = as<Cast>(without_broadcast(factor));
  if (widened == nullptr) return {};
  const Expr& value = widened->value();
  const DataType type = value.type();
  if (!type.is_integer() || type.bits > (type.is_signed() ? 16 : 8)) return {};
  return type.lanes == factor.type().lanes ? value : Broadcast::make(value, factor.type().lanes);
}

/// The x of max(min(x, 32767), -32768); else undefined.
Expr without_saturation(const Expr& expr) {
  const Binary* floor = as_binary(expr, BinaryOp::kMax);
  if (floor == nullptr || !is_integer(without_broadcast(floor->b()), INT16_MIN)) return {};
  const Binary* ceiling = as_binary(floor->a(), BinaryOp::kMin);
  return ceiling != nullptr && is_integer(without_broadcast(ceiling->b()), INT16_MAX) ? ceiling->a()
                                                                                      : Expr();
}

/// Adds the terms of `sum` to `dot`. False unless all are narrow products, and there are few.
bool collect(const Expr& sum, DotProduct& dot, int depth = 0) {
  const auto* node = as<Binary>(sum);
  if (node == nullptr || depth > 3) return false;
  if (node->op == BinaryOp::kAdd)
    return collect(node->a(), dot, depth + 1) && collect(node->b(), dot, depth + 1);
  if (node->op != BinaryOp::kMul) return false;
  const Expr& a = dot.a.emplace_back(narrow_factor(node->a()));
  const Expr& b = dot.b.emplace_back(narrow_factor(node->b()));
  return a.defined() && b.defined() && a.type() == dot.a[0].type() && b.type() == dot.b[0].type();
}

bool has_bytes(const DotProduct& dot) {
  return dot.a[0].type().bits == 8 && dot.b[0].type().bits == 8;
}

/// That of `sum`, without an addend.
std::optional<DotProduct> bare_dot_product(const Binary* sum) {
  if (sum == nullptr) return {};
  DotProduct dot;
  dot.saturates = without_saturation(sum->a()).defined();
  for (const Expr& half : sum->args) {
    if (!collect(dot.saturates ? without_saturation(half) : half, dot, 1)) return {};
    if (dot.saturates && dot.a.size() % 2 != 0) return {};
  }
  if (dot.a.size() == 2 || (dot.a.size() == 4 && has_bytes(dot))) return dot;
  return {};
}

}  // namespace

std::optional<DotProduct> as_dot_product(const Binary& node) {
  if (node.op != BinaryOp::kAdd || node.type.element() != DataType::signed_int(32)) return {};
  if (std::optional<DotProduct> whole = bare_dot_product(&node)) return whole;
  for (const int side : {1, 0}) {
    std::optional<DotProduct> dot = bare_dot_product(as_binary(node.args[side], BinaryOp::kAdd));
    if (!dot) continue;
    dot->addend = node.args[1 - side];
    return dot;
  }
  return {};
}

std::optional<DotProduct> as_dot_product(const Cast& node) {
  if (node.type.element() != DataType::signed_int(16) ||
      node.value().type().element() != DataType::signed_int(32)) {
    return {};
  }
  DotProduct dot;
  dot.saturates = collect(without_saturation(node.value()), dot);
  if (dot.saturates && dot.a.size() == 2 && has_bytes(dot)) return dot;
  return {};
}

bool any_dot_product(const Expr& expr, const std::function<bool(const DotProduct&)>& predicate) {
  return expr.type().is_integer() && any_expr(expr, [&](const Expr& node) {
           std::optional<DotProduct> dot;
           if (const auto* sum = as<Binary>(node)) dot = as_dot_product(*sum);
           if (const auto* narrowed = as<Cast>(node)) dot = as_dot_product(*narrowed);
           return dot && predicate(*dot);
         });
}

Expr adjacent_factors(const std::vector<Expr>& factors) {
  const auto count = static_cast<int>(factors.size());
  const auto* first = as<Load>(without_broadcast(factors[0]));
  if (first == nullptr) return {};
  const int lanes = first->type.lanes;
  const auto start_of = [&](const Expr& factor) {
    const auto* load = as<Load>(without_broadcast(factor));
    if (load == nullptr || load->masked || load->buffer != first->buffer ||
        load->type.lanes != lanes) {
      return Expr();
    }
    if (lanes == 1) return load->offset();
    const auto* ramp = as<Ramp>(load->offset());
    return ramp != nullptr && is_integer(ramp->stride(), count) ? ramp->base() : Expr();
  };
  const Expr origin = start_of(factors[0]);
  for (int i = 0; i < count; ++i) {
    const Expr start = start_of(factors[i]);
    if (!start.defined()) return {};
    const Linear gap = Linear::of(start).minus(Linear::of(origin));
    if (!gap.is_constant() || gap.constant != i) return {};
  }
  return Load::make(first->buffer, {Ramp::make(origin, 1, count * lanes)});
}

}  // namespace tulle::ir
