// Scalar expressions, as a definition or a schedule writes them.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tulle/base/data_type.h"

namespace tulle {

namespace ir {
struct ExprNode;
struct StmtNode;
}  // namespace ir

/// An immutable expression. Mixed types promote as in NumPy, with three exceptions: a literal
/// takes the type of the other operand, an integer takes the type of a floating operand, and an
/// axis or size takes the type of an integer element (at least int32). Subscripts, bounds and
/// comparisons with sizes are always worked out in 64 bits.
class Expr {
 public:
  Expr() = default;
  // Literals convert implicitly, so that `2 * i + 1` reads as written.
  // NOLINTBEGIN(google-explicit-constructor)
  Expr(int value);
  Expr(int64_t value);
  Expr(double value);
  // NOLINTEND(google-explicit-constructor)
  explicit Expr(std::shared_ptr<const ir::ExprNode> node) : node_(std::move(node)) {}

  bool defined() const { return node_ != nullptr; }
  DataType type() const;
  /// Whether both are the same node. Variables have no other identity.
  bool same_as(const Expr& other) const { return node_ == other.node_; }

  const ir::ExprNode* get() const { return node_.get(); }
  const ir::ExprNode* operator->() const { return node_.get(); }

 private:
  std::shared_ptr<const ir::ExprNode> node_;
};

/// An immutable statement: the body of an extern operation.
class Stmt {
 public:
  Stmt() = default;
  explicit Stmt(std::shared_ptr<const ir::StmtNode> node) : node_(std::move(node)) {}

  bool defined() const { return node_ != nullptr; }
  bool same_as(const Stmt& other) const { return node_ == other.node_; }

  const ir::StmtNode* get() const { return node_.get(); }
  const ir::StmtNode* operator->() const { return node_.get(); }

 private:
  std::shared_ptr<const ir::StmtNode> node_;
};

enum class LoopKind : uint8_t {
  kSerial,
  kParallel,
  kVectorized,
  kUnrolled,
  // On a GPU: spread over the blocks of the grid, or over the threads of a block.
  kBlockX,
  kBlockY,
  kBlockZ,
  kThreadX,
  kThreadY,
  kThreadZ,
};

/// The value of threadIdx.x, .y or .z, for Stage::set_store_predicate. `kind` is a thread kind.
Expr thread_index(LoopKind kind);

/// A size or a scalar argument. An int32 variable is a size, and so has 64 bits.
Expr var(const std::string& name, DataType type = DataType::index());
/// A size that is expected to be near `typical`, which steers schedules and never a result.
Expr size_var(const std::string& name, int64_t typical);
/// The number of threads that the running call may use.
Expr thread_count();

/// Throws ValueError if an integer `type` cannot hold the value.
Expr constant(DataType type, int64_t value);
Expr constant(DataType type, uint64_t value);
Expr constant(DataType type, double value);
inline Expr constant(DataType type, int value) { return constant(type, int64_t{value}); }
/// The lowest and highest finite values of a type.
Expr min_value(DataType type);
Expr max_value(DataType type);

/// Throws TypeError for a complex value and a real `type` other than bool, which would lose a part.
Expr cast(DataType type, const Expr& value);
/// A complex value of two real ones. Complex values add, subtract, multiply, divide and compare for
/// equality. Of the math functions they take abs, exp, isnan, log, power and sqrt.
Expr make_complex(const Expr& real, const Expr& imaginary);
/// These take real values too.
Expr real_part(const Expr& value);
Expr imaginary_part(const Expr& value);
Expr conjugate(const Expr& value);
/// An integer expression as a 64-bit size: its sums and products no longer wrap.
Expr to_index(const Expr& value);

Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator*(const Expr& a, const Expr& b);
/// Integers round down and the remainder has the divisor's sign, as in Python. Integer x / 0 and
/// x % 0 are 0, as in NumPy.
Expr operator/(const Expr& a, const Expr& b);
Expr operator%(const Expr& a, const Expr& b);
Expr operator-(const Expr& a);
/// Rounds down for floating types too.
Expr floor_div(const Expr& a, const Expr& b);
Expr ceil_div(const Expr& a, const Expr& b);
/// Rounds towards zero, as in C.
Expr trunc_div(const Expr& a, const Expr& b);
Expr trunc_mod(const Expr& a, const Expr& b);
/// NaN if either operand is.
Expr min(const Expr& a, const Expr& b);
Expr max(const Expr& a, const Expr& b);

Expr operator==(const Expr& a, const Expr& b);
Expr operator!=(const Expr& a, const Expr& b);
Expr operator<(const Expr& a, const Expr& b);
Expr operator<=(const Expr& a, const Expr& b);
Expr operator>(const Expr& a, const Expr& b);
Expr operator>=(const Expr& a, const Expr& b);
/// `b` is read only where `a` does not decide.
Expr operator&&(const Expr& a, const Expr& b);
Expr operator||(const Expr& a, const Expr& b);
Expr operator!(const Expr& a);

Expr operator&(const Expr& a, const Expr& b);
Expr operator|(const Expr& a, const Expr& b);
Expr operator^(const Expr& a, const Expr& b);
Expr operator~(const Expr& a);
/// A count that is negative or not below the width shifts every bit out.
Expr operator<<(const Expr& a, const Expr& b);
Expr operator>>(const Expr& a, const Expr& b);

/// Only the chosen arm reads memory, so the condition may guard a subscript.
Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false);

/// Calls a math function by name: abs, acos, asin, atan, atan2, ceil, cos, cosh, erf, erfc, exp,
/// expm1, floor, fmod, isnan, log, log1p, popcount, power, round (halves to even), rsqrt, sigmoid,
/// sin, sinh, sqrt, tan, tanh or trunc.
Expr math(const std::string& name, const std::vector<Expr>& args);

/// The value of an integer expression that simplifies to a constant.
std::optional<int64_t> constant_value(const Expr& value);
/// The value of a size when each size_var has its typical value. Absent if that leaves it open.
std::optional<int64_t> typical_value(const Expr& size);
/// Whether two sizes are equal for every value of their variables.
bool provably_equal(const Expr& a, const Expr& b);

std::ostream& operator<<(std::ostream& out, const Expr& value);
std::ostream& operator<<(std::ostream& out, const Stmt& statement);

}  // namespace tulle
