#include "ir/complex.h"

#include <dmlc/logging.h>

namespace tulle::ir {
namespace {

Expr negated(const Expr& x) { return Call::make(Intrinsic::kNegate, {x}); }

// In these, an undefined operand or result is zero.

Expr sum(const Expr& a, const Expr& b) {
  if (!a.defined() || !b.defined()) return a.defined() ? a : b;
  return Binary::make(BinaryOp::kAdd, a, b);
}

Expr difference(const Expr& a, const Expr& b) {
  if (!b.defined()) return a;
  return a.defined() ? Binary::make(BinaryOp::kSub, a, b) : negated(b);
}

Expr times(const Expr& a, const Expr& b) {
  return a.defined() && b.defined() ? Binary::make(BinaryOp::kMul, a, b) : Expr();
}

Expr as_type(DataType type, const Expr& x) {
  return !x.defined() || x.type() == type ? x : Cast::make(type, x);
}

}  // namespace

Expr Pair::imaginary_or_zero() const {
  if (imaginary.defined()) return imaginary;
  const DataType type = real.type();
  const Expr zero = Constant::make_real(type.element(), 0);
  return type.is_vector() ? Broadcast::make(zero, type.lanes) : zero;
}

const Pair& Splitter::parts(const Expr& expr) {
  if (const auto found = known_.find(expr); found != known_.end()) return found->second;
  Pair pair = split(expr);
  return known_[expr] = std::move(pair);
}

Pair Splitter::split(const Expr& expr) {
  const DataType part = expr.type().part();
  const std::vector<Expr>& args = expr->args;
  if (const auto* number = as<Constant>(expr)) return {Constant::make_real(part, number->real), {}};
  if (as<Variable>(expr) != nullptr || as<Load>(expr) != nullptr || as<Reduce>(expr) != nullptr)
    return leaf_(expr);
  if (const auto* node = as<Binary>(expr)) return binary(*node);
  if (as<Cast>(expr) != nullptr) {
    const Pair from = args[0].type().is_complex() ? parts(args[0]) : Pair{plain_(args[0]), {}};
    return {as_type(part, from.real), as_type(part, from.imaginary)};
  }
  const auto* call = as<Call>(expr);
  if (call != nullptr && call->intrinsic == Intrinsic::kComplex)
    return {plain_(args[0]), plain_(args[1])};

  // All others act on each part alone.
  std::vector<Expr> reals;
  std::vector<Expr> imaginaries;
  bool is_real = true;
  for (const Expr& arg : args) {
    const bool is_complex = arg.type().is_complex();
    reals.push_back(is_complex ? parts(arg).real : plain_(arg));
    imaginaries.push_back(is_complex ? parts(arg).imaginary_or_zero() : reals.back());
    is_real &= !is_complex || !parts(arg).imaginary.defined();
  }
  return {with_args(expr, reals), is_real ? Expr() : with_args(expr, imaginaries)};
}

Pair Splitter::binary(const Binary& node) {
  if (node.op == BinaryOp::kMul) return product(node, {});
  CHECK(node.op == BinaryOp::kAdd || node.op == BinaryOp::kSub);
  const Pair a = parts(node.a());
  if (const Binary* term = as_binary(node.b(), BinaryOp::kMul); term && node.op == BinaryOp::kAdd)
    return product(*term, a);
  const Pair& b = parts(node.b());
  const auto combine = node.op == BinaryOp::kAdd ? sum : difference;
  return {combine(a.real, b.real), combine(a.imaginary, b.imaginary)};
}

Pair Splitter::product(const Binary& node, const Pair& addend) {
  const Pair a = parts(node.a());
  const Pair& b = parts(node.b());
  return {difference(sum(addend.real, times(a.real, b.real)), times(a.imaginary, b.imaginary)),
          sum(sum(addend.imaginary, times(a.real, b.imaginary)), times(a.imaginary, b.real))};
}

Pair parts_of(const Expr& expr) {
  const auto leaf = [](const Expr& x) {
    return Pair{Call::make(Intrinsic::kReal, {x}), Call::make(Intrinsic::kImag, {x})};
  };
  return Splitter(leaf, [](const Expr& x) { return x; }).parts(expr);
}

}  // namespace tulle::ir
