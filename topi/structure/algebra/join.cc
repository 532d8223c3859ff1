// Two sparse operands, whose rows are merged in pairs.

#include "kernels/arrays.h"
#include "structure/algebra/dense_rows.h"
#include "tulle/base/error.h"
#include "tulle/topi/algebra.h"
#include "tulle/topi/conversions.h"
#include "tulle/topi/elementwise.h"

namespace tulle::topi {
namespace {

/// A binary operator that works in `type`. Without a name, there is a result for each operand.
struct Operator {
  std::string name;
  DataType type;

  std::vector<Expr> apply(const std::vector<Expr>& operands) const {
    if (name.empty()) return operands;
    return {elementwise_value(name, {cast(type, operands[0]), cast(type, operands[1])})};
  }

  bool is_false_of_zeros() const {
    return name == "less" || name == "greater" || name == "not_equal" || name.find("logical_") == 0;
  }
  /// Whether its result is bool, of which only what is true is stored.
  bool is_condition() const {
    return is_false_of_zeros() || name == "equal" || name == "less_equal" ||
           name == "greater_equal";
  }
};

auto fields(const Operator& formula) {
  const auto& [name, type] = formula;
  return std::tie(name, type);
}

/// What is left of a row of the operand `name`.
class Cursor {
 public:
  Cursor(const Frame& frame, const std::string& name, const Expr& row)
      : frame_(frame),
        name_(name),
        next_(frame.builder, name, kInt64, frame[name + "_indptr"](row)),
        end_(frame.builder.let("end", to_index(frame[name + "_indptr"](row + 1)))) {}

  Expr remaining() const { return end_ - next_.index(); }
  Expr has_more() const { return next_.index() < end_; }
  void advance(const Expr& count) const { next_.add(count); }

  /// Unsigned, since a processor adds the outcome of such a comparison in one step.
  Expr column(const Expr& ahead = 0) const {
    const Expr stored = frame_[name_ + "_indices"](next_.index() + ahead);
    return frame_.builder.let("column", cast(DataType::unsigned_int(stored.type().bits), stored));
  }
  Expr value(const Expr& ahead = 0) const { return frame_[name_ + "_data"](next_.index() + ahead); }
  Expr zero() const { return constant(value().type(), 0); }

  Expr value_if(const Expr& condition) const {
    if (frame_.target.is_cuda())
      return frame_.builder.let("value", select(condition, value(), zero()));
    // A CPU would choose between floating values by a branch, which it cannot predict.
    const Tensor both = frame_.builder.allocate({2}, value().type(), "both");
    frame_.builder.store(both, {0}, 0);
    frame_.builder.store(both, {1}, value());
    return frame_.builder.let("value", both(to_index(cast(kInt64, condition))));
  }

 private:
  const Frame& frame_;
  std::string name_;
  Cell next_;
  Expr end_;
};

/// States the join of a row of `a` and one of `b`.
class RowMerger {
 public:
  RowMerger(const Frame& frame, const Expr& row, const Operator& formula, const NewRow& out)
      : frame_(frame), formula_(formula), out_(out), a_(frame, "a", row), b_(frame, "b", row) {}

  void run(Join join) const {
    StmtBuilder& builder = frame_.builder;
    builder.when(are_same(), [&] {
      take_rest(a_, [&](const Expr& i) { return std::vector{a_.value(i), b_.value(i)}; });
      b_.advance(b_.remaining());
    });
    builder.repeat_while(a_.has_more() && b_.has_more(), [&] {
      const Expr x = a_.column();
      const Expr y = b_.column();
      if (join == Join::kUnion) {
        take(min(x, y), [&] { return std::vector{a_.value_if(x <= y), b_.value_if(y <= x)}; });
      } else {
        take(x, [&] { return std::vector{a_.value(), b_.value()}; }, x == y);
      }
      a_.advance(x <= y);
      b_.advance(y <= x);
    });
    if (join == Join::kIntersection) return;
    take_rest(a_, [&](const Expr& i) { return std::vector{a_.value(i), b_.zero()}; });
    take_rest(b_, [&](const Expr& i) { return std::vector{a_.zero(), b_.value(i)}; });
  }

 private:
  /// Equal rows are usual, and need no step to wait for the one before.
  Expr are_same() const {
    const Cell differences(frame_.builder, "differences", kInt64, a_.remaining() - b_.remaining());
    frame_.builder.when(differences.get() == 0, [&] {
      frame_.serial(0, a_.remaining(), [&](const Expr& i) {
        differences.set(differences.get() | cast(kInt64, a_.column(i) ^ b_.column(i)));
      });
    });
    return differences.get() == 0;
  }

  /// `is_wanted` is undefined for an entry that is certain to be in the join.
  void take(const Expr& column, const NewRow::Values& operands, const Expr& is_wanted = {}) const {
    const auto results = [&] { return formula_.apply(operands()); };
    if (formula_.is_condition()) {
      const Expr holds = is_wanted.defined() ? is_wanted & results()[0] : results()[0];
      return out_.append_if(holds, column, [] { return std::vector<Expr>{1}; });
    }
    is_wanted.defined() ? out_.append_if(is_wanted, column, results) : out_.append(column, results);
  }

  void take_rest(const Cursor& row,
                 const std::function<std::vector<Expr>(const Expr&)>& operands) const {
    if (formula_.is_condition()) {
      frame_.serial(0, row.remaining(),
                    [&](const Expr& i) { take(row.column(i), [&] { return operands(i); }); });
    } else {
      out_.append_each(row.remaining(), [&](const Expr& i) {
        out_.put(i, row.column(i), [&] { return formula_.apply(operands(i)); });
      });
    }
    row.advance(row.remaining());
  }

  const Frame& frame_;
  const Operator& formula_;
  const NewRow& out_;
  Cursor a_;
  Cursor b_;
};

void write_join(const Frame& frame, Join join, const Operator& formula) {
  frame.for_each(frame.length("a_indptr") - 1, [&](const Expr& row) {
    NewRow::write(frame, row,
                  [&](const NewRow& out) { RowMerger(frame, row, formula, out).run(join); });
  });
}

/// A pattern with values of each of `types`.
NewPattern joined(const Operator& formula, const SparseMatrix& a, const SparseMatrix& b, Join join,
                  const std::vector<DataType>& types) {
  const std::string name = formula.name.empty() ? "align" : formula.name;
  if (a.rows() != b.rows() || a.columns() != b.columns()) {
    throw ValueError(name, ": the matrices must have one shape, but have (", a.rows(), ", ",
                     a.columns(), ") and (", b.rows(), ", ", b.columns(), ")");
  }
  if (a.device() != b.device()) {
    throw ValueError(name, ": the matrices must be on one device, but are on ", a.device().name(),
                     " and ", b.device().name());
  }
  const CompressedArrays x = to_csr(a);
  const CompressedArrays y = to_csr(b);
  Loops patterns;
  patterns.read("a_indices", x.indices).read("a_indptr", x.indptr);
  patterns.read("b_indices", y.indices).read("b_indptr", y.indptr);
  Loops operands = patterns;
  operands.read("a_data", x.data).read("b_data", y.data);
  const bool is_true_only_in_join =
      formula.is_false_of_zeros() && (join == Join::kUnion || name == "logical_and");
  if (is_true_only_in_join && algebra::suit_dense_rows(a, b))
    return algebra::true_in_dense_rows(name, formula.type, a, std::move(operands));

  NewPattern result("join", unchecked_target(a.target()), a.device(), a.rows(), a.columns());
  // Unless values decide, all operators and types share the kernel that counts.
  formula.is_condition() ? result.count(operands, write_join, join, formula)
                         : result.count(std::move(patterns), write_join, join, Operator());
  result.allocate(types);
  result.fill(std::move(operands), write_join, join, formula);
  return result;
}

}  // namespace

SparseMatrix combine(const std::string& name, const SparseMatrix& a, const SparseMatrix& b,
                     Join join, std::optional<DataType> dtype) {
  if (name.empty()) throw ValueError("combine: the operator has no name");
  const Operator formula{name, dtype ? *dtype : type_of_sum(a.dtype(), b.dtype())};
  const NewPattern result =
      joined(formula, a, b, join, {formula.is_condition() ? DataType::boolean() : formula.type});
  // The larger is the more likely to have that pattern already.
  const bool follows_b =
      b.entries() > a.entries() && b.target() == a.target() && b.prepares() == a.prepares();
  return (follows_b ? b : a).with_entries(result.pattern(), result.values());
}

std::pair<SparseMatrix, SparseMatrix> align(const SparseMatrix& a, const SparseMatrix& b,
                                            Join join) {
  const NewPattern both = joined({}, a, b, join, {a.dtype(), b.dtype()});
  const SparseMatrix first = a.with_entries(both.pattern(), both.values(0));
  return {first, first.adopting(both.values(1))};
}

SparseMatrix add(const SparseMatrix& a, const SparseMatrix& b) {
  return combine("add", a, b, Join::kUnion);
}

SparseMatrix subtract(const SparseMatrix& a, const SparseMatrix& b) {
  return combine("subtract", a, b, Join::kUnion);
}

SparseMatrix multiply_elements(const SparseMatrix& a, const SparseMatrix& b) {
  return combine("multiply", a, b, Join::kIntersection);
}

}  // namespace tulle::topi
