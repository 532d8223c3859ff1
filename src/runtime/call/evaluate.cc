#include "runtime/call/evaluate.h"

#include <algorithm>

#include "tulle/base/error.h"

namespace tulle::runtime {
namespace {

using Op = plan::Expr::Op;

struct Evaluator {
  const int64_t* frame;
  bool overflow = false;

  // Most operands are leaves, which this handles without a call.
  int64_t operator()(const plan::Expr& expr) {
    if (expr.op == Op::kConstant) return expr.value;
    if (expr.op == Op::kSlot) return frame[expr.value];
    return apply(expr);
  }

  int64_t apply(const plan::Expr& expr) {
    const int64_t a = (*this)(expr.args[0]);
    if (expr.op == Op::kSelect) return (*this)(expr.args[a != 0 ? 1 : 2]);
    // A guard on the left keeps the right from overflowing.
    if (expr.op == Op::kAnd && a == 0) return 0;
    if (expr.op == Op::kOr && a != 0) return 1;
    const int64_t b = (*this)(expr.args[1]);
    int64_t result = 0;
    switch (expr.op) {
      case Op::kAdd: overflow |= __builtin_add_overflow(a, b, &result); return result;
      case Op::kSub: overflow |= __builtin_sub_overflow(a, b, &result); return result;
      case Op::kMul: overflow |= __builtin_mul_overflow(a, b, &result); return result;
      case Op::kDiv: return divide(a, b);
      case Op::kMod: return modulo(a, b);
      case Op::kMin: return std::min(a, b);
      case Op::kMax: return std::max(a, b);
      case Op::kEq: return a == b;
      case Op::kNe: return a != b;
      case Op::kLt: return a < b;
      case Op::kLe: return a <= b;
      case Op::kAnd:
      case Op::kOr: return b != 0;
      case Op::kConstant:
      case Op::kSlot:
      case Op::kSelect: break;
    }
    __builtin_unreachable();
  }

  // Dividing by -1 is set apart, because the instruction traps on the lowest integer.
  int64_t divide(int64_t a, int64_t b) {
    int64_t negated = 0;
    if (b == -1) overflow |= __builtin_sub_overflow(0, a, &negated);
    if (b == 0 || b == -1) return negated;
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
  }

  static int64_t modulo(int64_t a, int64_t b) {
    if (b == 0 || b == -1) return 0;
    const int64_t rest = a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
  }
};

}  // namespace

std::optional<int64_t> try_evaluate(const plan::Expr& expr, const int64_t* frame) {
  Evaluator evaluator{frame};
  const int64_t value = evaluator(expr);
  if (evaluator.overflow) return {};
  return value;
}

int64_t evaluate(const plan::Expr& expr, const int64_t* frame, const plan::Function& function) {
  Evaluator evaluator{frame};
  const int64_t value = evaluator(expr);
  if (evaluator.overflow) {
    throw ValueError(function.name, ": a size computed from the arguments overflows 64 bits");
  }
  return value;
}

}  // namespace tulle::runtime
